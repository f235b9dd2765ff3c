// Runs the passes, and reports on the outcome.
#include "plan/passes.h"

enum {
  DEAD_NODES = 1,
  CLIPPING = 2,
  MAPS = 4,
  PRODUCTS = 8,
  IN_PLACE = 16,
  SCHEDULE = 32,
  REUSE = 64,
  FACTORS = 128
};

static bool is_on_gpu_alone(const vg_plan *plan) {
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; i < node->operand_count; i++) {
      if (plan->slots[node->operand[i].slot].stand_in.device != VG_GPU) return false;
    }
  }
  return vg_plan_kernel_count(plan) > 0;
}

void vg_plan_optimize(vg_plan *plan, unsigned skipped) {
  static const struct {
    unsigned bit;
    void (*run)(vg_plan *);
  } rewrites[] = {{FACTORS, vg_share_factors},
                  {CLIPPING, vg_fold_clipping},
                  {MAPS, vg_fuse_maps},
                  {PRODUCTS, vg_fuse_products}};
  plan->recorded_kernels = vg_plan_kernel_count(plan);
  if (!(skipped & DEAD_NODES)) vg_drop_dead_nodes(plan);
  for (size_t i = 0; i < sizeof rewrites / sizeof *rewrites; i++) {
    if (skipped & rewrites[i].bit) continue;
    rewrites[i].run(plan);
    if (!(skipped & DEAD_NODES)) vg_drop_dead_nodes(plan);
  }
  if (!(skipped & IN_PLACE)) vg_update_in_place(plan);
  plan->on_gpu_alone = is_on_gpu_alone(plan);
  for (int n = 0; n < plan->node_count; n++) plan->nodes[n].stage = n;
  if (!(skipped & SCHEDULE)) vg_schedule(plan);
  vg_lay_out_arena(plan, !(skipped & REUSE));
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; i < node->operand_count; i++)
      node->operand[i].storage = &plan->slots[node->operand[i].slot].stand_in;
  }
}

int vg_plan_kernel_count(const vg_plan *plan) {
  int count = 0;
  for (int n = 0; n < plan->node_count; n++) count += vg_is_kernel(&plan->nodes[n]);
  return count;
}

int vg_plan_stage_count(const vg_plan *plan) {
  int count = 0, last = -1;
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    if (!vg_is_kernel(node) || node->stage == last) continue;
    last = node->stage;
    count++;
  }
  return count;
}

double vg_plan_bytes(const vg_plan *plan) {
  double bytes = 0;
  for (int i = 0; i < plan->arena_count; i++) bytes += (double)plan->arenas[i].bytes;
  return bytes;
}
