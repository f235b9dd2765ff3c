// Drops the nodes that no result, assignment or check depends on.
#include "plan/passes.h"

void vg_drop_dead_nodes(vg_plan *plan) {
  bool *needed = vg_pass_scratch(plan->slot_count, sizeof *needed);
  for (int i = 1; i < plan->slot_count; i++) needed[i] = plan->slots[i].escapes > 0;
  for (int n = plan->node_count - 1; n >= 0; n--) {
    vg_node *node = &plan->nodes[n];
    // Nodes without outputs are there for their effect, and a feed of integers checks them.
    bool live =
        node->output_count == 0 || (node->primitive == VG_FEED && node->operand->dtype == VG_I32);
    for (int i = 0; i < node->output_count; i++) live = live || needed[node->operand[i].slot];
    for (int i = node->output_count; live && i < node->operand_count; i++)
      needed[node->operand[i].slot] = true;
    if (!live) vg_erase_node(node);
  }
  vg_close_ranks(plan);
}
