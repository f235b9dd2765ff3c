// Who writes and reads each slot, and small edits of nodes.
#include <stdlib.h>
#include <string.h>

#include "plan/passes.h"

void *vg_pass_scratch(size_t count, size_t size) {
  return memset(vg_storage_new(VG_CPU, count * size)->host, 0, count * size);
}

vg_slot_use *vg_count_uses(const vg_plan *plan) {
  vg_slot_use *uses = vg_pass_scratch(plan->slot_count, sizeof *uses);
  for (int n = 0; n < plan->node_count; n++) {
    const vg_node *node = &plan->nodes[n];
    for (int i = 0; i < node->operand_count; i++) {
      vg_slot_use *use = &uses[node->operand[i].slot];
      if (i < node->output_count) {
        use->writers++;
        use->producer = n;
      } else if (use->readers == 0 || use->last_reader != n) {
        use->readers++;
        use->last_reader = n;
        use->last_reads = 1;
      } else {
        use->last_reads++;
      }
    }
  }
  return uses;
}

vg_node *vg_sole_producer(const vg_plan *plan, const vg_slot_use *uses, int slot,
                          vg_primitive primitive) {
  if (uses[slot].writers != 1) return NULL;
  vg_node *node = &plan->nodes[uses[slot].producer];
  return node->primitive == primitive && !node->partial ? node : NULL;
}

bool vg_is_by_channel(const vg_tensor *view, vg_axis_split split) {
  int64_t before = 1, channels = 1;
  for (int axis = 0; axis < VG_MAX_RANK; before *= view->shape.dim[axis++]) {
    if (view->shape.dim[axis] == 1 || view->stride[axis] == 0) continue;
    if (before != split.inner * channels || view->stride[axis] != channels) return false;
    channels *= view->shape.dim[axis];
  }
  return channels == split.length;
}

void vg_set_operands(vg_node *node, const vg_tensor *operands, int count) {
  vg_tensor *copy = vg_calloc(count, sizeof *copy);
  memcpy(copy, operands, count * sizeof *copy);
  free(node->operand);
  node->operand = copy;
  node->operand_count = count;
}

void vg_erase_node(vg_node *node) {
  free(node->operand);
  node->operand = NULL;
}

void vg_close_ranks(vg_plan *plan) {
  int kept = 0;
  for (int n = 0; n < plan->node_count; n++) {
    if (plan->nodes[n].operand) plan->nodes[kept++] = plan->nodes[n];
  }
  plan->node_count = kept;
}
