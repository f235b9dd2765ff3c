// Turns each run of tiny f64 nodes on the CPU into one node of register code. Every sum keeps the
// order that its kernel takes.
#include <stdlib.h>

#include "plan/scalar_builder.h"

// Starting a kernel takes about as long as this many instructions.
#define MOST_INSTRUCTIONS VG_MAX_SCALAR_TERMS
// What an op counts for if it is more than one of the processor's own.
#define FUNCTION_COST 8

static int64_t cost_of(const vg_program *program) {
  int64_t cost = 1;
  for (int i = 0; i < program->step_count; i++)
    cost += vg_is_arithmetic(program->step[i].op) ? 1 : FUNCTION_COST;
  return cost;
}

static bool has_ids(const vg_node *node) {
  return node->primitive == VG_GATHER || node->primitive == VG_SCATTER_ADD;
}

static bool is_tiny(const vg_plan *plan, const vg_node *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const vg_slot *slot = &plan->slots[node->operand[i].slot];
    const bool fits =
        has_ids(node) && i == 2 ? slot->role == VG_CONSTANT : node->operand[i].dtype == VG_F64;
    if (!fits || slot->stand_in.device != VG_CPU || vg_count(&node->operand[i]) == 0) return false;
  }
  if (node->operand_count == 0 || vg_count(node->operand) > MOST_INSTRUCTIONS) return false;
  const int64_t count = vg_count(node->operand);
  switch (node->primitive) {
  case VG_MAP: return count == 1 || count * cost_of(&node->program) <= MOST_INSTRUCTIONS;
  case VG_GEMM:
    return vg_split_at(&node->operand->shape, 1).outer == 1 &&
           count * (node->operand[1].shape.dim[1] + cost_of(&node->program)) <= MOST_INSTRUCTIONS;
  case VG_REDUCE:
    return node->reduce.kind <= VG_MINIMUM && vg_count(&node->operand[1]) <= MOST_INSTRUCTIONS;
  case VG_SCATTER_ADD: return vg_count(&node->operand[1]) <= MOST_INSTRUCTIONS;
  case VG_GATHER:
  case VG_GUARD: return true;
  default: return false;
  }
}

// `places` has the registers of the program's inputs.
static int add_program(vg_scalar_builder *b, const vg_program *program, int *places) {
  for (int i = 0; i < program->constant_count; i++)
    places[VG_FIRST_CONSTANT + i] = vg_scalar_constant(b, program->constant[i]);
  for (int i = 0; i < program->step_count; i++) {
    const uint8_t *from = program->step[i].argument;
    places[VG_FIRST_STEP + i] =
        vg_scalar_step(b, program->step[i].op, places[from[0]], places[from[1]], places[from[2]]);
  }
  return places[program->result];
}

static int map_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  int places[VG_REGISTERS] = {0};
  for (int i = 0; i < vg_input_count(node); i++)
    places[i] = vg_scalar_read(b, &vg_inputs(node)[i], number);
  return add_program(b, &node->program, places);
}

static int product_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  const vg_tensor *in = vg_inputs(node);
  const int64_t rows = in->shape.dim[0], depth = in->shape.dim[1];
  int places[VG_REGISTERS] = {vg_scalar_constant(b, 0)};
  for (int64_t k = 0; k < depth; k++) {
    const int left = vg_scalar_read(b, &in[0], number % rows + k * rows);
    const int right = vg_scalar_read(b, &in[1], k + number / rows * depth);
    places[0] = vg_scalar_step(b, VG_SCALAR_FMA, left, right, places[0]);
  }
  for (int i = 2; i < vg_input_count(node); i++) places[i - 1] = vg_scalar_read(b, &in[i], number);
  return add_program(b, &node->program, places);
}

// The element at `position` along an axis of this length, in line with element `number` of a
// tensor whose axis has `own_length`.
static int64_t in_line(const vg_node *node, int64_t number, int64_t own_length, int64_t position,
                       int64_t length) {
  const int64_t inner = node->split.inner;
  return (number / inner / own_length * length + position) * inner + number % inner;
}

