#include "cpu/cpu.h"

static int64_t total_elements(const vg_node *node) {
  int64_t total = 0;
  for (int i = 0; i < vg_update_count(node); i++)
    total += vg_count(vg_update_entry_at(node, i).now);
  return total;
}

// Each thread takes the same share of every parameter, as it does of the products that use it.
static void update_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const vg_kernels *kernels = vg_kernels_for(node->operand->dtype);
  for (int i = 0; i < vg_update_count(node); i++) {
    int64_t count = vg_count(vg_update_entry_at(node, i).now), lines = vg_ceil_div(count, 256);
    int64_t begin = 256 * vg_part_start(lines, part, parts);
    int64_t end = vg_min(count, 256 * vg_part_start(lines, part + 1, parts));
    if (begin < end) kernels->update(node, i, begin, end);
  }
}

void vg_cpu_update(const vg_node *node) {
  vg_parallel(update_part, node,
              vg_parts_for(2 * (double)total_elements(node), VG_ELEMENTS_PER_PART));
}
