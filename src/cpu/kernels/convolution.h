// The products of convolutions, whose operands lie at listed offsets.
#ifndef VG_KERNELS_CONVOLUTION_H
#define VG_KERNELS_CONVOLUTION_H

#include "cpu/kernels/gemm.h"

#define LISTED_DEPTH 384
// Narrow tiles of two vectors wait for their own sums, so a wide one with spare columns is quicker.
#define LEAST_FOR_WIDE_TILE (TILE_VECTORS == 2 ? 3 : TILE_COLUMNS)
#define DOT_ROWS 4
#define DOT_COLUMNS (VECTOR_REGISTERS == 32 ? 6 : 3)

// The tiles of the first `columns` columns, from row `first` up to `end`.
FUNCTION void listed_tiles(const vg_listed_product *product, int64_t first, int64_t end,
                           int vectors, int columns) {
  const vg_listed_product p = *product;
  int64_t b_offset[TILE_COLUMNS];
  UNROLLED for (int j = 0; j < columns; j++) b_offset[j] = vg_min(j, p.columns - 1) * p.b_column;
  for (int64_t row = first; row < end; row += vectors * LANES) {
    vector sums[TILE_COLUMNS][TILE_VECTORS];
    UNROLLED for (int j = 0; j < columns; j++) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[j][v] = K(0);
        fetch_ahead((real *)p.c + j * p.c_column + row, (TILE_VECTORS + v) * sizeof(vector));
      }
    }
    const real *a = (const real *)p.a + row;
    for (int64_t k = 0; k < p.depth; k++) {
      const real *b = (const real *)p.b + p.b_at[k];
      // Otherwise the compiler adds the term's offset to that of each column.
      __asm__("" : "+r"(b));
      multiply_step(sums, a + p.a_at[k], b, b_offset, vectors, columns, LANES);
    }
    UNROLLED for (int j = 0; j < columns; j++) {
      if (j >= p.columns) break;
      real *c = (real *)p.c + j * p.c_column + row;
      UNROLLED for (int v = 0; v < vectors; v++, c += LANES) {
        const int64_t count = v + 1 < vectors ? LANES : end - row - v * LANES;
        store_some(c, p.add ? sums[j][v] + load_some(c, count) : sums[j][v], count);
      }
    }
  }
}

FUNCTION void listed_columns(const vg_listed_product *p, int columns) {
  const int64_t vectors = vg_ceil_div(p->rows, LANES);
  // A tile of one vector is bound by its loads, so five are quicker as three and two.
  const bool shares_last = TILE_VECTORS == 4 && columns == TILE_COLUMNS && vectors % 4 == 1;
  int64_t done = vg_max(0, vectors / TILE_VECTORS - shares_last) * TILE_ROWS;
  listed_tiles(p, 0, vg_min(done, p->rows), TILE_VECTORS, columns);
  UNROLLED for (int taken = TILE_VECTORS - 1; columns == TILE_COLUMNS && taken > 1; taken--) {
    if (vectors - done / LANES < taken) continue;
    listed_tiles(p, done, vg_min(done + taken * LANES, p->rows), taken, columns);
    done += taken * LANES;
  }
  listed_tiles(p, done, p->rows, 1, columns);
}

KERNEL void multiply_listed(const vg_listed_product *whole) {
  const int64_t step = vg_ceil_div(whole->depth, vg_ceil_div(whole->depth, LISTED_DEPTH));
  for (int64_t k = 0; k < whole->depth; k += step) {
    vg_listed_product p = *whole;
    p.a_at += k;
    p.b_at += k;
    p.depth = vg_min(step, whole->depth - k);
    p.add = k > 0;
    for (int64_t taken; p.columns > 0; p.columns -= taken) {
      taken = p.columns >= LEAST_FOR_WIDE_TILE ? TILE_COLUMNS : p.columns >= 2 ? 2 : 1;
      if (taken == TILE_COLUMNS) listed_columns(&p, TILE_COLUMNS);
      if (taken == 2) listed_columns(&p, 2);
      if (taken == 1) listed_columns(&p, 1);
      p.b = (const real *)p.b + taken * p.b_column;
      p.c = (real *)p.c + taken * p.c_column;
    }
  }
}

// Leaves the total of the lanes of x[i] in element i of the array, each summed in the same order.
FUNCTION void add_lanes(vector *x, int count) {
  UNROLLED for (int width = LANES; width > 1; width /= 2, count = (count + 1) / 2) {
    UNROLLED for (int i = 0; i < count; i += 2) {
      const vector next = x[i + 1 < count ? i + 1 : i];
      x[i / 2] = EVEN_LANES(x[i], next) + ODD_LANES(x[i], next);
    }
  }
}

FUNCTION void dot_step(vector *sums, const real *const *a, const vg_listed_product *p, int64_t k,
                       int64_t count, int columns) {
  vector b[DOT_COLUMNS];
  UNROLLED for (int j = 0; j < columns; j++) {
    b[j] = load_some((const real *)p->b + j * p->b_column + k, count);
  }
  UNROLLED for (int i = 0; i < DOT_ROWS; i++) {
    const vector factor = in_register(load(a[i] + k));
    UNROLLED for (int j = 0; j < columns; j++) {
      sums[j * DOT_ROWS + i] = FMA(factor, b[j], sums[j * DOT_ROWS + i]);
    }
  }
}

FUNCTION void dot_tiles(const vg_listed_product *product, int columns) {
  const vg_listed_product p = *product;
  for (int64_t row = 0; row < p.rows; row += DOT_ROWS) {
    const real *a[DOT_ROWS];
    vector sums[DOT_ROWS * DOT_COLUMNS];
    UNROLLED for (int i = 0; i < DOT_ROWS; i++) {
      a[i] = (const real *)p.a + p.a_at[vg_min(row + i, p.rows - 1)];
      UNROLLED for (int j = 0; j < columns; j++) sums[j * DOT_ROWS + i] = K(0);
    }
    int64_t k = 0;
    for (; k + LANES <= p.depth; k += LANES) dot_step(sums, a, &p, k, LANES, columns);
    if (k < p.depth) dot_step(sums, a, &p, k, p.depth - k, columns);
    add_lanes(sums, columns * DOT_ROWS);
    typedef real column __attribute__((vector_size(DOT_ROWS * sizeof(real))));
    column totals[DOT_COLUMNS];
    memcpy(totals, sums, columns * sizeof(column));
    UNROLLED for (int j = 0; j < columns; j++) {
      real *c = (real *)p.c + j * p.c_column + row;
      if (row + DOT_ROWS > p.rows) {
        for (int64_t i = 0; i < p.rows - row; i++) c[i] = totals[j][i] + (p.add ? c[i] : 0);
        continue;
      }
      column before = {0};
      if (p.add) memcpy(&before, c, sizeof before);
      totals[j] += before;
      memcpy(c, &totals[j], sizeof(column));
    }
  }
}

KERNEL void dot_listed(const vg_listed_product *whole) {
  vg_listed_product p = *whole;
  for (int64_t left = p.columns, taken; left > 0; left -= taken) {
    taken = left >= DOT_COLUMNS ? DOT_COLUMNS : left >= 2 ? 2 : 1;
    if (taken == DOT_COLUMNS) dot_tiles(&p, DOT_COLUMNS);
    if (taken == 2) dot_tiles(&p, 2);
    if (taken == 1) dot_tiles(&p, 1);
    p.b = (const real *)p.b + taken * p.b_column;
    p.c = (real *)p.c + taken * p.c_column;
  }
}

#endif
