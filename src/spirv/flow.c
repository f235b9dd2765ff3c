// Walks a function's blocks. A branch on a constant leaves no trace, and every call is inlined.
#include <string.h>

#include "spirv/printer.h"

// A phi's value waits in cells, from the branch to its block until it is read.
static uint32_t branch(spv_printer *p, uint32_t from, uint32_t label) {
  const spv_id *block = spv_id_of(p, label);
  spv_require(p, block->code && block->owner == p->function);
  for (const uint32_t *at = block->code; block->has_phis;) {
    spv_instruction in = spv_decode(p, at);
    at = in.end;
    if (in.op == OpLine || in.op == OpNoLine) continue;
    if (in.op != OpPhi) break;
    uint32_t i = 0;
    while (spv_word(p, &in, i + 1) != from) i += 2;
    spv_value cells = spv_cells(p, spv_type_of(p, in.type), spv_id_of(p, in.result)->cell);
    spv_copy(p, cells, spv_operand(p, &in, i));
  }
  return label;
}

void spv_read_phi(spv_printer *p, const spv_instruction *in) {
  spv_value result = spv_result(p, in);
  if (result.type->op == OpTypePointer && !result.type->scalars) spv_refuse(p, in);
  spv_value cells = spv_cells(p, result.type, spv_id_of(p, in->result)->cell);
  spv_copy(p, result, cells);
  spv_fill_with_zeros(p, cells.type, cells.scalars);
}

static void walk_arm(spv_printer *p, uint32_t from, uint32_t label, const spv_moment *before) {
  p->open_branches++;
  spv_jump(p, spv_walk(p, branch(p, from, label), BY_BRANCH));
  p->open_branches--;
  spv_forget_from(p, before->mark.nodes);
  spv_restore_cells(p, before);
}

// `label` is awaited, so this is one jump.
static void leave_if(spv_printer *p, spv_ref condition, uint32_t from, uint32_t label) {
  spv_require(p, spv_id_of(p, label)->target);
  spv_moment before = spv_now(p);
  SPV_NODE(p, IF, VOID, "if ($0) {", condition);
  walk_arm(p, from, label, &before);
  spv_statement(p, END_IF, NULL);
  spv_free(p, before.cells);
}

static uint32_t run_conditional(spv_printer *p, const spv_instruction *in, uint32_t from,
                                uint32_t merge) {
  spv_ref condition = spv_scalar_operand(p, in, 0);
  uint32_t yes = spv_word(p, in, 1), no = spv_word(p, in, 2);
  uint64_t is_true = 1;
  spv_require(p, spv_kind_of(p, condition) == BOOL);
  if (spv_is_literal(p, condition, &is_true) || yes == no)
    return branch(p, from, is_true ? yes : no);
  if (!merge) {
    bool yes_leaves = spv_id_of(p, yes)->target;
    leave_if(p, yes_leaves ? condition : spv_not(p, condition), from, yes_leaves ? yes : no);
    return branch(p, from, yes_leaves ? no : yes);
  }
  spv_target target;
  spv_open_target(p, &target, merge);
  spv_moment before = spv_now(p);
  SPV_NODE(p, IF, VOID, "if ($0) {", condition);
  walk_arm(p, from, yes, &before);
  spv_ref middle = spv_statement(p, ELSE, NULL);
  walk_arm(p, from, no, &before);
  spv_ref end = spv_statement(p, END_IF, NULL);
  p->nodes.at[middle].bits = end;
  spv_free(p, before.cells);
  return spv_arrive(p, &target, 0);
}

// The cases are counted from 0 up to the number that this returns. The default comes after them.
static uint32_t count_cases(spv_printer *p, const spv_instruction *in) {
  return (in->count - 2) / (spv_operand(p, in, 0).type->width == 64 ? 3 : 2);
}

