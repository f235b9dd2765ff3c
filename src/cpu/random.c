#include "cpu/cpu.h"

#define DRAWN_TOGETHER 1024

static void random_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const vg_tensor *out = node->operand;
  const int64_t total = vg_count(out), groups = vg_ceil_div(total, DRAWN_TOGETHER);
  for (int64_t group = vg_part_start(groups, part, parts);
       group < vg_part_start(groups, part + 1, parts); group++) {
    const int64_t first = group * DRAWN_TOGETHER, count = vg_min(DRAWN_TOGETHER, total - first);
    float narrow[DRAWN_TOGETHER];
    const bool is_wide = out->dtype == VG_F64;
    vg_kernels_for(VG_F32)->draw_uniform(is_wide ? narrow : (float *)vg_host_data(out) + first,
                                         first, count, vg_host_data(&node->operand[1]));
    for (int64_t i = 0; is_wide && i < count; i++)
      ((double *)vg_host_data(out))[first + i] = narrow[i];
  }
}

void vg_cpu_random(const vg_node *node) {
  vg_parallel(random_part, node,
              vg_parts_for(4 * (double)vg_count(node->operand), VG_ELEMENTS_PER_PART));
}
