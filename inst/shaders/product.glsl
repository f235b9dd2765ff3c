// What every product kernel shares. A kernel is a way to reach the operands (gemm.glsl or
// convolution.glsl) followed by a way to multiply (tiled.glsl, matrix.glsl or gemm_sliced.comp).
// The first declares the push constants `p`, with m, n and constants, and defines the functions
// that are declared here.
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
// A thread finishes four rows that are this far apart. Where quads cannot be stored whole,
// neighbouring threads then store neighbouring elements.
#ifdef HALF
const uint ROW_STEP = OUT_ALIGNED ? 1 : TILE_M / 4;
#else
const uint ROW_STEP = 1;
#endif
uvec4 rows_from(uint row) {
  return uvec4(row, row + ROW_STEP, row + 2 * ROW_STEP, row + 3 * ROW_STEP);
}

uint first_row, first_column, k_begin, k_end;

// Finds this group's tile; false if it has none.
bool locate_tile();
// Four neighbours, from (x, start + k) on. Past an edge they are other elements of the operand.
// `start` is the same for all threads that loop over it, and `inside` promises that the sum does
// not end within the four.
vec4 fetch_a(uint row, uint start, uint k, bool inside);
vec4 fetch_b(uint column, uint start, uint k, bool inside);
// Eight halves likewise.
Octet fetch_octet_a(uint row, uint start, uint k, bool inside);
Octet fetch_octet_b(uint column, uint start, uint k, bool inside);
// Both take the rows of a column that rows_from() gives.
vec4 load_extra(uint extra, uint row, uint column);
void store_rows(uint row, uint column, vec4 value);

// Makes zeros of what was fetched from past the end of the sum.
vec4 trimmed(vec4 value, bool along_k, uint k) {
  return mix(vec4(0.0), value, lessThan(k + uvec4(0, 1, 2, 3) * uint(along_k), uvec4(k_end)));
}

// From the two quads that an operand without octets gives.
#define JOINED_OCTET(fetch, along_k, x, start, k, inside)                                          \
  whole_octet(uvec4(upper_halves(fetch(x, start, k, inside)),                                      \
                    upper_halves(fetch(along_k ? x : x + 4, start, along_k ? k + 4 : k, inside))))

// Where `run` aligned neighbours of a plain matrix start, counted in runs.
uint run_place(uint lead, bool along_k, uint run, uint extent, uint x, uint start, uint k,
               bool inside) {
  if (!inside) {
    k = min(start + k, k_end - 1);
    start = 0;
  }
  if (along_k) return min(x, extent - 1) * (lead / run) + k / run + start / run;
  return k * (lead / run) + min(x, extent - 1) / run + start * (lead / run);
}

vec4 fetch_plain(uvec2 base, uint lead, bool along_k, uint run, uint extent, uint x, uint start,
                 uint k, bool inside) {
  if (run >= 4)
    return load_quad(base, FACTOR_TYPE, run_place(lead, along_k, 4, extent, x, start, k, inside));
  uvec4 lane = uvec4(0, 1, 2, 3), ks = start + k + lane * uint(along_k);
  if (!inside) ks = min(ks, k_end - 1);
  return load_lanes(base, FACTOR_TYPE,
                    along_k ? min(x, extent - 1) * lead + ks
                            : ks * lead + min(x + lane, extent - 1));
}

// For a column of `rows` elements that starts at `first`.
void store_column(uvec2 base, uint first, uint row, uint rows, vec4 value) {
  if (ROW_STEP == 1) {
    store_run(base, OUT_TYPE, first + row, rows - row, value);
    return;
  }
  [[unroll]] for (uint i = 0; i < 4; i++) {
    if (rows_from(row)[i] < rows) store_one(base, OUT_TYPE, first + rows_from(row)[i], value[i]);
  }
}

mat2x4 load_extras(uint row, uint column) {
  mat2x4 extras = mat2x4(0.0);
  [[unroll]] for (uint i = 0; i < EXTRA_COUNT; i++) extras[i] = load_extra(i, row, column);
  return extras;
}

vec4 finish(vec4 sums, mat2x4 extras, float constants[4]) {
  registers[0] = sums;
  registers[1] = extras[0];
  registers[2] = extras[1];
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(constants[i]);
  }
  return run_program();
}

// A tiled kernel takes the sum's last, partial tile first, so that its loop has only whole ones.
uint last_tile_start() { return k_begin + (k_end - k_begin - 1) / TILE_K * TILE_K; }
