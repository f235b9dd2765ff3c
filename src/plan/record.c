#include <stdlib.h>
#include <string.h>

#include "core/backend.h"
#include "plan/plan.h"

static vg_plan *recorded;

static void observe(vg_node *node) { vg_plan_add_node(recorded, node); }

void vg_plan_record_into(vg_plan *plan) {
  recorded = plan;
  vg_observer = plan ? observe : NULL;
}

vg_plan *vg_plan_new(void) {
  vg_plan *plan = vg_calloc(1, sizeof *plan);
  plan->slot_count = 1;
  return plan;
}

void vg_plan_free(vg_plan *plan) {
  if (plan->recording) vg_backends[VG_GPU]->discard(plan->recording);
  for (int i = 0; i < plan->node_count; i++) free(plan->nodes[i].operand);
  vg_plan_forget_preparations(plan);
  for (int i = 0; i < plan->preparation_count; i++) free(plan->preparations[i].operand);
  free(plan->preparations);
  free(plan->kept);
  for (int i = 1; i < plan->slot_count; i++) {
    if (plan->slots[i].role == VG_CONSTANT) vg_storage_release(plan->slots[i].bound.storage);
  }
  for (int i = 0; i < plan->arena_count; i++) vg_storage_release(plan->arenas[i].storage);
  while (plan->scalar_codes) {
    vg_scalar_code *code = plan->scalar_codes;
    plan->scalar_codes = code->next;
    free(code->instructions);
    free(code->loads);
    free(code->stores);
    free(code->lists);
    free(code->registers);
    free(code);
  }
  free(plan->moving);
  free(plan->nodes);
  free(plan->slots);
  free(plan->assignments);
  free(plan->arenas);
  free(plan);
}

static vg_slot *add_slot(vg_plan *plan, vg_tensor *x, vg_slot_role role, size_t bytes) {
  plan->slots = vg_grow(plan->slots, &plan->slot_capacity, plan->slot_count + 1, sizeof(vg_slot));
  x->slot = plan->slot_count++;
  plan->slots[x->slot] = (vg_slot){role, bytes, .stand_in = {.device = vg_device_of(x)}};
  return &plan->slots[x->slot];
}

void vg_plan_admit(vg_plan *plan, vg_tensor *x, vg_slot_role role) {
  vg_slot *slot = add_slot(plan, x, role, vg_span(x) * vg_dtype_size(x->dtype));
  slot->origin = x->offset;
  if (role != VG_CONSTANT) return;
  slot->bound = *x;
  vg_storage_retain(x->storage);
}

static vg_tensor within_slot(const vg_plan *plan, const vg_tensor *x) {
  vg_tensor view = *x;
  view.storage = NULL;
  view.offset -= plan->slots[x->slot].origin;
  return view;
}

void vg_plan_add_node(vg_plan *plan, vg_node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    vg_tensor *x = &node->operand[i];
    if (x->slot) continue;
    if (i >= node->output_count)
      vg_fail(VG_COMPILE_ERROR, "A tensor entered the recording unseen.");
    add_slot(plan, x, node->primitive == VG_FEED ? VG_FED : VG_COMPUTED,
             x->storage->requested_bytes);
  }
  plan->nodes = vg_grow(plan->nodes, &plan->node_capacity, plan->node_count + 1, sizeof(vg_node));
  vg_node copy = *node;
  copy.operand = vg_calloc(node->operand_count, sizeof(vg_tensor));
  for (int i = 0; i < node->operand_count; i++)
    copy.operand[i] = within_slot(plan, &node->operand[i]);
  plan->nodes[plan->node_count++] = copy;
  plan->has_launches |= node->primitive == VG_LAUNCH;
}

vg_tensor vg_plan_keep(vg_plan *plan, const vg_tensor *x) {
  plan->slots[x->slot].escapes++;
  return within_slot(plan, x);
}

vg_tensor vg_plan_assign(vg_plan *plan, const vg_tensor *before, const vg_tensor *after) {
  plan->assignments = vg_grow(plan->assignments, &plan->assignment_capacity,
                              plan->assignment_count + 1, sizeof(vg_assignment));
  plan->slots[before->slot].reassigned = true;
  vg_tensor kept = vg_plan_keep(plan, after);
  plan->assignments[plan->assignment_count++] = (vg_assignment){within_slot(plan, before), kept};
  return kept;
}
