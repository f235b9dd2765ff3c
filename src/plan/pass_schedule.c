// Moves each node to the earliest stage that its inputs allow. Nodes of one stage are independent,
// so the GPU runs them with no barrier between.
#include <string.h>

#include "plan/passes.h"

typedef struct {
  int ready;  // the first stage that may read the slot
  int filled; // the first stage that may write a part of it
  int unread; // the first stage that may overwrite it
} slot_times;

// A failed check must stop what came after it, so effects keep their order among the checks.
static bool has_effect(const vg_plan *plan, const vg_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    if (plan->slots[node->operand[i].slot].overwrites) return true;
  }
  return vg_is_host_step(node) || node->primitive == VG_CHECK_IDS;
}

static int earliest_stage(const vg_plan *plan, const slot_times *times, const vg_node *node) {
  int64_t stage = 0;
  for (int i = 0; i < node->operand_count; i++) {
    int slot = node->operand[i].slot, old = plan->slots[slot].overwrites;
    if (i >= node->output_count) {
      stage = vg_max(stage, times[slot].ready);
    } else {
      stage = vg_max(stage, old ? times[old].unread : times[slot].filled);
    }
  }
  return (int)stage;
}

static void note_times(slot_times *times, const vg_node *node) {
  int done = node->stage + !vg_is_host_step(node);
  for (int i = 0; i < node->operand_count; i++) {
    slot_times *t = &times[node->operand[i].slot];
    if (i >= node->output_count) {
      t->unread = (int)vg_max(t->unread, done);
    } else {
      t->ready = (int)vg_max(t->ready, done);
      if (!node->partial) t->filled = done;
    }
  }
}

static void sort_by_stage(vg_plan *plan) {
  int *starts = vg_pass_scratch(plan->node_count + 1, sizeof *starts);
  vg_node *sorted = vg_pass_scratch(plan->node_count, sizeof *sorted);
  for (int n = 0; n < plan->node_count; n++) starts[plan->nodes[n].stage + 1]++;
  for (int stage = 0; stage < plan->node_count; stage++) starts[stage + 1] += starts[stage];
  for (int n = 0; n < plan->node_count; n++)
    sorted[starts[plan->nodes[n].stage]++] = plan->nodes[n];
  memcpy(plan->nodes, sorted, plan->node_count * sizeof *sorted);
}

void vg_schedule(vg_plan *plan) {
  // The CPU gains nothing, and keeps its caches warmer in the order that was recorded.
  if (!plan->on_gpu_alone) return;
  slot_times *times = vg_pass_scratch(plan->slot_count, sizeof *times);
  int fence = 0;
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    node->stage = earliest_stage(plan, times, node);
    if (has_effect(plan, node)) node->stage = (int)vg_max(node->stage, fence);
    if (vg_is_host_step(node) || node->primitive == VG_CHECK_IDS) fence = node->stage;
    note_times(times, node);
  }
  sort_by_stage(plan);
}
