// A convolution and its two gradients as products of what pack.comp has laid out. An image is then
// [8 channels, width, height, samples, octets, groups] with its padding in place, so a factor is
// read in whole octets and with no test.
//   FORWARD    [pixels, channels out] = x, times the weights. The sum goes by octet, then by tap.
//   TO_INPUT   the same, of the gradient and the turned weights. With a stride, each pixel stands
//              for a block of x, and each channel has a column for each *phase*, or place in it.
//   TO_WEIGHT  [channels and taps, channels out] = x turned, times the gradient
#define PACKED
#include "product.glsl"

const uint FORWARD = 0, TO_INPUT = 1, TO_WEIGHT = 2;
layout(constant_id = 35) const uint FORM = FORWARD;
layout(constant_id = 36) const uint TAPS_X = 1;
layout(constant_id = 37) const uint TAPS_Y = 1;
layout(constant_id = 38) const uint STRIDE_X = 1;
layout(constant_id = 39) const uint STRIDE_Y = 1;
const uint TAPS = TAPS_X * TAPS_Y, PHASES = FORM == TO_INPUT ? STRIDE_X * STRIDE_Y : 1;

layout(push_constant) uniform Arguments {
  uvec2 out_address;
  Octets a, b;
  uvec2 bias_or_size; // TO_INPUT has no bias, but needs the size of x
  uvec2 grid_width, grid_area; // divisors
  uvec2 tap_steps;
  uint line_step, sample_step, octet_step; // all in octets of the packed image
  uint m, n, k, k_part, group_count, groups;
  uint phases_before_x, phases_before_y;
  float constants[4];
  FIRST_GROUP;
} p;

uint channel_group, a_first, b_first;
uvec2 out_base;

uint octets_of_group() { return (FORM == TO_WEIGHT ? p.m : p.k) / (8 * TAPS); }

// Groups that share rows are neighbours, so that those are read from the cache.
bool locate_tile() {
  uint rest = p.first_group + group_index();
  if (rest >= p.group_count) return false;
  uint tiles_m = (p.m + TILE_M - 1) / TILE_M, tiles_n = (p.n + TILE_N - 1) / TILE_N;
  first_column = rest % tiles_n * TILE_N;
  rest /= tiles_n;
  first_row = rest % tiles_m * TILE_M;
  rest /= tiles_m;
  channel_group = rest % p.groups;
  k_begin = rest / p.groups * p.k_part;
  k_end = min(p.k, k_begin + p.k_part);
  a_first = channel_group * octets_of_group() * p.octet_step;
  b_first = channel_group * (FORM == TO_WEIGHT ? (p.n + 7) / 8 * p.k : p.n * (p.k / 8));
  // Each part of a cut sum has a whole output of its own.
  uint matrices = FORM == TO_WEIGHT ? rest : rest - channel_group;
  out_base = advanced_by(p.out_address, OUT_TYPE, matrices * p.m * p.n);
  return true;
}

// The place in the grid, and the sample.
uvec3 place_of(uint pixel) {
  uint image = divided(pixel, p.grid_area), spot = pixel - image * p.grid_area.x;
  uint y = divided(spot, p.grid_width);
  return uvec3(spot - y * p.grid_width.x, y, image);
}

uvec4 packed_at(uint pixel, uint tap, uint octet) {
  uvec3 place = place_of(pixel);
  if (FORM != TO_INPUT) place.xy *= uvec2(STRIDE_X, STRIDE_Y);
  uint of_pixel = a_first + place.x + place.y * p.line_step + place.z * p.sample_step;
  uint of_tap = tap % TAPS_X * p.tap_steps.x + tap / TAPS_X * p.tap_steps.y + octet * p.octet_step;
  return p.a.at[of_pixel + of_tap];
}

Octet fetch_octet_a(uint row, uint start, uint k, bool inside) {
  k = inside ? start + k : min(start + k, k_end - 1);
  row = min(row, p.m - 1);
  if (FORM != TO_WEIGHT) return whole_octet(packed_at(row, k / 8 % TAPS, k / 8 / TAPS));
  return whole_octet(packed_at(k, row / 8 / octets_of_group(), row / 8 % octets_of_group()));
}

Octet fetch_octet_b(uint column, uint start, uint k, bool inside) {
  k = inside ? start + k : min(start + k, k_end - 1);
  column = min(column, p.n - 1);
  uint at = FORM == TO_WEIGHT ? column / 8 * p.k + k : k / 8 * p.n + column;
  return whole_octet(p.b.at[b_first + at]);
}

vec4 load_extra(uint extra, uint row, uint column) {
  return vec4(load_one(p.bias_or_size, TYPES >> 6 & 7, channel_group * p.n + min(column, p.n - 1)));
}

void store_phase(uint row, uint column, float value) {
  uvec2 size = p.bias_or_size;
  uvec3 place = place_of(row);
  uvec2 phase = uvec2(column % STRIDE_X, column % PHASES / STRIDE_X) -
                uvec2(p.phases_before_x, p.phases_before_y);
  uvec2 at = place.xy * uvec2(STRIDE_X, STRIDE_Y) + phase;
  uint plane = (place.z * p.groups + channel_group) * (p.n / PHASES) + column / PHASES;
  if (all(lessThan(at, size)))
    store_one(out_base, OUT_TYPE, (plane * size.y + at.y) * size.x + at.x, value);
}

uint output_at(uint row, uint column) {
  if (FORM == TO_WEIGHT) return column * p.m + row;
  uint planes = divided(row, p.grid_area) * (p.groups * p.n - 1) + channel_group * p.n + column;
  return row + planes * p.grid_area.x;
}

void store_rows(uint row, uint column, vec4 value) {
  if (row >= p.m || column >= p.n) return;
  if (OUT_ALIGNED) {
    store_quad(out_base, OUT_TYPE, output_at(row, column) / 4, value);
    return;
  }
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint own = rows_from(row)[i];
    if (own < p.m && PHASES > 1) store_phase(own, column, value[i]);
    if (own < p.m && PHASES == 1) store_one(out_base, OUT_TYPE, output_at(own, column), value[i]);
  }
}