static uint32_t case_label(spv_printer *p, const spv_instruction *in, uint32_t i, spv_ref *is_it) {
  *is_it = spv_literal(p, BOOL, 1);
  if (i == count_cases(p, in)) return in->operands[1];
  uint32_t width = spv_operand(p, in, 0).type->width, at = 2 + i * (width == 64 ? 3 : 2);
  uint64_t value = in->operands[at];
  if (width == 64) value |= (uint64_t)in->operands[++at] << 32;
  if (width < 32) value &= (1u << width) - 1;
  *is_it = spv_with(p, EQUAL, spv_scalar_operand(p, in, 0), value);
  return in->operands[at + 1];
}

// A case must be printed before the one that it falls into. If one was not, this moves it there
// and returns false.
static bool try_cases(spv_printer *p, const spv_instruction *in, uint32_t from, spv_target *cases,
                      uint32_t count, const spv_moment *before) {
  spv_ref is_it;
  for (uint32_t i = 0; i < count_cases(p, in); i++) {
    uint32_t label = case_label(p, in, i, &is_it);
    leave_if(p, is_it, from, label);
  }
  spv_jump(p, branch(p, from, in->operands[1]));
  for (uint32_t i = 0; i < count; i++) {
    uint32_t label = spv_arrive(p, &cases[i], 0);
    spv_open_target(p, &cases[i], label);
    spv_forget_from(p, before->mark.nodes);
    spv_jump(p, spv_walk(p, label, AS_CASE));
    spv_spend(p, i / 8);
    for (uint32_t j = 0; j <= i; j++) {
      if (!cases[j].edge_count) continue;
      spv_require(p, j < i);
      spv_go_back(p, before);
      spv_target falling = cases[i];
      memmove(cases + j + 1, cases + j, (i - j) * sizeof *cases);
      cases[j] = falling;
      for (; j <= i; j++) p->ids[cases[j].label].target = &cases[j];
      return false;
    }
  }
  return true;
}

static void run_cases(spv_printer *p, const spv_instruction *in, uint32_t from) {
  uint32_t count = 0, listed = count_cases(p, in) + 1;
  spv_target *cases = spv_resize(p, NULL, listed * sizeof *cases);
  spv_ref is_it;
  for (uint32_t i = 0; i < listed; i++) {
    uint32_t label = case_label(p, in, i, &is_it);
    if (!spv_id_of(p, label)->target) spv_open_target(p, &cases[count++], label);
  }
  spv_moment before = spv_now(p);
  p->open_branches++;
  while (!try_cases(p, in, from, cases, count, &before)) continue;
  p->open_branches--;
  for (uint32_t i = 0; i < count; i++) spv_arrive(p, &cases[i], 0);
  spv_free(p, before.cells);
  spv_free(p, cases);
}

static uint32_t run_switch(spv_printer *p, const spv_instruction *in, uint32_t from,
                           uint32_t merge) {
  spv_require(p, in->count >= 2 && spv_operand(p, in, 0).type->op == OpTypeInt);
  spv_target target;
  spv_open_target(p, &target, merge);
  for (uint32_t i = 0;; i++) {
    spv_ref is_it;
    uint32_t label = case_label(p, in, i, &is_it);
    uint64_t is_true;
    if (!spv_is_literal(p, is_it, &is_true)) break;
    if (is_true) return spv_arrive(p, &target, spv_walk(p, branch(p, from, label), BY_BRANCH));
  }
  run_cases(p, in, from);
  return spv_arrive(p, &target, 0);
}

// Returns the next label. A return goes to the function's own id.
static uint32_t run_block(spv_printer *p, uint32_t label) {
  uint32_t merge = 0;
  for (const uint32_t *at = p->ids[label].code;;) {
    spv_instruction in = spv_decode(p, at);
    at = in.end;
    switch (in.op) {
    case OpLoopMerge: break;
    case OpSelectionMerge: merge = spv_word(p, &in, 0); break;
    case OpBranch: return branch(p, label, spv_word(p, &in, 0));
    case OpBranchConditional: return run_conditional(p, &in, label, merge);
    case OpSwitch: return run_switch(p, &in, label, merge);
    case OpReturnValue: {
      spv_value value = spv_operand(p, &in, 0);
      spv_copy(p, spv_cells(p, value.type, p->result_cell), value);
      return p->function;
    }
    case OpReturn:
    case OpUnreachable: return p->function;
    default: spv_run(p, &in);
    }
  }
}

