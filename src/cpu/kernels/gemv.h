// Products of a matrix and a vector in f64. Memory sets their speed, so they read a few long runs
// of the matrix at a time and pack nothing.
#ifndef VG_KERNELS_GEMV_H
#define VG_KERNELS_GEMV_H

#include "cpu/kernels/reduce.h"

#if REAL_BITS == 64

#define RUNS_AT_ONCE 8
#define BYTES_AHEAD 512

FUNCTION void add_some_columns(real *out, const real *a, int64_t lead, const real *x, int64_t step,
                               int64_t rows, int count) {
  vector factor[RUNS_AT_ONCE];
  UNROLLED for (int j = 0; j < count; j++) factor[j] = K(x[j * step]);
  int64_t i = 0;
  for (; i + LANES <= rows; i += LANES) {
    vector sum = load(out + i);
    UNROLLED for (int j = 0; j < count; j++) {
      fetch_ahead(a + j * lead + i, BYTES_AHEAD);
      sum = FMA(load(a + j * lead + i), factor[j], sum);
    }
    store(out + i, sum);
  }
  if (i == rows) return;
  vector sum = load_some(out + i, rows - i);
  UNROLLED for (int j = 0; j < count; j++) sum =
      FMA(load_some(a + j * lead + i, rows - i), factor[j], sum);
  store_some(out + i, sum, rows - i);
}

KERNEL void weigh_columns(real *out, const real *a, int64_t lead, const real *x, int64_t step,
                          int64_t rows, int64_t depth) {
  memset(out, 0, rows * sizeof *out);
  int64_t k = 0;
  for (; k + RUNS_AT_ONCE <= depth; k += RUNS_AT_ONCE)
    add_some_columns(out, a + k * lead, lead, x + k * step, step, rows, RUNS_AT_ONCE);
  for (; k + 2 <= depth; k += 2)
    add_some_columns(out, a + k * lead, lead, x + k * step, step, rows, 2);
  if (k < depth) add_some_columns(out, a + k * lead, lead, x + k * step, step, rows, 1);
}

FUNCTION void dot_some_rows(real *out, const real *a, int64_t lead, const real *x, int64_t depth,
                            int count) {
  vector sum[RUNS_AT_ONCE];
  UNROLLED for (int j = 0; j < count; j++) sum[j] = K(0);
  int64_t k = 0;
  for (; k + LANES <= depth; k += LANES) {
    const vector factor = load(x + k);
    UNROLLED for (int j = 0; j < count; j++) {
      fetch_ahead(a + j * lead + k, BYTES_AHEAD);
      sum[j] = FMA(load(a + j * lead + k), factor, sum[j]);
    }
  }
  UNROLLED for (int j = 0; j < count; j++) {
    if (k < depth)
      sum[j] = FMA(load_some(a + j * lead + k, depth - k), load_some(x + k, depth - k), sum[j]);
    out[j] = combine_lanes(VG_SUM, sum[j]);
  }
}

KERNEL void dot_rows(real *out, const real *a, int64_t lead, const real *x, int64_t rows,
                     int64_t depth) {
  int64_t i = 0;
  for (; i + RUNS_AT_ONCE <= rows; i += RUNS_AT_ONCE)
    dot_some_rows(out + i, a + i * lead, lead, x, depth, RUNS_AT_ONCE);
  for (; i + 2 <= rows; i += 2) dot_some_rows(out + i, a + i * lead, lead, x, depth, 2);
  if (i < rows) dot_some_rows(out + i, a + i * lead, lead, x, depth, 1);
}

#endif
#endif
