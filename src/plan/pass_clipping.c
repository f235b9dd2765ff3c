// Where every gradient of an update was just multiplied by one factor, as clipping does, the update
// applies the factor itself.
#include "plan/passes.h"

// The map that makes this gradient as (dense tensor) * (one number), or NULL.
static const vg_node *scaling_of(const vg_plan *plan, const vg_slot_use *uses,
                                 const vg_tensor *gradient) {
  const vg_node *map = vg_sole_producer(plan, uses, gradient->slot, VG_MAP);
  if (!map || map->operand_count != 3 || map->program.step_count != 1) return NULL;
  const vg_step *step = map->program.step;
  const vg_tensor *in = vg_inputs(map);
  bool multiplies = step->op == VG_OP_multiply && step->argument[0] == 0 && step->argument[1] == 1;
  bool plain =
      in[0].dtype == gradient->dtype && in[1].dtype == gradient->dtype && vg_span(&in[1]) <= 1;
  return multiplies && plain && vg_is_dense(in) && vg_same_layout(map->operand, gradient) ? map
                                                                                          : NULL;
}

static void fold(const vg_plan *plan, const vg_slot_use *uses, vg_node *update) {
  vg_tensor factor = {0};
  for (int i = 0; i < vg_update_count(update); i++) {
    const vg_node *map = scaling_of(plan, uses, vg_update_entry_at(update, i).gradient);
    if (!map) return;
    if (i == 0) factor = map->operand[2];
    if (map->operand[2].slot != factor.slot || map->operand[2].offset != factor.offset) return;
  }
  vg_tensor *operands = vg_pass_scratch(update->operand_count + 1, sizeof *operands);
  for (int i = 0; i < update->operand_count; i++) operands[i] = update->operand[i];
  vg_shape one = vg_matrix_shape(1, 1);
  operands[update->operand_count] = vg_reshaped(&factor, &one);
  vg_set_operands(update, operands, update->operand_count + 1);
  update->update.scaled = true;
  for (int i = 0; i < vg_update_count(update); i++) {
    vg_tensor *gradient = vg_update_entry_at(update, i).gradient;
    *gradient = scaling_of(plan, uses, gradient)->operand[1];
  }
}

void vg_fold_clipping(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  for (int n = 0; n < plan->node_count; n++) {
    if (plan->nodes[n].primitive == VG_UPDATE) fold(plan, uses, &plan->nodes[n]);
  }
}
