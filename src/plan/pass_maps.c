// Fuses chains of elementwise nodes: a map takes over the work of a map that only it reads. Maps of
// constants or of single numbers are so cheap that every reader takes them over.
#include <string.h>

#include "plan/passes.h"

// One more step on a single number is cheaper repeated for every element than run as a kernel.
#define MAX_REPEATED_STEPS 2

// Turns an input of `producer` so that it lines up with `view` of the producer's output.
static bool line_up(vg_tensor *input, const vg_node *producer, const vg_tensor *view) {
  if (vg_same_layout(view, producer->operand)) return true;
  vg_tensor turned = *view;
  turned.slot = input->slot;
  turned.dtype = input->dtype;
  if (vg_span(input) == 1) {
    turned.offset = input->offset;
    for (int axis = 0; axis < VG_MAX_RANK; axis++) turned.stride[axis] = 0;
  } else if (vg_is_dense(input)) {
    turned.offset += input->offset;
  } else {
    return false;
  }
  *input = turned;
  return true;
}

// In f64, which only the CPU has, a kernel costs less than a step for every element.
static bool is_cheap(const vg_node *map) {
  if (map->operand->dtype == VG_F64 && map->program.step_count > 0) return false;
  bool single = vg_input_count(map) == 0 || vg_count(map->operand) == 1;
  return single && map->program.step_count <= MAX_REPEATED_STEPS;
}

// Views a map in the shape of the `whole` that it reads reshaped, if all its operands allow that.
static bool take_shape_of(vg_tensor *operands, int count, int reader, const vg_tensor *whole) {
  if (vg_count(operands) != vg_count(whole) || !vg_is_dense(whole) ||
      operands[reader].offset != whole->offset || !vg_is_dense(&operands[reader]))
    return false;
  for (vg_tensor *x = operands; x < operands + count; x++) {
    const bool is_single = !vg_is_dense(x);
    if (is_single && vg_span(x) > 1) return false;
    *x = vg_reshaped(x, &whole->shape);
    for (int axis = 0; is_single && axis < VG_MAX_RANK; axis++) x->stride[axis] = 0;
  }
  return true;
}

static bool absorb_input(const vg_plan *plan, vg_slot_use *uses, vg_node *node, int input) {
  const vg_tensor *view = &vg_inputs(node)[input];
  const int slot = view->slot;
  const vg_node *producer = vg_sole_producer(plan, uses, slot, VG_MAP);
  if (!producer || !vg_computes_in(node, view->dtype) || !vg_computes_in(producer, view->dtype))
    return false;
  bool only_use = uses[slot].readers == 1 && plan->slots[slot].escapes == 0 &&
                  vg_count(view) <= vg_count(producer->operand);
  if (vg_count(view) == 0 || (!only_use && !is_cheap(producer))) return false;

  vg_tensor operands[1 + VG_MAX_INPUTS];
  vg_node reader = *node;
  reader.operand = memcpy(operands, node->operand, node->operand_count * sizeof *operands);
  vg_expression inner = vg_expression_of(producer), fused;
  bool is_lined_up = true;
  for (int i = 0; i < inner.input_count; i++)
    is_lined_up &= line_up(&inner.input[i], producer, view);
  if (!is_lined_up) {
    if (!take_shape_of(operands, node->operand_count, 1 + input, producer->operand)) return false;
    inner = vg_expression_of(producer);
  }
  const vg_expression outer = vg_expression_of(&reader);
  if (!vg_substitute(&fused, &outer, input, &inner)) return false;
  // A producer that stays for others leaves its inputs with one more reader.
  for (int i = 0; !only_use && i < inner.input_count; i++) uses[inner.input[i].slot].readers++;
  for (int i = 0; i < fused.input_count; i++) operands[1 + i] = fused.input[i];
  vg_set_operands(node, operands, 1 + fused.input_count);
  node->program = fused.program;
  return true;
}

void vg_fuse_maps(vg_plan *plan) {
  vg_slot_use *uses = vg_count_uses(plan);
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; node->primitive == VG_MAP && i < vg_input_count(node); i++) {
      if (absorb_input(plan, uses, node, i)) i = -1;
    }
  }
}
