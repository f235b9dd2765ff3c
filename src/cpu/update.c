#include <math.h>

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

static void copy(const vg_tensor *to, const vg_tensor *from) {
  vg_tensor operand[2] = {*to, *from};
  if (vg_count(to) > 0) vg_cpu_map(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

void vg_cpu_update(const vg_node *node) {
  const vg_tensor *guard = vg_update_settings(node) + 1;
  bool skipped =
      node->update.guarded && !isfinite(guard->dtype == VG_F64 ? *(double *)vg_host_data(guard)
                                                               : *(float *)vg_host_data(guard));
  // One round, since an interrupt would leave some parameters behind the others.
  int parts = vg_lane_count(vg_parts_for(2 * (double)total_elements(node), VG_ELEMENTS_PER_PART));
  if (!skipped) vg_parallel(update_part, node, parts);
  for (int i = 0; i < vg_update_count(node); i++) {
    vg_update_entry entry = vg_update_entry_at(node, i);
    for (int j = 0; skipped && j <= node->update.moments; j++) copy(&entry.next[j], &entry.now[j]);
    if (entry.copy) copy(entry.copy, entry.next);
  }
}
