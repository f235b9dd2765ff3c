// Where an activation follows a batch norm, its gradient is a map that two kernels read: the norm's
// sums, and the map that gives the norm's own gradient. On a GPU both take that map over, and find
// the activation again from the norm's input. That spares three of eight passes over memory.
#include "plan/passes.h"

// The inputs of VG_MOMENT_GRADIENTS.
enum { X, G, MEANS, SCALES, FIRST_EXTRA, MOST_INPUTS = FIRST_EXTRA + VG_MAX_GEMM_EXTRAS };

// The map that alone writes this view as it is seen, or NULL.
static const vg_node *map_behind(const vg_plan *plan, const vg_slot_use *uses,
                                 const vg_tensor *view) {
  const vg_node *map = vg_sole_producer(plan, uses, view->slot, VG_MAP);
  return map && vg_same_layout(map->operand, view) && vg_computes_in(map, view->dtype) ? map : NULL;
}

// The gradient's map, with any input that was computed from `x` computed again.
static bool in_terms_of(vg_expression *result, const vg_plan *plan, const vg_slot_use *uses,
                        const vg_node *gradient, const vg_tensor *x) {
  const vg_expression outer = vg_expression_of(gradient);
  for (int i = 0; i < outer.input_count; i++) {
    const vg_node *forward = map_behind(plan, uses, &outer.input[i]);
    if (!forward) continue;
    const vg_expression inner = vg_expression_of(forward);
    if (vg_input_position(&inner, x) >= 0) return vg_substitute(result, &outer, i, &inner);
  }
  *result = outer;
  return true;
}

// Gives each input of `e` its place among the sums' `inputs`. Returns their number, or 0.
static int place_inputs(int *places, vg_tensor *inputs, const vg_expression *e,
                        vg_axis_split split) {
  const int of_x = vg_input_position(e, &inputs[X]);
  int count = FIRST_EXTRA, gradients = 0;
  for (int i = 0; i < e->input_count; i++) {
    const vg_tensor *view = &e->input[i];
    if (i == of_x) {
      places[i] = X;
    } else if (!vg_is_by_channel(view, split)) {
      if (gradients++ > 0 || !vg_is_dense(view) || view->dtype != inputs[X].dtype) return 0;
      inputs[places[i] = G] = *view;
    } else if (view->slot == inputs[MEANS].slot && view->offset == inputs[MEANS].offset) {
      places[i] = MEANS;
    } else if (view->slot == inputs[SCALES].slot && view->offset == inputs[SCALES].offset) {
      places[i] = SCALES;
    } else {
      if (count == MOST_INPUTS) return 0;
      inputs[places[i] = count++] = *view;
    }
  }
  return gradients == 1 ? count : 0;
}

static vg_program with_inputs_at(vg_program program, const int *places) {
  for (vg_step *step = program.step; step < program.step + program.step_count; step++) {
    for (int i = 0; i < 3; i++) {
      if (step->argument[i] < VG_FIRST_CONSTANT) step->argument[i] = places[step->argument[i]];
    }
  }
  return program;
}

static void fuse(const vg_plan *plan, const vg_slot_use *uses, vg_node *sums) {
  const vg_tensor g = vg_inputs(sums)[G];
  const vg_node *gradient = map_behind(plan, uses, &g);
  vg_node *map = &plan->nodes[uses[g.slot].last_reader];
  if (!gradient || uses[g.slot].readers != 2 || plan->slots[g.slot].escapes > 0 ||
      map->primitive != VG_MAP || uses[g.slot].last_reads != 1 || !vg_computes_in(map, g.dtype))
    return;
  const vg_expression outer = vg_expression_of(map), copy = {.input_count = 1};
  const int read_as = vg_input_position(&outer, &g);
  vg_expression inner, for_map, for_sums;
  if (read_as < 0 || !in_terms_of(&inner, plan, uses, gradient, vg_inputs(sums) + X) ||
      !vg_substitute(&for_map, &outer, read_as, &inner) ||
      !vg_substitute(&for_sums, &copy, 0, &inner) || for_sums.program.result < VG_FIRST_STEP ||
      for_sums.program.constant_count > VG_MAX_GEMM_CONSTANTS)
    return;
  vg_tensor operands[1 + VG_MAX_INPUTS];
  int places[VG_MAX_INPUTS];
  for (int i = 0; i < sums->operand_count; i++) operands[i] = sums->operand[i];
  const int count = place_inputs(places, operands + sums->output_count, &for_sums, sums->split);
  if (count == 0) return;
  vg_set_operands(sums, operands, sums->output_count + count);
  sums->program = with_inputs_at(for_sums.program, places);
  operands[0] = map->operand[0];
  for (int i = 0; i < for_map.input_count; i++) operands[1 + i] = for_map.input[i];
  vg_set_operands(map, operands, 1 + for_map.input_count);
  map->program = for_map.program;
}

void vg_fuse_norm_gradients(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    // Without planes, the activation's gradient goes into a product.
    if (node->primitive == VG_MOMENT_GRADIENTS && node->split.inner > 1 &&
        plan->slots[node->operand->slot].stand_in.device == VG_GPU)
      fuse(plan, uses, node);
  }
}
