#include "cpu/cpu.h"
#include "cpu/grid.h"

static int64_t total_elements(const vg_node *node) {
  int64_t total = 0;
  for (int i = 0; i < vg_update_count(node); i++)
    total += vg_count(vg_update_entry_at(node, i).now);
  return total;
}

static void update_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const vg_kernels *kernels = vg_kernels_for(node->operand->dtype);
  for (int i = 0; i < vg_update_count(node); i++) {
    vg_axis_split split = vg_split_at(&vg_update_entry_at(node, i).now->shape, 0);
    vg_grid grid = vg_choose_grid(split.length, split.outer, kernels->tile_rows, parts);
    vg_region region = vg_region_of(&grid, part);
    int64_t first = region.column * split.length + region.row;
    if (region.rows == split.length) {
      kernels->update(node, i, first, region.rows * region.columns, 1, 0);
    } else {
      kernels->update(node, i, first, region.rows, region.columns, split.length);
    }
  }
}

void vg_cpu_update(const vg_node *node) {
  vg_parallel(update_part, node,
              vg_parts_for(2 * (double)total_elements(node), VG_ELEMENTS_PER_PART));
}
