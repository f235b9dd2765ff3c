// The product. A register tile is a few vectors of rows by six columns: it loads `a` in vectors and
// broadcasts `b` from wherever it lies, so small operands need no packing.
#ifndef VG_KERNELS_GEMM_H
#define VG_KERNELS_GEMM_H

#include "cpu/kernels/map.h"

#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define TILE_ROWS (TILE_VECTORS * LANES)
#define TILE_COLUMNS VG_GEMM_TILE_COLUMNS
// With so few columns, masked loads are quicker than padding `a` to whole vectors.
#define THIN_COLUMNS 2
#define TALL_VECTORS 8
// An operand that spans no more than this stays in the cache however it is walked.
#define UNPACKED_BYTES ((int64_t)128 * 1024)
// But for so many columns, a tile of two vectors repays packing by its unrolled loop.
#define COLUMNS_WORTH_PACKING 48

// The processor does not guess a stride as long as a large matrix's.
#define LINES_AHEAD 4

typedef struct {
  const real *a, *b;
  real *c;
  int64_t a_step, b_step, b_column, c_column; // strides; a step is along the sum
  int64_t depth, rows, columns;
  bool add; // to what `c` holds
} tile;

// What is known of a whole tile with `a` packed: nothing, or along which axis `b` is contiguous.
// Known strides become offsets in the unrolled loop, which spares a fifth of its instructions.
enum { ANY_LAYOUT, B_ALONG_SUM, B_ALONG_COLUMNS };

FUNCTION void multiply_step(vector sums[][TILE_VECTORS], const real *a, const real *b,
                            const int64_t *b_offset, int vectors, int columns, int64_t last_rows) {
  vector rows[TILE_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) {
    rows[v] = load_some(a + v * LANES, v + 1 < vectors ? LANES : last_rows);
  }
  UNROLLED for (int j = 0; j < columns; j++) {
    vector factor = K(b[b_offset[j]]);
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[j][v] = add_product(sums[j][v], rows[v], factor);
    }
  }
}

FUNCTION void multiply_tile(const tile *t, int vectors, int columns, int layout) {
  vector sums[TILE_COLUMNS][TILE_VECTORS];
  int64_t b_offset[TILE_COLUMNS];
  const int64_t height = layout == ANY_LAYOUT ? t->rows : TILE_ROWS,
                width = layout == ANY_LAYOUT ? t->columns : TILE_COLUMNS;
  UNROLLED for (int j = 0; j < columns; j++) {
    b_offset[j] = layout == B_ALONG_COLUMNS ? j : vg_min(j, width - 1) * t->b_column;
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[j][v] = K(0);
      __builtin_prefetch(t->c + vg_min(j, width - 1) * t->c_column + v * LANES, 1);
    }
  }
  const real *a = t->a, *b = t->b;
  const int64_t a_step = layout == ANY_LAYOUT ? t->a_step : TILE_ROWS,
                b_step = layout == B_ALONG_SUM ? 1 : t->b_step;
  const int64_t last_rows = columns == THIN_COLUMNS ? height - (vectors - 1) * LANES : LANES;
  int64_t k = t->depth;
  for (; layout != ANY_LAYOUT && k >= 4; k -= 4) {
    UNROLLED for (int i = 0; i < 4; i++, a += a_step, b += b_step)
        multiply_step(sums, a, b, b_offset, vectors, columns, last_rows);
  }
  for (; k > 0; k--, a += a_step, b += b_step)
    multiply_step(sums, a, b, b_offset, vectors, columns, last_rows);
  const tile out = *t;
  UNROLLED for (int j = 0; j < columns; j++) {
    if (j >= width) break;
    UNROLLED for (int v = 0; v < vectors; v++) {
      real *c = out.c + j * out.c_column + v * LANES;
      int64_t count = v + 1 < vectors ? LANES : height - v * LANES;
      store_some(c, out.add ? sums[j][v] + load_some(c, count) : sums[j][v], count);
    }
  }
}

#define TILE_KERNELS(vectors)                                                                      \
  KERNEL void tile_##vectors##_by_2(const tile *t) { multiply_tile(t, vectors, 2, ANY_LAYOUT); }   \
  KERNEL void tile_##vectors##_by_4(const tile *t) { multiply_tile(t, vectors, 4, ANY_LAYOUT); }   \
  KERNEL void tile_##vectors##_by_6(const tile *t) { multiply_tile(t, vectors, 6, ANY_LAYOUT); }
