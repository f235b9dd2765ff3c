#include "gpu/work.h"

enum { FORM = 1, SLOPES, TYPE, LANES, IS_LAST, BY_COLUMN };
enum { BY_PLANES, BY_ROWS, JOINING };

#define GROUPS_TO_FILL 1024
// Loads of one thread. Fewer would not pay for another launch, and more would round too often.
#define SHORTEST_SHARE 8L
#define LONGEST_SHARE 2048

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
  const bool slopes = node->primitive != VG_MOMENTS, by_rows = split.inner == 1;
  const int64_t run = vg_is_half(in->dtype) ? 8 : 4;
  const int64_t runs = by_rows ? 1 : (split.inner + (split.inner % run ? 2 * run - 2 : 0)) / run;
  struct {
    uint64_t results[3], x, g, means, scales, partial;
    gpu_pair runs_in_plane;
    uint32_t inner, channels, items, part_length, parts;
    float eps;
  } p = {{vg_address(out), vg_address(out + 1), vg_address(out + 2)},
         aligned_address(work, in),
         .runs_in_plane = gpu_divisor(runs),
         .inner = split.inner,
         .channels = split.length,
         .items = runs * split.outer,
         .eps = (float)node->eps};
  if (slopes) {
    p.g = aligned_address(work, in + 1);
    p.means = vg_address(in + 2);
    p.scales = vg_address(in + 3);
  }
  gpu_variant variant = gpu_variant_of(GPU_SHADER_moments);
  uint32_t *c = variant.constant;
  c[FORM] = by_rows ? BY_ROWS : BY_PLANES;
  c[SLOPES] = slopes;
  c[TYPE] = in->dtype;
  c[BY_COLUMN] = node->primitive == VG_ROW_SLOPES;
  // Neighbouring channels of a row fill a sector of memory, or more where there are many rows.
  const int64_t neighbours = !by_rows ? 1 : p.items > 1024 ? 32 : 2 * run;
  c[LANES] = gpu_lanes_for(p.items, 2, gpu.group_size / neighbours);
  const int64_t tiles = vg_ceil_div(p.channels, gpu.group_size / c[LANES]);
  const int64_t share = vg_ceil_div(p.items, c[LANES]);
  const int64_t wished = share < 4 * SHORTEST_SHARE ? 1 : share / SHORTEST_SHARE;
  const int64_t parts =
      vg_max(vg_min(wished, GROUPS_TO_FILL / tiles), vg_ceil_div(share, LONGEST_SHARE));
  p.part_length = vg_ceil_div(share, parts) * c[LANES];
  p.parts = vg_ceil_div(p.items, p.part_length);
  c[IS_LAST] = p.parts == 1;
  if (p.parts > 1) {
    const vg_tensor partial = gpu_scratch(work, VG_F32, vg_matrix_shape(4L * p.parts, p.channels));
    p.partial = vg_address(&partial);
  }
  gpu_add_launch(work, &variant, tiles * p.parts, &p, sizeof p);
  if (p.parts == 1) return;
  c[FORM] = JOINING;
  c[TYPE] = VG_F32;
  c[LANES] = gpu_lanes_for(p.parts, 2, gpu.group_size);
  c[IS_LAST] = true;
  gpu_add_launch(work, &variant, vg_ceil_div(p.channels, gpu.group_size / c[LANES]), &p, sizeof p);
}
