// Lets a tensor's new value overwrite its old one, where nothing needs the old one afterwards.
#include "plan/passes.h"

// Whether the node reads each element of `before` only to write the same element of `after`.
static bool reads_in_step(const vg_node *node, const vg_assignment *a) {
  if (node->primitive != VG_MAP && node->primitive != VG_UPDATE) return false;
  int reads = 0;
  for (int i = node->output_count; i < node->operand_count; i++) {
    if (node->operand[i].slot != a->before.slot) continue;
    if (node->primitive == VG_MAP && !vg_same_layout(&node->operand[i], node->operand))
      return false;
    reads++;
  }
  if (node->primitive == VG_MAP) return true;
  for (int p = 0; p < vg_update_count(node); p++) {
    vg_update_entry entry = vg_update_entry_at(node, p);
    for (int i = 0; i <= node->update.moments; i++) {
      if (entry.next[i].slot == a->after.slot)
        return reads == 1 && entry.now[i].slot == a->before.slot;
    }
  }
  return false;
}

static bool can_overwrite(const vg_plan *plan, const vg_slot_use *uses, const vg_assignment *a) {
  const vg_slot *old = &plan->slots[a->before.slot], *fresh = &plan->slots[a->after.slot];
  if (fresh->role != VG_COMPUTED || fresh->escapes != 1 || old->escapes != 0) return false;
  if (uses[a->after.slot].writers != 1 || fresh->bytes != old->bytes) return false;
  if (fresh->stand_in.device != old->stand_in.device || !vg_is_dense(&a->before) ||
      !vg_same_layout(&a->before, &a->after))
    return false;
  int producer = uses[a->after.slot].producer, last_reader = uses[a->before.slot].last_reader;
  if (uses[a->before.slot].readers == 0 || last_reader < producer) return true;
  return last_reader == producer && reads_in_step(&plan->nodes[producer], a);
}

void vg_update_in_place(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  for (const vg_assignment *a = plan->assignments; a < plan->assignments + plan->assignment_count;
       a++) {
    if (!can_overwrite(plan, uses, a)) continue;
    plan->slots[a->after.slot].overwrites = a->before.slot;
    plan->slots[a->before.slot].overwritten = true;
  }
}
