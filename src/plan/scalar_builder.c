#include "plan/scalar_builder.h"

#include <string.h>

// The kinds of key beside those of instructions, which start with their op.
enum { CONSTANT = -1, ELEMENT = -2 };
enum { OUTPUTS, INPUTS };

#define APPEND(code, name, ...)                                                                    \
  ((code)->name##s = vg_grow((code)->name##s, &(code)->name##_capacity, (code)->name##_count + 1,  \
                             sizeof *(code)->name##s),                                             \
   (code)->name##s[(code)->name##_count++] = __VA_ARGS__)

vg_scalar_builder vg_new_scalar_builder(vg_plan *plan) {
  const int64_t capacity = 256;
  return (vg_scalar_builder){plan, .known = vg_pass_scratch(capacity, sizeof(vg_known_value)),
                             .known_capacity = capacity,
                             .operand_of = {vg_pass_scratch(plan->slot_count, sizeof(int)),
                                            vg_pass_scratch(plan->slot_count, sizeof(int))}};
}

void vg_begin_scalars(vg_scalar_builder *b) {
  b->code = vg_calloc(1, sizeof *b->code);
  b->code->next = b->plan->scalar_codes;
  b->plan->scalar_codes = b->code;
  b->code_number++;
  b->known_count = 0;
}

static int64_t pair(int32_t high, int32_t low) { return high * ((int64_t)1 << 32) + low; }

static vg_known_value *probe(const vg_scalar_builder *b, int64_t first, int64_t second) {
  uint64_t hash = 0;
  vg_mix(&hash, first);
  vg_mix(&hash, second);
  vg_mix(&hash, 0);
  for (;; hash++) {
    vg_known_value *entry = &b->known[hash & (b->known_capacity - 1)];
    if (entry->code_number != b->code_number) return entry;
    if (entry->key[0] == first && entry->key[1] == second) return entry;
  }
}

// A new entry has the place -1.
static vg_known_value *entry_for(vg_scalar_builder *b, int64_t first, int64_t second) {
  if (2 * b->known_count >= b->known_capacity) {
    const vg_known_value *old = b->known, *end = old + b->known_capacity;
    b->known_capacity *= 2;
    b->known = vg_pass_scratch(b->known_capacity, sizeof *old);
    for (; old < end; old++) {
      if (old->code_number == b->code_number) *probe(b, old->key[0], old->key[1]) = *old;
    }
  }
  vg_known_value *entry = probe(b, first, second);
  if (entry->code_number != b->code_number) {
    *entry = (vg_known_value){{first, second}, b->code_number, -1};
    b->known_count++;
  }
  return entry;
}

static int new_register(vg_scalar_code *code, double value) {
  APPEND(code, register, value);
  return code->register_count - 1;
}

int vg_scalar_constant(vg_scalar_builder *b, double value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  vg_known_value *entry = entry_for(b, pair(CONSTANT, 0), bits);
  if (entry->place < 0) entry->place = new_register(b->code, value);
  return entry->place;
}

static int64_t element_at(const vg_tensor *view, int64_t number) {
  int64_t element = view->offset;
  for (int axis = 0; number > 0; number /= view->shape.dim[axis++])
    element += number % view->shape.dim[axis] * view->stride[axis];
  return element;
}

// Until the code is finished, a move names a slot in place of an operand.
int vg_scalar_read(vg_scalar_builder *b, const vg_tensor *view, int64_t number) {
  const vg_slot *slot = &b->plan->slots[view->slot];
  const int64_t element = element_at(view, number);
  if (slot->role == VG_CONSTANT)
    return vg_scalar_constant(b, ((const double *)vg_host_data(&slot->bound))[element]);
  vg_known_value *entry = entry_for(b, pair(ELEMENT, view->slot), element);
  if (entry->place < 0) {
    entry->place = new_register(b->code, 0);
    APPEND(b->code, load, (vg_move){view->slot, entry->place, element});
  }
  return entry->place;
}

void vg_scalar_write(vg_scalar_builder *b, const vg_tensor *view, int64_t number, int place) {
  const int64_t element = element_at(view, number);
  entry_for(b, pair(ELEMENT, view->slot), element)->place = place;
  APPEND(b->code, store, (vg_move){view->slot, place, element});
}

// Only a constant's register holds anything but 0 before the first run.
static bool is_constant(const vg_scalar_builder *b, int place, double nonzero) {
  return b->code->registers[place] == nonzero;
}

int vg_scalar_step(vg_scalar_builder *b, int op, int first, int second, int third) {
  if (op == VG_OP_multiply && is_constant(b, first, 1)) return second;
  if ((op == VG_OP_multiply || op == VG_OP_divide) && is_constant(b, second, 1)) return first;
  if (op == VG_OP_power && is_constant(b, second, 2))
    return vg_scalar_step(b, VG_OP_multiply, first, first, first);
  if (op == VG_OP_power && is_constant(b, second, 1))
    return vg_scalar_step(b, VG_OP_add, first, vg_scalar_constant(b, 0), first);
  vg_known_value *entry = entry_for(b, pair(op, first), pair(second, third));
  if (entry->place < 0) {
    entry->place = new_register(b->code, 0);
    APPEND(b->code, instruction, (vg_instruction){op, entry->place, first, second, third});
  }
  return entry->place;
}

int vg_scalar_reduce(vg_scalar_builder *b, vg_reduction kind, const int *terms, int count) {
  const int list = b->code->list_count, out = new_register(b->code, 0);
  for (int i = 0; i < count; i++) APPEND(b->code, list, terms[i]);
  APPEND(b->code, instruction, (vg_instruction){VG_SCALAR_REDUCE, out, list, count, kind});
  return out;
}

static void drop_unused(vg_scalar_code *code) {
  const int mark = vg_scope_mark();
  bool *needed = vg_pass_scratch(code->register_count, sizeof *needed);
  for (int i = 0; i < code->store_count; i++) needed[code->stores[i].place] = true;
  for (int i = code->instruction_count - 1; i >= 0; i--) {
    const vg_instruction *now = &code->instructions[i];
    needed[now->out] |= now->op == VG_SCALAR_GUARD;
    if (!needed[now->out]) continue;
    if (now->op == VG_SCALAR_REDUCE) {
      for (int j = 0; j < now->b; j++) needed[code->lists[now->a + j]] = true;
    } else {
      needed[now->a] = needed[now->b] = needed[now->c] = true;
    }
  }
  int kept = 0;
  for (int i = 0; i < code->instruction_count; i++) {
    if (needed[code->instructions[i].out]) code->instructions[kept++] = code->instructions[i];
  }
  code->instruction_count = kept;
  vg_scope_release_to(mark);
}

static void number_operands(int *operand_of, const vg_move *moves, int count, int *operand_count) {
  for (int i = 0; i < count; i++) {
    if (!operand_of[moves[i].operand]) operand_of[moves[i].operand] = ++*operand_count;
  }
}

// Each operand is a whole slot.
static void fill_operands(const vg_plan *plan, int *operand_of, vg_move *moves, int count,
                          vg_tensor *operands) {
  for (int i = 0; i < count; i++) {
    const int slot = moves[i].operand;
    const vg_shape shape = vg_matrix_shape((int64_t)(plan->slots[slot].bytes / sizeof(double)), 1);
    moves[i].operand = operand_of[slot] - 1;
    operands[moves[i].operand] = vg_tensor_over(NULL, VG_F64, &shape);
    operands[moves[i].operand].slot = slot;
  }
  for (int i = 0; i < count; i++) operand_of[operands[moves[i].operand].slot] = 0;
}

vg_node vg_finish_scalars(vg_scalar_builder *b, const vg_slot_use *uses, int end) {
  vg_scalar_code *code = b->code;
  int kept = 0;
  for (int i = 0; i < code->store_count; i++) {
    const int slot = code->stores[i].operand;
    if (b->plan->slots[slot].escapes > 0 || uses[slot].last_reader >= end)
      code->stores[kept++] = code->stores[i];
  }
  code->store_count = kept;
  drop_unused(code);
  vg_node node = {VG_SCALARS, .partial = true, .scalars = code};
  number_operands(b->operand_of[OUTPUTS], code->stores, code->store_count, &node.operand_count);
  node.output_count = node.operand_count;
  number_operands(b->operand_of[INPUTS], code->loads, code->load_count, &node.operand_count);
  node.operand = vg_calloc(node.operand_count, sizeof *node.operand);
  fill_operands(b->plan, b->operand_of[OUTPUTS], code->stores, code->store_count, node.operand);
  fill_operands(b->plan, b->operand_of[INPUTS], code->loads, code->load_count, node.operand);
  return node;
}
