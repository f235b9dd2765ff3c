// The leaves of the factorizations and triangular solves. Products do the rest of their work.
#ifndef VG_KERNELS_FACTOR_H
#define VG_KERNELS_FACTOR_H

#include <float.h>

#include "cpu/kernels/vector.h"

// A line is one row of up to LANES columns.
FUNCTION void load_lines(vector *lines, const real *b, vg_plane layout, int64_t rows,
                         int64_t columns) {
  if (layout.row_stride != 1) {
    for (int64_t i = 0; i < rows; i++) lines[i] = load_some(b + i * layout.row_stride, columns);
    return;
  }
  for (int64_t row = 0; row < rows; row += LANES) {
    vector square[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) {
      square[j] = j < columns ? load_some(b + j * layout.column_stride + row, rows - row) : K(0);
    }
    transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) lines[row + i] = square[i];
  }
}

FUNCTION void store_lines(real *b, const vector *lines, vg_plane layout, int64_t rows,
                          int64_t columns) {
  if (layout.row_stride != 1) {
    for (int64_t i = 0; i < rows; i++) store_some(b + i * layout.row_stride, lines[i], columns);
    return;
  }
  for (int64_t row = 0; row < rows; row += LANES) {
    vector square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = lines[row + i];
    transpose(square);
    UNROLLED for (int j = 0; j < LANES; j++) {
      if (j < columns) store_some(b + j * layout.column_stride + row, square[j], rows - row);
    }
  }
}

// The triangle in the order of its solution: an upper one is a lower one, counted from its end.
typedef struct {
  const real *corner;
  int64_t first, step, down, across;
  bool is_unit;
} sweep;

FUNCTION void solve_lines(vector *lines, const sweep *s, int64_t size) {
  for (int64_t j = 0; j < size; j++) {
    const real *factor = s->corner + j * (s->down + s->across);
    vector *line = lines + s->first + j * s->step;
    const vector solved = *line = s->is_unit ? -*line : *line / K(-*factor);
    for (int64_t i = j + 1; i < size; i++) {
      line += s->step;
      factor += s->down;
      *line = FMA(K(*factor), solved, *line);
    }
  }
}

// The same, with the lines in registers.
KERNEL __attribute__((noinline)) void solve_whole_leaf(vector *lines, const sweep *given) {
  const sweep s = *given;
  vector rest[VG_LEAF];
  UNROLLED for (int64_t i = 0; i < VG_LEAF; i++) rest[i] = lines[s.first + i * s.step];
  UNROLLED for (int64_t j = 0; j < VG_LEAF; j++) {
    const real *factor = s.corner + j * (s.down + s.across);
    const vector solved = s.is_unit ? -rest[j] : rest[j] / K(-*factor);
    lines[s.first + j * s.step] = solved;
    UNROLLED for (int64_t i = 1; i < VG_LEAF; i++) {
      if (i > j) rest[i] = FMA(K(factor[(i - j) * s.down]), solved, rest[i]);
    }
  }
}

KERNEL void substitute(const vg_triangle *t, vg_plane b, int64_t columns) {
  const int64_t size = t->size, step = t->is_upper ? -1 : 1, first = t->is_upper ? size - 1 : 0;
  const sweep s = {(const real *)vg_plane_at(t->plane, first, first).data,
                   first,
                   step,
                   step * t->plane.row_stride,
                   step * t->plane.column_stride,
                   t->has_unit_diagonal};
  vector lines[VG_LEAF] = {0};
  for (int64_t column = 0; column < columns; column += LANES) {
    real *part = (real *)b.data + column * b.column_stride;
    load_lines(lines, part, b, size, columns - column);
    if (size == VG_LEAF) {
      solve_whole_leaf(lines, &s);
    } else {
      solve_lines(lines, &s, size);
    }
    store_lines(part, lines, b, size, columns - column);
  }
}

// The first of the largest. A NaN counts only in the first place.
FUNCTION int64_t place_of_largest(const real *x, int64_t count) {
  const mask magnitude = ~(mask)K(-0.0);
  vector largest = K(0);
  for (int64_t i = 0; i < count; i += LANES) {
    const vector size = (vector)((mask)load_some(x + i, count - i) & magnitude);
    largest = PICK(size > largest, size, largest);
  }
  real size = 0;
  UNROLLED for (int i = 0; i < LANES; i++) size = largest[i] > size ? largest[i] : size;
  for (int64_t i = 0; i < count && !isnan(x[0]); i++) {
    if (BY_TYPE(fabsf, fabs)(x[i]) == size) return i;
  }
  return 0;
}

// In f64 it rounds as LAPACK does, so that a pivot vanishes where it does in base R.
FUNCTION void divide_by_pivot(real *x, int64_t count, real pivot) {
  const bool multiplies = BY_TYPE(false, fabs(pivot) >= DBL_MIN);
  const vector factor = K(multiplies ? 1 / pivot : pivot);
  for (int64_t i = 0; i < count; i += LANES) {
    const vector part = load_some(x + i, count - i);
    store_some(x + i, multiplies ? part * factor : part / factor, count - i);
  }
}

// Each column first takes what the earlier ones owe it, so that it is stored only once.
KERNEL void eliminate(vg_plane panel, int64_t rows, int64_t columns, int32_t *swaps) {
  real *a = (real *)panel.data;
  const int64_t lead = panel.column_stride;
  for (int64_t j = 0; j < columns; j++) {
    real *column = a + j * lead;
    for (int64_t k = 0; k < j; k++) {
      for (int64_t i = k + 1; i < j; i++) column[i] -= a[i + k * lead] * column[k];
    }
    for (int64_t i = j; i < rows; i += LANES) {
      vector rest = load_some(column + i, rows - i);
      for (int64_t k = 0; k < j; k++)
        rest = FMA(load_some(a + i + k * lead, rows - i), K(-column[k]), rest);
      store_some(column + i, rest, rows - i);
    }
    const int64_t other = j + place_of_largest(column + j, rows - j);
    swaps[j] = (int32_t)other;
    for (real *x = a; x < a + columns * lead; x += lead) {
      const real kept = x[j];
      x[j] = x[other];
      x[other] = kept;
    }
    if (column[j] != 0) divide_by_pivot(column + j + 1, rows - j - 1, column[j]);
  }
}

KERNEL void cholesky_leaf(vg_plane x, int64_t size) {
  real *a = (real *)x.data;
  const int64_t lead = x.column_stride;
  for (int64_t j = 0; j < size; j++) {
    real *column = a + j * lead;
    for (int64_t i = 0; i <= j; i++) {
      real rest = a[j + i * lead];
      for (int64_t k = 0; k < i; k++) rest -= a[k + i * lead] * column[k];
      column[i] = i < j ? rest / a[i + i * lead] : rest > 0 ? BY_TYPE(sqrtf, sqrt)(rest) : NAN;
    }
  }
}

#endif
