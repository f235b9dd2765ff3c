// Lets a tensor's new value overwrite its old one, where nothing needs the old one afterwards.
#include "plan/passes.h"

// By slot: for an update's output, the slot of the input that it follows from.
static const int *find_predecessors(const vg_plan *plan) {
  int *predecessors = vg_pass_scratch(plan->slot_count, sizeof *predecessors);
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int p = 0; node->primitive == VG_UPDATE && p < vg_update_count(node); p++) {
      vg_update_entry entry = vg_update_entry_at(node, p);
      for (int i = 0; i <= node->update.moments; i++)
        predecessors[entry.next[i].slot] = entry.now[i].slot;
    }
  }
  return predecessors;
}

// Whether the map reads each element of the slot only to write the same element of its output.
static bool reads_in_step(const vg_node *map, int slot) {
  for (int i = map->output_count; i < map->operand_count; i++) {
    if (map->operand[i].slot == slot && !vg_same_layout(&map->operand[i], map->operand))
      return false;
  }
  return true;
}

static bool can_overwrite(const vg_plan *plan, const vg_slot_use *uses, const int *predecessors,
                          const vg_assignment *a) {
  const vg_slot *old = &plan->slots[a->before.slot], *fresh = &plan->slots[a->after.slot];
  if (fresh->role != VG_COMPUTED || fresh->escapes != 1 || old->escapes != 0) return false;
  if (uses[a->after.slot].writers != 1 || fresh->bytes != old->bytes) return false;
  if (fresh->stand_in.device != old->stand_in.device || !vg_is_dense(&a->before) ||
      !vg_same_layout(&a->before, &a->after))
    return false;
  int producer = uses[a->after.slot].producer, last_reader = uses[a->before.slot].last_reader;
  if (uses[a->before.slot].readers == 0 || last_reader < producer) return true;
  if (last_reader != producer) return false;
  if (plan->nodes[producer].primitive == VG_MAP)
    return reads_in_step(&plan->nodes[producer], a->before.slot);
  return predecessors[a->after.slot] == a->before.slot && uses[a->before.slot].last_reads == 1;
}

void vg_update_in_place(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  const int *predecessors = find_predecessors(plan);
  for (const vg_assignment *a = plan->assignments; a < plan->assignments + plan->assignment_count;
       a++) {
    if (!can_overwrite(plan, uses, predecessors, a)) continue;
    plan->slots[a->after.slot].overwrites = a->before.slot;
    plan->slots[a->before.slot].overwritten = true;
  }
}
