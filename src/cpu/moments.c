#include "cpu/cpu.h"

// Channels that are neighbours are shared out by cache lines.
static int64_t unit_of(const vg_node *node) { return node->split.inner == 1 ? 16 : 1; }

static void moments_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t unit = unit_of(node), units = vg_ceil_div(node->split.length, unit);
  vg_kernels_for(node->operand->dtype)
      ->moments(node, unit * vg_part_start(units, part, parts),
                vg_min(unit * vg_part_start(units, part + 1, parts), node->split.length));
}

void vg_cpu_moments(const vg_node *node) {
  const int parts = vg_parts_for(3 * (double)vg_count(vg_inputs(node)), VG_ELEMENTS_PER_PART);
  vg_parallel(moments_part, node,
              (int)vg_min(parts, vg_ceil_div(node->split.length, unit_of(node))));
}
