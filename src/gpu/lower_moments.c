#include "gpu/work.h"

enum { FORM = 1, IS_GRADIENT, TYPE, LANES, IS_LAST, EXTRA_COUNT, EXTRA_TYPES };
enum { BY_PLANES, BY_ROWS, JOINING };

#define GROUPS_TO_FILL 1024
// Loads of one thread. Fewer would not pay for another launch, and more would round too often.
#define SHORTEST_SHARE 8L
#define LONGEST_SHARE 2048

// For sums of which a thread would otherwise take `share` loads.
static int64_t parts_for(int64_t share, int64_t tiles) {
  const int64_t wished = share < 4 * SHORTEST_SHARE ? 1 : share / SHORTEST_SHARE;
  return vg_max(vg_min(wished, GROUPS_TO_FILL / tiles), vg_ceil_div(share, LONGEST_SHARE));
}

// Planes are read in aligned runs.
static uint64_t aligned_address(gpu_work *work, const vg_tensor *x) {
  if (vg_address(x) % 16 == 0) return vg_address(x);
  vg_tensor operand[2] = {gpu_scratch(work, x->dtype, x->shape), *x};
  gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
  return vg_address(operand);
}

void gpu_lower_moments(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  const vg_axis_split split = node->split;
  const bool is_gradient = node->primitive != VG_MOMENTS, by_rows = split.inner == 1;
  const int64_t run = vg_is_half(in->dtype) ? 8 : 4;
  const int64_t runs = by_rows ? 1 : (split.inner + (split.inner % run ? 2 * run - 2 : 0)) / run;
  struct {
    uint64_t results[3], x, g, means, scales, partial;
    gpu_pair runs_in_plane;
    uint32_t inner, channels, items, part_length, parts;
    float eps;
    uint64_t extras[VG_MAX_GEMM_EXTRAS];
    float constants[VG_MAX_GEMM_CONSTANTS];
  } p = {{vg_address(out), vg_address(out + 1), vg_address(out + 2)},
         aligned_address(work, in),
         .runs_in_plane = gpu_divisor(runs),
         .inner = split.inner,
         .channels = split.length,
         .items = runs * split.outer,
         .eps = is_gradient ? 0 : (float)node->eps};
  if (is_gradient) {
    p.g = aligned_address(work, in + 1);
    p.means = vg_address(in + 2);
    p.scales = vg_address(in + 3);
  }
  gpu_variant variant = gpu_variant_of(GPU_SHADER_moments);
  uint32_t *c = variant.constant;
  c[FORM] = by_rows ? BY_ROWS : BY_PLANES;
  c[IS_GRADIENT] = is_gradient;
  c[TYPE] = in->dtype;
  if (is_gradient) gpu_set_program_with(&variant, &node->program, p.constants);
  for (int i = 4; i < vg_input_count(node); i++) {
    p.extras[c[EXTRA_COUNT]] = vg_address(in + i);
    c[EXTRA_TYPES] |= in[i].dtype << 3 * c[EXTRA_COUNT]++;
  }
  // Neighbouring channels of a row fill a sector of memory, or more where there are many rows.
  const int64_t neighbours = !by_rows ? 1 : p.items > 1024 ? 32 : 2 * run;
  c[LANES] = gpu_lanes_for(p.items, 2, gpu.group_size / neighbours);
  const int64_t tiles = vg_ceil_div(p.channels, gpu.group_size / c[LANES]);
  const int64_t share = vg_ceil_div(p.items, c[LANES]);
  const int64_t parts = parts_for(share, tiles);
  p.part_length = vg_ceil_div(share, parts) * c[LANES];
  p.parts = vg_ceil_div(p.items, p.part_length);
  c[IS_LAST] = p.parts == 1;
  if (p.parts > 1) {
    const vg_tensor partial = gpu_scratch(work, VG_F32, vg_matrix_shape(4L * p.parts, p.channels));
    p.partial = vg_address(&partial);
  }
  gpu_add_launch(work, &variant, tiles * p.parts, &p, sizeof p);
  if (p.parts == 1) return;
  variant = gpu_variant_of(GPU_SHADER_moments);
  c[FORM] = JOINING;
  c[IS_GRADIENT] = is_gradient;
  c[LANES] = gpu_lanes_for(p.parts, 2, gpu.group_size);
  c[IS_LAST] = true;
  gpu_add_launch(work, &variant, vg_ceil_div(p.channels, gpu.group_size / c[LANES]), &p, sizeof p);
}

// Writes to `results` the sums of each part of the columns.
static void sum_columns(gpu_work *work, const vg_tensor *results, const vg_tensor *in, bool joins,
                        vg_axis_split split, uint32_t lanes, int64_t parts) {
  enum { JOINS = 1, OWN_TYPE, OWN_LANES, ALIGNED };
  const struct {
    uint64_t results[2], x, g, means, scales;
    uint32_t rows, columns, part_length;
  } p = {{vg_address(results), vg_address(results + 1)},
         vg_address(in + joins),
         vg_address(in + !joins),
         joins ? 0 : vg_address(in + 2),
         joins ? 0 : vg_address(in + 3),
         split.length,
         split.outer,
         vg_ceil_div(split.outer, parts)};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_layer_norm_weights);
  variant.constant[JOINS] = joins;
  variant.constant[OWN_TYPE] = in->dtype;
  variant.constant[OWN_LANES] = lanes;
  variant.constant[ALIGNED] = gpu_run_length(in, p.rows) >= 4 && gpu_run_length(in + 1, 0) >= 4;
  gpu_add_launch(work, &variant, vg_ceil_div(p.rows, 4 * gpu.group_size / lanes) * parts, &p,
                 sizeof p);
}

void gpu_lower_layer_norm_weights(gpu_work *work, const vg_node *node) {
  vg_axis_split split = node->split;
  const uint32_t lanes = gpu_lanes_for(split.outer, 4, split.length > 32 ? 16 : 32);
  const int64_t tiles = vg_ceil_div(split.length, 4 * gpu.group_size / lanes);
  int64_t parts = parts_for(vg_ceil_div(split.outer, lanes), tiles);
  parts = vg_ceil_div(split.outer, vg_ceil_div(split.outer, parts));
  if (parts == 1) {
    sum_columns(work, node->operand, vg_inputs(node), false, split, lanes, 1);
    return;
  }
  vg_tensor partial[2];
  for (int i = 0; i < 2; i++)
    partial[i] = gpu_scratch(work, VG_F32, vg_matrix_shape(split.length, parts));
  sum_columns(work, partial, vg_inputs(node), false, split, lanes, parts);
  split.outer = parts;
  sum_columns(work, node->operand, partial, true, split, gpu_lanes_for(parts, 2, 64), 1);
}