#define TILE_ROW(vectors)                                                                          \
  { tile_##vectors##_by_2, tile_##vectors##_by_4, tile_##vectors##_by_6 }

TILE_KERNELS(1)
TILE_KERNELS(2)
#if TILE_VECTORS == 4
TILE_KERNELS(3)
TILE_KERNELS(4)
#endif

KERNEL __attribute__((noinline)) void tile_along_sum(const tile *t) {
  multiply_tile(t, TILE_VECTORS, TILE_COLUMNS, B_ALONG_SUM);
}
KERNEL __attribute__((noinline)) void tile_along_columns(const tile *t) {
  multiply_tile(t, TILE_VECTORS, TILE_COLUMNS, B_ALONG_COLUMNS);
}

// One column has too few sums in an ordinary tile, and each waits for its last term. Where the
// rows run out, vectors overlap.
KERNEL void tall_tile(const tile *whole) {
  const tile t = *whole;
  vector sums[TALL_VECTORS] = {0};
  int64_t first[TALL_VECTORS];
  UNROLLED for (int v = 0; v < TALL_VECTORS; v++) first[v] = vg_min(v * LANES, t.rows - LANES);
  for (int64_t k = 0; k < t.depth; k++) {
    const real *a = t.a + k * t.a_step;
    const vector factor = K(t.b[k * t.b_step]);
    UNROLLED for (int v = 0; v < TALL_VECTORS; v++) {
      sums[v] = FMA(load(a + first[v]), factor, sums[v]);
    }
  }
  UNROLLED for (int v = 0; v < TALL_VECTORS; v++) {
    if (t.add) sums[v] += load(t.c + first[v]);
  }
  UNROLLED for (int v = 0; v < TALL_VECTORS; v++) store(t.c + first[v], sums[v]);
}

static void (*const tile_kernels[TILE_VECTORS][3])(const tile *) = {TILE_ROW(1), TILE_ROW(2),
#if TILE_VECTORS == 4
                                                                    TILE_ROW(3), TILE_ROW(4)
#endif
};

// Packing makes panels of TILE_ROWS rows, each with its steps one after another and its rows
// padded with zeros to whole vectors.
FUNCTION int64_t panel_width(int64_t rows_left) {
  return vg_min(TILE_ROWS, vg_round_up(rows_left, LANES));
}

KERNEL void pack_a_columns(real *to, const real *a, int64_t lead, int64_t rows, int64_t depth) {
  for (int64_t k = 0; k < depth; k++, a += lead) {
    for (int64_t panel = 0; panel < rows; panel += TILE_ROWS) {
      int64_t width = panel_width(rows - panel);
      real *line = to + panel * depth + k * width;
      for (int64_t i = 0; i < width; i += LANES) {
        fetch_ahead(a + panel + i, LINES_AHEAD * lead * sizeof(real));
        store(line + i, load_some(a + panel + i, rows - panel - i));
      }
    }
  }
}

KERNEL void pack_a_rows(real *to, const real *a, int64_t lead, int64_t rows, int64_t depth) {
  for (int64_t row = 0; row < rows; row += LANES) {
    int64_t panel = row / TILE_ROWS * TILE_ROWS, width = panel_width(rows - panel);
    real *lines = to + panel * depth + (row - panel);
    for (int64_t k = 0; k < depth; k += LANES) {
      vector square[LANES];
      UNROLLED for (int i = 0; i < LANES; i++) {
        fetch_ahead(a + k, (row + i + LANES) * lead * sizeof(real));
        square[i] = row + i < rows ? load_some(a + (row + i) * lead + k, depth - k) : K(0);
      }
      transpose(square);
      UNROLLED for (int i = 0; i < LANES; i++) {
        if (k + i < depth) store(lines + (k + i) * width, square[i]);
      }
    }
  }
}

// Copies rows of `b` closer together, at a pitch that spreads them over the cache's sets.
KERNEL void pack_b_rows(real *to, int64_t pitch, const real *b, int64_t lead, int64_t depth,
                        int64_t columns) {
  for (int64_t k = 0; k < depth; k++, to += pitch, b += lead) {
    if (k + 8 < depth) {
      for (int64_t j = 0; j < columns; j += 64 / sizeof(real)) __builtin_prefetch(b + 8 * lead + j);
    }
    for (int64_t j = 0; j < columns; j += LANES) store(to + j, load_some(b + j, columns - j));
  }
}

// One block of `a`, of which the rows from `packed_from` on lie in `packed`.
typedef struct {
  const real *data, *packed;
  int64_t lead, rows, packed_from;
} a_block;

KERNEL a_block prepare_a(vg_plane a, int64_t rows, int64_t depth, int64_t columns, real *scratch) {
  a_block block = {(const real *)a.data, scratch, a.column_stride, rows, 0};
  if (depth > 1 && a.column_stride == 1 &&
      (rows == 1 ? columns > THIN_COLUMNS : a.row_stride != 1)) {
    pack_a_rows(scratch, block.data, a.row_stride, rows, depth);
    return block;
  }
  const bool is_cached = depth * block.lead * (int64_t)sizeof(real) <= UNPACKED_BYTES;
  // In place, only a last panel that ends inside a vector needs padding.
  if ((is_cached && (TILE_VECTORS > 2 || columns < COLUMNS_WORTH_PACKING)) ||
      columns <= TILE_COLUMNS) {
    block.packed_from =
        rows % LANES == 0 || columns <= THIN_COLUMNS ? rows : rows / TILE_ROWS * TILE_ROWS;
  }
  if (block.packed_from < rows) {
    pack_a_columns(scratch, block.data + block.packed_from, block.lead, rows - block.packed_from,
                   depth);
  }
  return block;
}

KERNEL void multiply_blocks(const a_block *a, vg_plane b, vg_plane c, int64_t depth,
                            int64_t columns, bool add) {
  tile t = {.b_step = b.row_stride,
            .b_column = b.column_stride,
            .c_column = c.column_stride,
            .depth = depth,
            .add = add};
  for (int64_t column = 0; column < columns; column += t.columns) {
    // Eight columns are quicker as two fours than as a six and a two.
    t.columns = columns - column == 8 ? 4 : vg_min(TILE_COLUMNS, columns - column);
    t.b = (const real *)b.data + column * b.column_stride;
    for (int64_t row = 0; row < a->rows; row += t.rows) {
      bool packed = row >= a->packed_from;
      const bool is_tall = columns == 1 && a->packed_from - row > TILE_ROWS;
      t.rows = vg_min(is_tall ? TALL_VECTORS * LANES : TILE_ROWS, a->rows - row);
      t.a = packed ? a->packed + (row - a->packed_from) * depth : a->data + row;
      t.a_step = packed ? panel_width(t.rows) : a->lead;
      t.c = (real *)c.data + column * c.column_stride + row;
      bool whole = packed && t.rows == TILE_ROWS && t.columns == TILE_COLUMNS;
      if (is_tall) {
        tall_tile(&t);
      } else if (whole && t.b_step == 1) {
        tile_along_sum(&t);
      } else if (whole && t.b_column == 1) {
        tile_along_columns(&t);
      } else {
        tile_kernels[(t.rows - 1) / LANES][(t.columns - 1) / 2](&t);
      }
    }
  }
}

KERNEL void finish_block(const vg_map_block *whole, int64_t row, int64_t column, int64_t rows,
                         int64_t columns) {
  vg_map_block part = *whole;
  part.rows = rows;
  part.columns = columns;
  for (int i = 0; i < part.plane_count; i++)
    part.planes[i] = vg_plane_at(part.planes[i], row, column);
  map_block(&part);
}

KERNEL void gemm_block(const vg_gemm_block *block, void *scratch) {
  const int64_t rows = block->finish.rows, columns = block->finish.columns, strip = 96;
  const int64_t pitch = strip + 16;
  const int64_t step = vg_gemm_step(block->depth, REAL_DTYPE);
  const int64_t most_rows = VG_GEMM_A_BYTES / (int64_t)sizeof(real) / step / TILE_ROWS * TILE_ROWS;
  const int64_t height = vg_round_up(vg_ceil_div(rows, vg_ceil_div(rows, most_rows)), TILE_ROWS);
  real *packed_b = (real *)((char *)scratch + VG_GEMM_A_BYTES);
  bool pack_b = block->b.column_stride == 1 &&
                step * block->b.row_stride * (int64_t)sizeof(real) > UNPACKED_BYTES;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t k = 0; k < block->depth; k += step) {
      int64_t depth = vg_min(step, block->depth - k);
      a_block a = prepare_a(vg_plane_at(block->a, row, k), vg_min(height, rows - row), depth,
                            columns, scratch);
      for (int64_t column = 0; column < columns; column += strip) {
        int64_t width = vg_min(strip, columns - column);
        vg_plane b = vg_plane_at(block->b, k, column);
        if (pack_b) {
          pack_b_rows(packed_b, pitch, (const real *)b.data, b.row_stride, depth, width);
          b = (vg_plane){(char *)packed_b, REAL_DTYPE, pitch, 1};
        }
        multiply_blocks(&a, b, vg_plane_at(block->finish.planes[0], row, column), depth, width,
                        block->add || k > 0);
        if (k + depth == block->depth && !vg_program_copies(block->finish.program)) {
          finish_block(&block->finish, row, column, a.rows, width);
        }
      }
    }
  }
}

#endif
