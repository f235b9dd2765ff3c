// The gradient of a linear predictor is t(a) %*% f(a %*% x). Where `a` is a large f64 matrix, one
// node takes both products a strip at a time, and so reads it from memory once.
#include "plan/passes.h"

// A smaller matrix stays in the cache anyway.
#define LEAST_ELEMENTS 262144

static bool is_tall_product(const vg_node *node) {
  const vg_tensor *out = node->operand, *a = &node->operand[1];
  return out->dtype == VG_F64 && out->shape.dim[0] == vg_count(out) && a->stride[0] == 1 &&
         a->shape.dim[1] <= VG_GEMV_STRIP && vg_count(a) >= LEAST_ELEMENTS;
}

static bool goes_back(const vg_node *second, const vg_node *first) {
  const vg_tensor a = vg_swapped(&second->operand[1], 0, 1);
  return vg_program_copies(&second->program) && a.slot == first->operand[1].slot &&
         vg_same_layout(&a, &first->operand[1]) &&
         vg_same_layout(&second->operand[2], first->operand);
}

void vg_pair_products(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  for (vg_node *second = plan->nodes; second < plan->nodes + plan->node_count; second++) {
    if (second->primitive != VG_GEMM) continue;
    vg_node *first = vg_sole_producer(plan, uses, second->operand[2].slot, VG_GEMM);
    if (!first || !first->operand || !is_tall_product(first) || !goes_back(second, first)) continue;
    vg_tensor operands[4 + VG_MAX_GEMM_EXTRAS] = {second->operand[0]};
    for (int i = 0; i < first->operand_count; i++) operands[1 + i] = first->operand[i];
    vg_set_operands(first, operands, 1 + first->operand_count);
    first->primitive = VG_GEMV_PAIR;
    first->output_count = 2;
    vg_erase_node(second);
  }
  vg_close_ranks(plan);
}
