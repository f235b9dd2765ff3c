#ifndef VG_KERNELS_REDUCE_H
#define VG_KERNELS_REDUCE_H

#include "cpu/kernels/map.h"

// Sums are taken in runs of this many steps, which keeps their rounding error small.
#define RUN_STEPS 128

FUNCTION real identity(vg_reduction kind) {
  return kind == VG_SUM ? 0 : kind == VG_MAXIMUM ? -(real)INFINITY : (real)INFINITY;
}

FUNCTION vector combine(vg_reduction kind, vector a, vector b) {
  if (kind == VG_SUM) return a + b;
  return kind == VG_MAXIMUM ? formula_maximum(a, b, b) : formula_minimum(a, b, b);
}

FUNCTION real combine_lanes(vg_reduction kind, vector x) {
  UNROLLED for (int64_t round = 1; round < LANES; round *= 2) {
    x = combine(kind, ZIP(x, x, 0), ZIP(x, x, LANES / 2));
  }
  return x[0];
}

FUNCTION vector reduce_to_lanes(vg_reduction kind, const real *x, int64_t length) {
  const vector empty = K(identity(kind));
  vector total = empty;
  int64_t i = 0;
  while (i + 4 * LANES <= length) {
    vector run[4] = {empty, empty, empty, empty};
    for (int step = 0; step < RUN_STEPS && i + 4 * LANES <= length; step++, i += 4 * LANES) {
      UNROLLED for (int v = 0; v < 4; v++) {
        if (v * sizeof(vector) % 64 == 0) fetch_next_page(x + i + v * LANES);
        run[v] = combine(kind, run[v], load(x + i + v * LANES));
      }
    }
    total = combine(kind, total,
                    combine(kind, combine(kind, run[0], run[1]), combine(kind, run[2], run[3])));
  }
  for (; i < length; i += LANES)
    total = combine(kind, total, load_padded(x + i, length - i, identity(kind)));
  return total;
}

FUNCTION real reduce_contiguous(vg_reduction kind, const real *x, int64_t length) {
  return combine_lanes(kind, reduce_to_lanes(kind, x, length));
}

// Each lane of the result has the bits that combine_lanes() gives for one of the vectors.
FUNCTION vector combine_each(vg_reduction kind, vector *x) {
  UNROLLED for (int64_t left = LANES / 2; left > 0; left /= 2) {
    UNROLLED for (int64_t i = 0; i < left; i++) x[i] =
        combine(kind, ZIP(x[i], x[i + left], 0), ZIP(x[i], x[i + left], LANES / 2));
  }
  return x[0];
}

FUNCTION void reduce_rows(vg_reduction kind, real *out, const real *x, int64_t width,
                          int64_t stride, int64_t steps, bool continues, int vectors) {
  vector run[4];
  UNROLLED for (int v = 0; v < vectors; v++) run[v] = K(identity(kind));
  for (int64_t j = 0; j < steps; j++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      run[v] = combine(kind, run[v], load_some(x + j * stride + v * LANES, width));
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    if (continues) run[v] = combine(kind, load_some(out + v * LANES, width), run[v]);
    store_some(out + v * LANES, run[v], width);
  }
}

FUNCTION void reduce_kind(vg_reduction kind, real *out, const real *x, int64_t width,
                          int64_t stride, int64_t length) {
  if (stride == 1) {
    *out = reduce_contiguous(kind, x, length);
    return;
  }
  for (int64_t first = 0; first == 0 || first < length; first += RUN_STEPS) {
    const int64_t steps = vg_min(RUN_STEPS, length - first);
    const real *run = x + first * stride;
    int64_t i = 0;
    for (; i + 4 * LANES <= width; i += 4 * LANES)
      reduce_rows(kind, out + i, run + i, LANES, stride, steps, first > 0, 4);
    for (; i < width; i += LANES)
      reduce_rows(kind, out + i, run + i, width - i, stride, steps, first > 0, 1);
  }
}

// The first NaN, or else the first of the largest, counted from 0.
KERNEL void find_largest(int32_t *out, const real *x, int64_t width, int64_t stride,
                         int64_t length) {
  for (int64_t i = 0; i < width; i++) {
    int64_t best = 0;
    for (int64_t j = 1; j < length && !isnan(x[i + best * stride]); j++) {
      if (!(x[i + j * stride] <= x[i + best * stride])) best = j;
    }
    out[i] = (int32_t)best;
  }
}

KERNEL void reduce_block(vg_reduction kind, void *out, const void *x, int64_t width, int64_t stride,
                         int64_t length, double divisor) {
  switch (kind) {
  case VG_SUM: reduce_kind(VG_SUM, out, x, width, stride, length); break;
  case VG_MAXIMUM: reduce_kind(VG_MAXIMUM, out, x, width, stride, length); break;
  case VG_MINIMUM: reduce_kind(VG_MINIMUM, out, x, width, stride, length); break;
  case VG_ARGMAX: find_largest(out, x, width, stride, length); break;
  }
  for (int64_t i = 0; divisor != 1 && i < width; i++) ((real *)out)[i] /= (real)divisor;
}

FUNCTION void reduce_lines_by(vg_reduction kind, real *out, const real *x, int64_t length,
                              int64_t count, real divisor) {
  vector totals[LANES] = {0};
  for (int64_t first = 0; first < count; first += LANES) {
    for (int64_t i = 0; i < vg_min(LANES, count - first); i++, x += length)
      totals[i] = reduce_to_lanes(kind, x, length);
    store_some(out + first, combine_each(kind, totals) / divisor, count - first);
  }
}

KERNEL void reduce_lines(vg_reduction kind, void *out, const void *x, int64_t length, int64_t count,
                         double divisor) {
  switch (kind) {
  case VG_MAXIMUM: reduce_lines_by(VG_MAXIMUM, out, x, length, count, 1); break;
  case VG_MINIMUM: reduce_lines_by(VG_MINIMUM, out, x, length, count, 1); break;
  default: reduce_lines_by(VG_SUM, out, x, length, count, (real)divisor);
  }
}

KERNEL double sum_squares(const void *data, int64_t count) {
  const real *x = data;
  double total = 0;
  for (int64_t first = 0; first < count; first += RUN_STEPS * LANES) {
    vector run = K(0);
    for (int64_t i = first; i < vg_min(count, first + RUN_STEPS * LANES); i += LANES) {
      vector value = load_some(x + i, count - i);
      run = FMA(value, value, run);
    }
    total += combine_lanes(VG_SUM, run);
  }
  return total;
}

#endif
