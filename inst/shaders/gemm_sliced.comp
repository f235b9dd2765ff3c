#version 450
// A product with few outputs. Tiles are small, and the threads of a group share the sum: each
// slice of them takes every few blocks of k, straight from the cache, for 4 x 4 outputs a thread.
#include "gemm.glsl"

// Then it adds up the parts of a cut sum: `a` has k matrices like the output, `a_lead` apart.
layout(constant_id = 37) const bool JOINS = false;

const uint ROW_QUADS = TILE_M / 4;
const uint SLICE_SIZE = ROW_QUADS * (TILE_N / 4);
const uint SLICES = GROUP_SIZE / SLICE_SIZE;

shared vec4 partial[4 * GROUP_SIZE];

mat4 sums = mat4(0.0);

void accumulate(uint row, uint column, uint k, bool inside) {
  mat4 a, b; // a[k][row], b[column][k]
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint a_k = A_ALONG_K ? k : k + i, b_k = B_ALONG_K ? k : k + i;
    a[i] = fetch_a(A_ALONG_K ? row + i : row, 0, a_k, inside);
    b[i] = fetch_b(B_ALONG_K ? column + i : column, 0, b_k, inside);
    if (inside) continue;
    a[i] = trimmed(a[i], A_ALONG_K, a_k);
    b[i] = trimmed(b[i], B_ALONG_K, b_k);
  }
  if (A_ALONG_K) a = transpose(a);
  if (!B_ALONG_K) b = transpose(b);
  [[unroll]] for (uint i = 0; i < 4; i++) {
    [[unroll]] for (uint j = 0; j < 4; j++) sums[j] = fma(a[i], vec4(b[j][i]), sums[j]);
  }
}

void add_parts(uint row, uint column, uint slice) {
  for (uint part = slice; part < p.k; part += SLICES) {
    uvec2 base = advanced_by(a_base, F32, part * p.a_lead);
    [[unroll]] for (uint j = 0; j < 4; j++) {
      sums[j] += fetch_plain(base, p.m, false, A_RUN, p.m, row, 0, min(column + j, p.n - 1), true);
    }
  }
}

void multiply(uint row, uint column, uint slice) {
  uint k = k_begin + 4 * slice, step = 4 * SLICES;
  // Two blocks a turn keep twice the loads in flight.
  for (; k + step + 4 <= k_end; k += 2 * step) {
    accumulate(row, column, k, true);
    accumulate(row, column, k + step, true);
  }
  for (; k < k_end; k += step) accumulate(row, column, k, false);
}

void main() {
  if (!locate_tile()) return;
  uint thread = gl_LocalInvocationID.x, slice = thread / SLICE_SIZE, place = thread % SLICE_SIZE;
  uint row_quad = place % ROW_QUADS, column = place / ROW_QUADS * 4;
  uint row = first_row + 4 * row_quad;
  // The first outputs' extras are fetched now, so that their latency hides behind the sum's.
  mat2x4 extras =
      load_extras(first_row + thread % ROW_QUADS * 4, first_column + thread / ROW_QUADS);
  if (JOINS) {
    add_parts(row, first_column + column, slice);
  } else {
    multiply(row, first_column + column, slice);
  }

  [[unroll]] for (uint j = 0; j < 4; j++) {
    partial[slice * 4 * SLICE_SIZE + (column + j) * ROW_QUADS + row_quad] = sums[j];
  }
  barrier();
  [[dont_unroll]] for (uint quad = thread; quad < 4 * SLICE_SIZE; quad += GROUP_SIZE) {
    uint out_row = first_row + quad % ROW_QUADS * 4, out_column = first_column + quad / ROW_QUADS;
    if (quad != thread) extras = load_extras(out_row, out_column);
    precise vec4 total = partial[quad];
    [[unroll]] for (uint s = 1; s < SLICES; s++) total += partial[s * 4 * SLICE_SIZE + quad];
    store_rows(out_row, out_column, finish(total, extras, p.constants));
  }
}
