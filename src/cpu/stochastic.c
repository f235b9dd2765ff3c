// Bit streams and their products.
#include "cpu/cpu.h"

// The blocks of a tile's streams fit the second-level cache together.
#define TILE_ROWS 16L
#define TILE_COLUMNS 16L
// A word's nine random draws take about as long as light work on this many elements.
#define ELEMENTS_PER_DRAWN_WORD 16

static int64_t vectors_of(const vg_tensor *chances) {
  return vg_ceil_div(chances->shape.dim[0], vg_kernels_for(VG_F32)->stream_lanes) *
         chances->shape.dim[1];
}

static void draw_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t vectors = vectors_of(vg_inputs(node));
  vg_kernels_for(VG_F32)->draw_streams(node, vg_part_start(vectors, part, parts),
                                       vg_part_start(vectors, part + 1, parts));
}

void vg_cpu_draw_streams(const vg_node *node) {
  double work = ELEMENTS_PER_DRAWN_WORD * (double)vg_count(node->operand);
  vg_parallel(draw_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}

// In the steps of stream_finish.comp, since a GPU's division may round otherwise.
static float per_length(uint32_t count, uint32_t length) {
  const uint32_t whole = count / length;
  // Volatile, so that no compiler fuses the product into the sum.
  volatile float fraction = (float)(count % length) * (1.0F / (float)length);
  return (float)whole + fraction;
}

static void count_tile(const vg_node *node, int64_t first_row, int64_t first_column) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  const int64_t rows = vg_min(TILE_ROWS, out->shape.dim[0] - first_row);
  const int64_t columns = vg_min(TILE_COLUMNS, out->shape.dim[1] - first_column);
  const int64_t words = in->shape.dim[0];
  const uint32_t *a = vg_host_data(&in[0]), *b = vg_host_data(&in[1]);
  uint32_t counts[TILE_ROWS * TILE_COLUMNS] = {0};
  vg_kernels_for(VG_F32)->count_matches(counts, a + first_row * words, b + first_column * words,
                                        rows, columns, words);
  for (int64_t j = 0; j < columns; j++) {
    for (int64_t i = 0; i < rows; i++) {
      const int64_t at = first_row + i + (first_column + j) * out->shape.dim[0];
      if (out->dtype == VG_F64) {
        ((double *)vg_host_data(out))[at] = (double)counts[i + rows * j] / node->streams.length;
      } else {
        ((float *)vg_host_data(out))[at] = per_length(counts[i + rows * j], node->streams.length);
      }
    }
  }
}

static void count_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t *extent = node->operand->shape.dim, row_tiles = vg_ceil_div(extent[0], TILE_ROWS);
  const int64_t tiles = row_tiles * vg_ceil_div(extent[1], TILE_COLUMNS);
  for (int64_t tile = part; tile < tiles; tile += parts)
    count_tile(node, tile % row_tiles * TILE_ROWS, tile / row_tiles * TILE_COLUMNS);
}

void vg_cpu_count_matches(const vg_node *node) {
  double words = (double)vg_count(node->operand) * (double)vg_inputs(node)->shape.dim[0];
  vg_parallel(count_part, node, vg_parts_for(4 * words, VG_PRODUCTS_PER_PART));
}
