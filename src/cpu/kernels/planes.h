// Moves between strided planes of any dtype and dense buffers.
#ifndef VG_KERNELS_PLANES_H
#define VG_KERNELS_PLANES_H

#include "cpu/kernels/half.h"

// The elements of a buffer.
#define PIECE ((int64_t)(4096 / sizeof(real)))

// Buffers have a vector to spare, so whole vectors may be written past `count`.
FUNCTION void fill_buffer(real *to, real value, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) store(to + i, K(value));
}

FUNCTION bool is_run(const vg_plane *plane, int64_t rows, int64_t columns) {
  return (plane->row_stride == 1 || rows == 1) && (columns == 1 || plane->column_stride == rows);
}

FUNCTION bool is_direct(const vg_plane *plane, int64_t rows, int64_t columns) {
  return plane->dtype == REAL_DTYPE && is_run(plane, rows, columns);
}

#define FOR_EACH_ROW(type, statement)                                                              \
  for (int64_t i = 0; i < rows; i++) {                                                             \
    type *cell = (type *)column + i * plane->row_stride;                                           \
    statement;                                                                                     \
  }

FUNCTION bool is_turned(const vg_plane *plane, int64_t columns) {
  return plane->dtype == REAL_DTYPE && plane->row_stride > 1 && plane->column_stride == 1 &&
         columns > LANES / 4;
}

KERNEL void read_plane(real *to, const vg_plane *plane, int64_t rows, int64_t columns) {
  if (is_turned(plane, columns)) {
    copy_turned(to, rows, (const real *)plane->data, plane->row_stride, columns, rows);
    return;
  }
  for (int64_t j = 0; j < columns; j++, to += rows) {
    const char *column = vg_plane_at(*plane, 0, j).data;
    if (plane->dtype == REAL_DTYPE && plane->row_stride == 0) {
      fill_buffer(to, *(const real *)column, rows);
    } else if (plane->dtype == REAL_DTYPE && plane->row_stride == 1) {
      for (int64_t i = 0; i < rows; i += LANES)
        store(to + i, load_some((const real *)column + i, rows - i));
    } else if (vg_is_half(plane->dtype)) {
      read_halves(to, (const uint16_t *)column, plane->row_stride, rows, plane->dtype);
    } else if (plane->dtype == VG_F32) {
      FOR_EACH_ROW(const float, to[i] = (real)*cell)
    } else if (plane->dtype == VG_F64) {
      FOR_EACH_ROW(const double, to[i] = (real)*cell)
    } else {
      FOR_EACH_ROW(const int32_t, to[i] = (real)*cell)
    }
  }
}

// Every array that comes from R goes this way.
FUNCTION void narrow(float *to, const real *from, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    fetch_next_page(from + i);
    singles some = __builtin_convertvector(load(from + i), singles);
    memcpy(to + i, &some, sizeof some);
  }
  for (; i < count; i++) to[i] = (float)from[i];
}

KERNEL void write_plane(const vg_plane *plane, const real *from, int64_t rows, int64_t columns) {
  if (is_turned(plane, columns)) {
    copy_turned((real *)plane->data, plane->row_stride, from, rows, rows, columns);
    return;
  }
  for (int64_t j = 0; j < columns; j++, from += rows) {
    char *column = vg_plane_at(*plane, 0, j).data;
    if (plane->dtype == REAL_DTYPE && plane->row_stride == 1) {
      for (int64_t i = 0; i < rows; i += LANES) {
        store_some((real *)column + i, load_some(from + i, rows - i), rows - i);
      }
    } else if (vg_is_half(plane->dtype)) {
      write_halves((uint16_t *)column, plane->row_stride, from, rows, plane->dtype);
    } else if (plane->dtype == VG_F32 && plane->row_stride == 1) {
      narrow((float *)column, from, rows);
    } else if (plane->dtype == VG_F32) {
      FOR_EACH_ROW(float, *cell = (float)from[i])
    } else if (plane->dtype == VG_F64) {
      FOR_EACH_ROW(double, *cell = (double)from[i])
    } else {
      FOR_EACH_ROW(int32_t, *cell = (int32_t)from[i])
    }
  }
}

// For a run that no step could write itself: a copy, or a result of another dtype.
KERNEL void write_past_cache(const vg_plane *plane, const real *from, int64_t count) {
  _Alignas(64) real converted[PIECE];
  if (plane->dtype != REAL_DTYPE) {
    write_plane(&(vg_plane){(char *)converted, plane->dtype, 1, count}, from, count, 1);
    from = converted;
  }
  const int64_t reals = count * (int64_t)vg_dtype_size(plane->dtype) / (int64_t)sizeof(real);
  for (int64_t i = 0; i < reals; i += LANES)
    STORE_PAST_CACHE((real *)plane->data + i, load(from + i));
}

#endif