static int reduced_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  const vg_reduction kind = node->reduce.kind;
  const int length = (int)node->split.length;
  int terms[VG_MAX_SCALAR_TERMS] = {0}, total;
  for (int i = 0; i < length; i++)
    terms[i] = vg_scalar_read(b, vg_inputs(node), in_line(node, number, 1, i, length));
  // How a contiguous run is paired depends on the width of the vectors.
  if (node->split.inner == 1 && (length > 2 || kind != VG_SUM)) {
    total = vg_scalar_reduce(b, kind, terms, length);
  } else {
    const int op = kind == VG_SUM ? VG_OP_add : kind == VG_MAXIMUM ? VG_OP_maximum : VG_OP_minimum;
    total = kind == VG_SUM ? vg_scalar_constant(b, 0) : terms[0];
    for (int i = kind != VG_SUM; i < length; i++)
      total = vg_scalar_step(b, op, total, terms[i], total);
  }
  return vg_scalar_step(b, VG_OP_divide, total, vg_scalar_constant(b, node->reduce.divisor), total);
}

static int64_t position_of_id(const vg_scalar_builder *b, const vg_node *node, int64_t i) {
  const vg_tensor *ids = &node->operand[2];
  const int32_t *values = vg_host_data(&b->plan->slots[ids->slot].bound);
  return values[ids->offset + i] - node->ids.base;
}

static int gathered_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  const int64_t id_count = vg_count(&node->operand[2]), length = node->split.length;
  const int64_t position = position_of_id(b, node, number / node->split.inner % id_count);
  if (position < 0 || position >= length) return vg_scalar_constant(b, 0);
  return vg_scalar_read(b, vg_inputs(node), in_line(node, number, id_count, position, length));
}

static int scattered_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  const int64_t id_count = vg_count(&node->operand[2]), length = node->split.length;
  int total = vg_scalar_constant(b, 0);
  for (int64_t i = 0; i < id_count; i++) {
    if (position_of_id(b, node, i) != number / node->split.inner % length) continue;
    const int term = vg_scalar_read(b, vg_inputs(node), in_line(node, number, length, i, id_count));
    total = vg_scalar_step(b, VG_OP_add, total, term, total);
  }
  return total;
}

static int output_element(vg_scalar_builder *b, const vg_node *node, int64_t number) {
  switch (node->primitive) {
  case VG_MAP: return map_element(b, node, number);
  case VG_GEMM: return product_element(b, node, number);
  case VG_REDUCE: return reduced_element(b, node, number);
  case VG_GATHER: return gathered_element(b, node, number);
  default: return scattered_element(b, node, number);
  }
}

static void add_node(vg_scalar_builder *b, const vg_node *node) {
  for (int64_t i = 0; i < vg_count(node->operand); i++) {
    if (node->primitive == VG_GUARD) {
      const int found = vg_scalar_read(b, &node->operand[0], i);
      vg_scalar_step(b, VG_SCALAR_GUARD, found, vg_scalar_read(b, &node->operand[1], i), found);
    } else {
      vg_scalar_write(b, node->operand, i, output_element(b, node, i));
    }
  }
}

void vg_join_scalars(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  vg_scalar_builder builder = vg_new_scalar_builder(plan);
  for (int first = 0, end = 0; first < plan->node_count; first = ++end) {
    while (end < plan->node_count && is_tiny(plan, &plan->nodes[end])) end++;
    if (end - first < 2) continue;
    vg_begin_scalars(&builder);
    for (int n = first; n < end; n++) add_node(&builder, &plan->nodes[n]);
    const vg_node joined = vg_finish_scalars(&builder, uses, end);
    for (int n = first; n < end; n++) vg_erase_node(&plan->nodes[n]);
    plan->nodes[first] = joined;
    // Guards on constants alone cannot fail.
    if (joined.operand_count == 0) vg_erase_node(&plan->nodes[first]);
  }
  vg_close_ranks(plan);
}
