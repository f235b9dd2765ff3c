// What every product kernel shares. A kernel is a way to reach the operands (gemm.glsl or
// convolution.glsl) followed by a way to multiply (tiled.glsl, matrix.glsl or gemm_sliced.comp).
// The first declares the push constants `p`, with m, n and constants, and defines the functions
// that are declared here.
#include "storage.glsl"
#include "program.glsl"

// An operand is contiguous along the summed axis k, or else along its other one.
layout(constant_id = 1) const bool A_ALONG_K = false;
layout(constant_id = 2) const bool B_ALONG_K = true;
// How many neighbours can be loaded at once: 1, 4, or 8 halves.
layout(constant_id = 3) const uint A_RUN = 1;
layout(constant_id = 4) const uint B_RUN = 1;
layout(constant_id = 5) const bool OUT_ALIGNED = false;
layout(constant_id = 6) const uint EXTRA_COUNT = 0;
// Three bits for each dtype: of the output, the factors, then the extras.
layout(constant_id = 7) const uint TYPES = 0;
layout(constant_id = 8) const uint TILE_M = 32;
layout(constant_id = 9) const uint TILE_N = 32;
layout(constant_id = 10) const uint TILE_K = 16;
// The blocks of sums that a thread or a subgroup keeps.
layout(constant_id = 11) const uint BLOCKS_M = 1;
layout(constant_id = 12) const uint BLOCKS_N = 1;

const uint OUT_TYPE = TYPES & 7, FACTOR_TYPE = TYPES >> 3 & 7;

layout(buffer_reference, std430, buffer_reference_align = 16) buffer Octets { uvec4 at[]; };

uint first_row, first_column, k_begin, k_end;

// Finds this group's tile; false if it has none.
bool locate_tile();
// Four neighbours, from (x, k) on. Past an edge they are other elements of the operand.
vec4 fetch_a(uint row, uint k);
vec4 fetch_b(uint column, uint k);
// Eight halves likewise, for an operand whose run is 8.
uvec4 fetch_octet_a(uint row, uint k);
uvec4 fetch_octet_b(uint column, uint k);
// Both take four rows of a column.
void load_extras(uint row, uint column);
void store_rows(uint row, uint column, vec4 value);

// Makes zeros of what was fetched from past the end of the sum.
vec4 trimmed(vec4 value, bool along_k, uint k) {
  return mix(vec4(0.0), value, lessThan(k + uvec4(0, 1, 2, 3) * uint(along_k), uvec4(k_end)));
}

// Where `run` aligned neighbours of a plain matrix start, counted in runs.
uint run_place(uint lead, bool along_k, uint run, uint extent, uint x, uint k) {
  if (along_k) return min(x, extent - 1) * (lead / run) + min(k, k_end - run) / run;
  return min(k, k_end - 1) * (lead / run) + min(x, extent - run) / run;
}

vec4 fetch_plain(uvec2 base, uint lead, bool along_k, uint run, uint extent, uint x, uint k) {
  if (run >= 4) return load_quad(base, FACTOR_TYPE, run_place(lead, along_k, 4, extent, x, k));
  uvec4 lane = uvec4(0, 1, 2, 3);
  uvec4 at = along_k ? min(x, extent - 1) * lead + min(k + lane, k_end - 1)
                     : min(k, k_end - 1) * lead + min(x + lane, extent - 1);
  return load_lanes(base, FACTOR_TYPE, at);
}

// Follows load_extras().
vec4 finish(vec4 sums, float constants[4]) {
  registers[0] = sums;
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(constants[i]);
  }
  return run_program();
}
