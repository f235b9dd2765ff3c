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
  FACTORS = 128,
  SCALARS = 256,
  CONSTANTS = 512,
  PAIRS = 1024,
  NORMS = 2048
};

static bool is_on_gpu_alone(const vg_plan *plan) {
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; i < node->operand_count; i++) {
      if (plan->slots[node->operand[i].slot].stand_in.device != VG_GPU) return false;
    }
  }
  return vg_plan_kernel_count(plan) > 0;
}

static bool may_fail(const vg_node *node) {
  switch (node->primitive) {
  case VG_MAP:
  case VG_GEMM:
  case VG_GEMV_PAIR:
  case VG_REDUCE:
  case VG_SOFTMAX:
  case VG_CROSS_ENTROPY:
  case VG_GATHER:
  case VG_SCATTER_ADD:
  case VG_SCALARS:
  case VG_GUARD: return false;
  default: return true;
  }
}

// On the CPU, constants and the arena's slots stay where the first run finds them.
static bool may_move(const vg_slot *slot) {
  if (slot->escapes > 0) return true;
  return slot->is_used &&
         (slot->stand_in.device != VG_CPU || (!slot->in_arena && slot->role != VG_CONSTANT));
}

static void list_moving_slots(vg_plan *plan) {
  plan->moving = vg_calloc(plan->slot_count, sizeof *plan->moving);
  for (int i = 1; i < plan->slot_count; i++) {
    if (may_move(&plan->slots[i])) plan->moving[plan->moving_count++] = i;
  }
}

static void point_at_stand_ins(vg_plan *plan, vg_node *nodes, int count) {
  for (int n = 0; n < count; n++) {
    for (vg_tensor *x = nodes[n].operand; x < nodes[n].operand + nodes[n].operand_count; x++)
      x->storage = &plan->slots[x->slot].stand_in;
  }
}

void vg_plan_optimize(vg_plan *plan, unsigned skipped, bool is_frozen) {
  static const struct {
    unsigned bit;
    void (*run)(vg_plan *);
  } rewrites[] = {{FACTORS, vg_share_factors},
                  {CLIPPING, vg_fold_clipping},
                  {MAPS, vg_fuse_maps},
                  {NORMS, vg_fuse_norm_gradients},
                  {PRODUCTS, vg_fuse_products}};
  plan->recorded_kernels = vg_plan_kernel_count(plan);
  if (!(skipped & DEAD_NODES)) vg_drop_dead_nodes(plan);
  for (size_t i = 0; i < sizeof rewrites / sizeof *rewrites; i++) {
    if (skipped & rewrites[i].bit) continue;
    rewrites[i].run(plan);
    if (!(skipped & DEAD_NODES)) vg_drop_dead_nodes(plan);
  }
  if (!(skipped & CONSTANTS)) vg_share_constants(plan);
  if (!(skipped & PAIRS)) vg_pair_products(plan);
  if (!(skipped & SCALARS)) vg_join_scalars(plan);
  if (is_frozen) vg_prepare_frozen(plan);
  if (!(skipped & IN_PLACE)) vg_update_in_place(plan);
  plan->on_gpu_alone = is_on_gpu_alone(plan);
  for (int n = 0; n < plan->node_count; n++) plan->nodes[n].stage = n;
  if (!(skipped & SCHEDULE)) vg_schedule(plan);
  vg_lay_out_arena(plan, !(skipped & REUSE));
  point_at_stand_ins(plan, plan->nodes, plan->node_count);
  point_at_stand_ins(plan, plan->preparations, plan->preparation_count);
  for (int n = 0; n < plan->node_count; n++) plan->may_fail |= may_fail(&plan->nodes[n]);
  list_moving_slots(plan);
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
