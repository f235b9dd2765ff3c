#include "cpu/cpu.h"

static void pool_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  int64_t planes = vg_split_at(&node->operand->shape, 1).outer;
  vg_kernels_for(node->operand->dtype)
      ->pool(node, vg_part_start(planes, part, parts), vg_part_start(planes, part + 1, parts));
}

void vg_cpu_pool(const vg_node *node) {
  double work = 4 * (double)(vg_count(node->operand) + vg_count(vg_inputs(node)));
  vg_parallel(pool_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}
