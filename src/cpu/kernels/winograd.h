// The transforms of Winograd's F(2 x 2, 3 x 3), which takes 16 products for a square of four
// outputs. A larger square would lose digits, and carry a NaN to outputs whose window lacks it.
#ifndef VG_KERNELS_WINOGRAD_H
#define VG_KERNELS_WINOGRAD_H

#include "cpu/kernels/vector.h"

#if REAL_BITS == 32

// Each takes one line of a 4 x 4 array, in place. Its elements are `s` apart.
FUNCTION void pixels_to_points(vector *x, int s) {
  const vector a = x[0], b = x[s], c = x[2 * s], d = x[3 * s];
  x[0] = a - c, x[s] = b + c, x[2 * s] = c - b, x[3 * s] = b - d;
}
FUNCTION void taps_to_points(vector *x, int s) {
  const vector ends = (x[0] + x[2 * s]) * K(0.5), middle = x[s] * K(0.5);
  x[3 * s] = x[2 * s], x[s] = ends + middle, x[2 * s] = ends - middle;
}
FUNCTION void outputs_to_points(vector *x, int s) {
  const vector a = x[0], b = x[s];
  x[s] = a + b, x[2 * s] = a - b, x[3 * s] = -b;
}
FUNCTION void points_to_outputs(vector *x, int s) {
  x[0] += x[s] + x[2 * s];
  x[s] -= x[2 * s] + x[3 * s];
}
FUNCTION void points_to_taps(vector *x, int s) {
  const vector mean = (x[s] + x[2 * s]) * K(0.5), slope = (x[s] - x[2 * s]) * K(0.5);
  x[0] += mean, x[s] = slope, x[2 * s] = mean + x[3 * s];
}

// Along the first `lines` lines, then down the first `columns` columns.
#define BOTH_WAYS(transform, x, lines, columns)                                                    \
  UNROLLED for (int line = 0; line < (lines); line++) transform((x) + 4 * line, 1);                \
  UNROLLED for (int column = 0; column < (columns); column++) transform((x) + column, 4)
#define FOR_EACH_POINT UNROLLED for (int i = 0; i < VG_POINTS; i++)

KERNEL void transform_pixels(const vg_transform *transform) {
  const vg_transform t = *transform;
  for (int64_t at = 0; at < t.length; at += LANES) {
    vector x[VG_POINTS];
    FOR_EACH_POINT x[i] = load(t.plain + t.plain_at[i] + at);
    BOTH_WAYS(pixels_to_points, x, 4, 4);
    FOR_EACH_POINT store(t.points + i * t.point_step + at, x[i]);
  }
}

KERNEL void transform_outputs(const vg_transform *transform) {
  const vg_transform t = *transform;
  for (int64_t at = 0; at < t.length; at += LANES) {
    vector x[VG_POINTS];
    UNROLLED for (int y = 0; y < 2; y++) {
      const real *pairs = t.plain + t.plain_at[y] + 2 * at;
      x[4 * y] = EVEN_LANES(load(pairs), load(pairs + LANES));
      x[4 * y + 1] = ODD_LANES(load(pairs), load(pairs + LANES));
    }
    BOTH_WAYS(outputs_to_points, x, 2, 4);
    FOR_EACH_POINT store(t.points + i * t.point_step + at, x[i]);
  }
}

KERNEL void restore_outputs(const vg_transform *transform) {
  const vg_transform t = *transform;
  for (int64_t at = 0; at < t.length; at += LANES) {
    vector x[VG_POINTS];
    FOR_EACH_POINT x[i] = load(t.points + i * t.point_step + at);
    BOTH_WAYS(points_to_outputs, x, 4, 2);
    UNROLLED for (int y = 0; y < 2; y++) {
      real *pairs = t.plain + t.plain_at[y] + 2 * at;
      store(pairs, ZIP(x[4 * y], x[4 * y + 1], 0));
      store(pairs + LANES, ZIP(x[4 * y], x[4 * y + 1], LANES / 2));
    }
  }
}

KERNEL void transform_taps(const vg_transform *transform, int64_t lead, bool flips) {
  const vg_transform t = *transform;
  for (int64_t at = 0; at < t.length; at += LANES) {
    vector taps[9], x[VG_POINTS];
    UNROLLED for (int i = 0; i < 9; i++) fetch_next_page(t.plain + at * lead + i * LANES);
    copy_turned((real *)taps, LANES, t.plain + at * lead, lead, 9, vg_min(LANES, t.length - at));
    UNROLLED for (int i = 0; i < 9; i++) x[i / 3 * 4 + i % 3] = taps[flips ? 8 - i : i];
    BOTH_WAYS(taps_to_points, x, 3, 4);
    FOR_EACH_POINT store(t.points + i * t.point_step + at, x[i]);
  }
}

KERNEL void restore_taps(const vg_transform *transform, int64_t terms, int64_t term_step) {
  const vg_transform t = *transform;
  for (int64_t at = 0; at < t.length; at += LANES) {
    vector taps[9], x[VG_POINTS] = {0};
    for (int64_t term = 0; term < terms; term++) {
      FOR_EACH_POINT x[i] += load(t.points + term * term_step + i * t.point_step + at);
    }
    BOTH_WAYS(points_to_taps, x, 4, 3);
    UNROLLED for (int i = 0; i < 9; i++) taps[i] = x[i / 3 * 4 + i % 3];
    copy_turned(t.plain + at * 9, 9, (real *)taps, LANES, vg_min(LANES, t.length - at), 9);
  }
}

static const vg_winograd_kernels winograd = {transform_pixels, transform_outputs, restore_outputs,
                                             transform_taps, restore_taps};
#define WINOGRAD_KERNELS &winograd
#else
#define WINOGRAD_KERNELS NULL
#endif

#endif