uint32_t spv_walk(spv_printer *p, uint32_t label, spv_entry entry) {
  if (++p->depth > SPV_MOST_DEPTH) spv_fail(p, "its calls and branches are nested too deeply");
  for (uint32_t passed = 0; label; entry = BY_BRANCH) {
    const spv_id *block = spv_id_of(p, label);
    if (entry == BY_BRANCH && block->target) break;
    spv_require(p, block->code && block->owner == p->function);
    spv_require(p, ++passed < p->id_count); // a circle that is not declared as a loop
    label = block->loop_merge && entry != AS_TURN ? spv_loop(p, label) : run_block(p, label);
  }
  p->depth--;
  return label;
}

static const uint32_t *code_of(spv_printer *p, uint32_t function) {
  const spv_id *id = spv_id_of(p, function);
  spv_require(p, id->code && !id->owner && !id->is_running);
  return id->code;
}

spv_instruction spv_parameter(spv_printer *p, uint32_t function, uint32_t i) {
  for (const uint32_t *at = code_of(p, function);;) {
    spv_instruction in = spv_decode(p, at);
    spv_require(p, in.op != OpLabel);
    if (in.op == OpFunctionParameter && i-- == 0) return in;
    at = in.end;
  }
}

// Returns the first label.
static uint32_t start_function(spv_printer *p, const uint32_t *at, bool has_phis) {
  uint32_t first = 0;
  for (spv_instruction in; (in = spv_decode(p, at)).op != OpFunctionEnd; at = in.end) {
    if (in.op == OpPhi) spv_id_of(p, in.result)->cell = spv_new_cells(p, spv_type_of(p, in.type));
    if (in.op == OpLabel && !first) first = spv_word(p, &in, 0);
    if (first && !has_phis) break;
  }
  spv_require(p, first);
  return first;
}

// The parameters have their values already.
void spv_call(spv_printer *p, uint32_t function, spv_value result) {
  const uint32_t *code = code_of(p, function);
  uint32_t caller = p->function, callers_cell = p->result_cell;
  spv_id *id = &p->ids[function];
  spv_target target;
  id->is_running = true;
  p->function = function;
  p->result_cell = spv_new_cells(p, result.type);
  spv_open_target(p, &target, function);
  uint32_t stop = spv_walk(p, start_function(p, code, id->has_phis), BY_BRANCH);
  spv_require(p, !stop || stop == function);
  spv_arrive(p, &target, stop);
  spv_copy(p, result, spv_cells(p, result.type, p->result_cell));
  p->cells.count = p->result_cell;
  p->result_cell = callers_cell;
  p->function = caller;
  id->is_running = false;
}

void spv_run_call(spv_printer *p, const spv_instruction *in) {
  uint32_t function = spv_word(p, in, 0);
  const spv_intrinsic *intrinsic = spv_id_of(p, function)->intrinsic;
  if (intrinsic && intrinsic->run) {
    intrinsic->run(p, in);
    return;
  }
  if (intrinsic) spv_statement(p, EFFECT, intrinsic->statement);
  for (uint32_t i = 1; i < in->count; i++) {
    spv_instruction parameter = spv_parameter(p, function, i - 1);
    spv_value value = spv_result(p, &parameter);
    spv_copy(p, value, spv_operand(p, in, i));
    if (value.type->op == OpTypePointer && !value.type->scalars)
      spv_set_place(p, parameter.result, spv_place_of(p, in->operands[i]));
  }
  spv_call(p, function, spv_result(p, in));
}
