// Lets all that factor the same matrix, as determinant() and solve() do, use the first's factors.
#include "plan/passes.h"

static bool can_replace(const vg_plan *plan, const vg_node *earlier, const vg_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    if (plan->slots[node->operand[i].slot].escapes > 0) return false;
  }
  return vg_same_layout(vg_inputs(earlier), vg_inputs(node));
}

void vg_share_factors(vg_plan *plan) {
  // By slot: the node that factors it, counted from 1, and the slot that takes its place.
  int *factored_by = vg_pass_scratch(plan->slot_count, sizeof *factored_by);
  int *replacement = vg_pass_scratch(plan->slot_count, sizeof *replacement);
  for (int n = 0; n < plan->node_count; n++) {
    const vg_node *node = &plan->nodes[n];
    for (vg_tensor *x = vg_inputs(node); x < node->operand + node->operand_count; x++) {
      if (replacement[x->slot]) x->slot = replacement[x->slot];
    }
    if (node->primitive != VG_LU) continue;
    int *earlier = &factored_by[vg_inputs(node)->slot];
    if (*earlier && can_replace(plan, &plan->nodes[*earlier - 1], node)) {
      for (int i = 0; i < node->output_count; i++)
        replacement[node->operand[i].slot] = plan->nodes[*earlier - 1].operand[i].slot;
    } else {
      *earlier = n + 1;
    }
  }
}
