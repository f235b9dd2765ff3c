// Bit streams and their products.
#include "gpu/work.h"

// With few tiles the words are cut into parts, until there are this many groups.
#define ENOUGH_GROUPS 1024
// Sixteen words take a thread fewer than sixteen iterations.
#define MOST_WORDS_IN_PART GPU_MAX_ITERATIONS
// A word's nine random draws take about as long as this many multiply-adds.
#define COST_PER_DRAWN_WORD 200
#define COST_PER_COUNTED_WORD 8

void gpu_lower_draw_streams(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  struct {
    uint64_t result, chances, key;
    uint32_t rows, column_words, count, bits, first_element, for_weights;
  } p = {vg_address(out),
         vg_address(&in[0]),
         vg_address(&in[1]),
         (uint32_t)in->shape.dim[0],
         (uint32_t)out->shape.dim[0],
         (uint32_t)vg_count(out),
         (uint32_t)node->streams.length,
         node->streams.first_element,
         node->streams.for_weights};
  GPU_LEAVES_ROOM_FOR_FIRST_GROUP(sizeof p);
  gpu_variant variant = gpu_variant_of(GPU_SHADER_stream_draw);
  gpu_add_long_launch(work, &variant, gpu_groups_for(p.count),
                      COST_PER_DRAWN_WORD * (double)p.count, &p, sizeof p);
}

static void finish_counts(gpu_work *work, const vg_node *node, uint64_t counts, uint32_t parts) {
  struct {
    uint64_t result, counts;
    uint32_t count, parts, bits;
    float per_bit;
  } p = {vg_address(node->operand),         counts,
         (uint32_t)vg_count(node->operand), parts,
         (uint32_t)node->streams.length,    1.0F / (float)node->streams.length};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_stream_finish);
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}

void gpu_lower_count_matches(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  const int64_t rows = out->shape.dim[0], columns = out->shape.dim[1], words = in->shape.dim[0];
  const int64_t across = gpu.group_size / 16;
  const int64_t thread_rows = rows > 32 ? 4 : 1, thread_columns = columns > 2 * across ? 4 : 1;
  const int64_t row_tiles = vg_ceil_div(rows, 16 * thread_rows);
  const int64_t tiles = row_tiles * vg_ceil_div(columns, across * thread_columns);
  const int64_t part_words =
      vg_min(vg_round_up(vg_ceil_div(words, vg_ceil_div(ENOUGH_GROUPS, tiles)), VG_STREAM_PADDING),
             MOST_WORDS_IN_PART);
  const int64_t parts = vg_ceil_div(words, part_words);
  vg_tensor counts = gpu_scratch(work, VG_F32, vg_matrix_shape(rows * columns, parts));
  struct {
    uint64_t counts, a, b;
    uint32_t rows, columns, column_quads, part_quads, row_tiles, tiles, parts;
  } p = {
      vg_address(&counts), vg_address(&in[0]),    vg_address(&in[1]),         (uint32_t)rows,
      (uint32_t)columns,   (uint32_t)(words / 4), (uint32_t)(part_words / 4), (uint32_t)row_tiles,
      (uint32_t)tiles,     (uint32_t)parts};
  GPU_LEAVES_ROOM_FOR_FIRST_GROUP(sizeof p);
  gpu_variant variant = gpu_variant_of(GPU_SHADER_stream_count);
  variant.constant[1] = (uint32_t)thread_rows;
  variant.constant[2] = (uint32_t)thread_columns;
  double cost = COST_PER_COUNTED_WORD * (double)vg_count(out) * (double)words;
  gpu_add_long_launch(work, &variant, tiles * parts, cost, &p, sizeof p);
  finish_counts(work, node, p.counts, p.parts);
}
