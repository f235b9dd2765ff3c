// In a plan that serves a model, the work that depends on the weights alone is done once: maps of
// them, and the transforms that a kernel keeps. The plan holds the weights' storage, so nothing can
// change it in place, and it does that work again if a weight has come to lie elsewhere.
#include "plan/passes.h"

// A larger result than this is kept only if the map reads about as much.
#define SMALL_BYTES 65536

static bool is_frozen(const vg_slot *slot) {
  return slot->role == VG_CONSTANT || (slot->role == VG_CAPTURED && !slot->reassigned);
}

static bool can_prepare(const vg_plan *plan, const vg_slot_use *uses, const vg_node *node) {
  if (node->primitive != VG_MAP || node->partial || !vg_is_kernel(node)) return false;
  size_t read = 0;
  for (int i = 1; i < node->operand_count; i++) {
    if (!is_frozen(&plan->slots[node->operand[i].slot])) return false;
    read += vg_span(&node->operand[i]) * vg_dtype_size(node->operand[i].dtype);
  }
  const vg_slot *result = &plan->slots[node->operand->slot];
  return uses[node->operand->slot].writers == 1 && result->escapes == 0 &&
         result->bytes <= SMALL_BYTES + 2 * read;
}

static void depend_on(vg_plan *plan, const vg_tensor *x) {
  vg_slot *slot = &plan->slots[x->slot];
  slot->is_used = true;
  slot->is_prepared_from = slot->role == VG_CAPTURED;
}

void vg_prepare_frozen(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  plan->preparations = vg_calloc(plan->node_count + 1, sizeof(vg_node));
  plan->kept = vg_calloc(plan->node_count + 1, sizeof(vg_storage *));
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    if (node->primitive == VG_CONVOLVE && is_frozen(&plan->slots[node->operand[2].slot])) {
      node->kept = &plan->kept[plan->kept_count++];
      depend_on(plan, &node->operand[2]);
    }
    if (!can_prepare(plan, uses, node)) continue;
    vg_slot *result = &plan->slots[node->operand->slot];
    result->bound = (vg_tensor){.storage = vg_storage_new(result->stand_in.device, result->bytes)};
    vg_storage_retain(result->bound.storage);
    result->role = VG_CONSTANT;
    for (int i = 0; i < node->operand_count; i++) depend_on(plan, &node->operand[i]);
    plan->preparations[plan->preparation_count++] = *node;
    node->operand = NULL;
  }
  vg_close_ranks(plan);
}

void vg_plan_forget_preparations(vg_plan *plan) {
  for (int i = 0; i < plan->kept_count; i++) {
    vg_storage_release(plan->kept[i]);
    plan->kept[i] = NULL;
  }
  for (int i = 1; i < plan->slot_count; i++) {
    vg_storage_release(plan->slots[i].prepared_from.storage);
    plan->slots[i].prepared_from.storage = NULL;
  }
  plan->is_prepared = false;
}

static bool has_moved(const vg_slot *slot) {
  return slot->is_prepared_from && (slot->bound.storage != slot->prepared_from.storage ||
                                    slot->bound.offset != slot->prepared_from.offset);
}

void vg_plan_prepare(vg_plan *plan) {
  for (int i = 0; plan->is_prepared && i < plan->moving_count; i++) {
    if (has_moved(&plan->slots[plan->moving[i]])) plan->is_prepared = false;
  }
  if (plan->is_prepared) return;
  vg_plan_forget_preparations(plan);
  for (const vg_node *node = plan->preparations;
       node < plan->preparations + plan->preparation_count; node++) {
    vg_execute(node);
    plan->slots[node->operand->slot].bound.storage->ids = node->operand->storage->ids;
  }
  for (vg_slot *slot = plan->slots + 1; slot < plan->slots + plan->slot_count; slot++) {
    if (!slot->is_prepared_from) continue;
    slot->prepared_from = slot->bound;
    vg_storage_retain(slot->bound.storage);
  }
  plan->is_prepared = true;
}
