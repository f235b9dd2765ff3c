// What the product kernels share: their arguments, operand loads and the finishing program.
#include "common.glsl"
#include "program.glsl"

// An operand is contiguous along the summed axis k, or else along its other one.
layout(constant_id = 1) const bool A_ALONG_K = false;
layout(constant_id = 2) const bool B_ALONG_K = true;
layout(constant_id = 3) const bool A_ALIGNED = false;
layout(constant_id = 4) const bool B_ALIGNED = false;
layout(constant_id = 5) const bool OUT_ALIGNED = false;
layout(constant_id = 6) const uint EXTRA_COUNT = 0;
layout(constant_id = 7) const uint TILE_M = 16;
layout(constant_id = 8) const uint TILE_N = 16;

layout(push_constant) uniform Arguments {
  uvec2 out_address, a_address, b_address, extra_address[2];
  uvec2 extra_strides[2], a_batch_strides, b_batch_strides;
  uint m, n, k, a_lead, b_lead;
  uint inner_batch, batch;
  uint k_part; // a long sum is cut into parts this long, each with an output of its own
  uint group_count;
  float constants[4];
} p;

uvec2 out_base, a_base, b_base;
uint first_row, first_column, k_begin, k_end;

// Finds this group's tile; false if it has none.
bool locate_tile() {
  uint rest = group_index();
  if (rest >= p.group_count) return false;
  uint tiles_m = (p.m + TILE_M - 1) / TILE_M, tiles_n = (p.n + TILE_N - 1) / TILE_N;
  first_row = rest % tiles_m * TILE_M;
  rest /= tiles_m;
  first_column = rest % tiles_n * TILE_N;
  rest /= tiles_n;
  uint matrix = rest % p.batch, inner = matrix % p.inner_batch, outer = matrix / p.inner_batch;
  out_base = advanced(p.out_address, rest * p.m * p.n);
  a_base = advanced(p.a_address, inner * p.a_batch_strides.x + outer * p.a_batch_strides.y);
  b_base = advanced(p.b_address, inner * p.b_batch_strides.x + outer * p.b_batch_strides.y);
  k_begin = rest / p.batch * p.k_part;
  k_end = min(p.k, k_begin + p.k_part);
  return true;
}

// Four neighbours in memory, from (x, k) on. Past the edge in x it repeats values, whose sums are
// never stored; past k_end it gives zeros, which `inside` promises is not needed.
vec4 fetch(uvec2 base, uint lead, bool along_k, bool aligned, uint extent, uint x, uint k,
           bool inside) {
  if (!inside && k >= k_end) return vec4(0.0);
  if (aligned) {
    uint at =
        along_k ? min(x, extent - 1) * (lead / 4) + k / 4 : k * (lead / 4) + min(x, extent - 4) / 4;
    return Quads(base).at[at];
  }
  uvec4 lane = uvec4(0, 1, 2, 3), ks = inside ? k + lane : min(k + lane, k_end - 1);
  uvec4 at = along_k ? min(x, extent - 1) * lead + ks : k * lead + min(x + lane, extent - 1);
  Floats data = Floats(base);
  vec4 value = vec4(data.at[at.x], data.at[at.y], data.at[at.z], data.at[at.w]);
  return along_k && !inside ? mix(vec4(0.0), value, lessThan(k + lane, uvec4(k_end))) : value;
}

vec4 fetch_a(uint row, uint k, bool inside) {
  return fetch(a_base, p.a_lead, A_ALONG_K, A_ALIGNED, p.m, row, k, inside);
}

vec4 fetch_b(uint column, uint k, bool inside) {
  return fetch(b_base, p.b_lead, B_ALONG_K, B_ALIGNED, p.n, column, k, inside);
}

vec4 load_rows(uvec2 base, uvec2 strides, uint row, uint column) {
  uvec4 at = min(row + uvec4(0, 1, 2, 3), p.m - 1) * strides.x + min(column, p.n - 1) * strides.y;
  Floats data = Floats(base);
  return vec4(data.at[at.x], data.at[at.y], data.at[at.z], data.at[at.w]);
}

void store_rows(uint row, uint column, vec4 value) {
  if (row >= p.m || column >= p.n) return;
  uint at = column * p.m + row;
  if (OUT_ALIGNED) {
    Quads(out_base).at[at / 4] = value;
  } else {
    [[unroll]] for (uint i = 0; i < 4; i++) {
      if (row + i < p.m) Floats(out_base).at[at + i] = value[i];
    }
  }
}

void load_extras(uint row, uint column) {
  [[unroll]] for (uint i = 0; i < EXTRA_COUNT; i++) {
    registers[1 + i] = load_rows(p.extra_address[i], p.extra_strides[i], row, column);
  }
}

// Follows load_extras().
vec4 finish(vec4 sums) {
  registers[0] = sums;
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) registers[FIRST_CONSTANT + i] =
      vec4(p.constants[i]);
  return run_program();
}
