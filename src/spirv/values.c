// A value is a list of nodes. Constants, and the instructions that only move scalars about.
#include <string.h>

#include "spirv/printer.h"

enum { SPEC_ID = 1 };

spv_value spv_value_of(spv_printer *p, uint32_t id) {
  spv_value value = spv_id_of(p, id)->value;
  spv_require(p, value.type);
  return value;
}

spv_value spv_operand(spv_printer *p, const spv_instruction *in, uint32_t i) {
  return spv_value_of(p, spv_word(p, in, i));
}

spv_ref spv_scalar_operand(spv_printer *p, const spv_instruction *in, uint32_t i) {
  return spv_get(p, spv_operand(p, in, i), 0);
}

uint32_t spv_constant_operand(spv_printer *p, const spv_instruction *in, uint32_t i) {
  uint64_t bits = 0;
  spv_require(p, spv_is_literal(p, spv_scalar_operand(p, in, i), &bits) && bits <= UINT32_MAX);
  return bits;
}

spv_value spv_result(spv_printer *p, const spv_instruction *in) {
  spv_id *id = spv_id_of(p, in->result);
  const spv_type *type = spv_type_of(p, in->type);
  if (type->scalars > SPV_MOST_SCALARS)
    spv_fail(p, "it copies more than %u numbers as one value", SPV_MOST_SCALARS);
  if (!id->value.type) id->value = (spv_value){type, spv_zeros(p, type->scalars, sizeof(spv_ref))};
  spv_require(p, id->value.type == type);
  spv_spend(p, type->scalars / 4);
  id->op = in->op;
  return id->value;
}

spv_ref spv_get(spv_printer *p, spv_value value, uint32_t i) {
  spv_require(p, i < value.type->scalars);
  return value.scalars[i];
}

void spv_set(spv_printer *p, spv_value value, uint32_t i, spv_ref ref) {
  spv_require(p, i < value.type->scalars);
  value.scalars[i] = ref;
}

void spv_copy(spv_printer *p, spv_value to, spv_value from) {
  spv_require(p, to.type->scalars == from.type->scalars);
  spv_spend(p, to.type->scalars / 8);
  memmove(to.scalars, from.scalars, to.type->scalars * sizeof(spv_ref));
}

void spv_constant(spv_printer *p, const spv_instruction *in) {
  spv_value result = spv_result(p, in);
  if (in->op == OpUndef || in->op == OpConstantNull) {
    spv_fill_with_zeros(p, result.type, result.scalars);
    return;
  }
  uint32_t width = result.type->width, number;
  uint64_t bits = in->op == OpConstantTrue || in->op == OpSpecConstantTrue;
  if (in->op == OpConstant || in->op == OpSpecConstant)
    bits = spv_word(p, in, 0) | (width == 64 ? (uint64_t)spv_word(p, in, 1) << 32 : 0);
  if (spv_decoration(p, in->result, SPEC_ID, &number) &&
      (int64_t)number < p->request->constant_count)
    bits = p->request->constants[number];
  if (width < 32) bits &= (1u << width) - 1;
  spv_kind kind = result.type->kind;
  spv_set(p, result, 0, spv_literal(p, kind, kind == BOOL ? bits != 0 : bits));
}

void spv_run_inner(spv_printer *p, const spv_instruction *in) {
  spv_instruction inner = *in;
  uint32_t skipped = in->op == OpExtInst ? 2 : 1;
  inner.op = spv_word(p, in, skipped - 1);
  inner.operands += skipped;
  inner.count -= skipped;
  if (in->op == OpExtInst) {
    const spv_id *set = spv_id_of(p, in->operands[0]);
    if (set->is_ignored) return;
    if (!set->is_glsl || inner.op >= GLSL_FIRST) spv_refuse(p, in);
    inner.op += GLSL_FIRST;
  } else {
    spv_require(p, inner.op >= OpVectorShuffle && inner.op <= OpNot);
  }
  spv_run(p, &inner);
}

void spv_construct(spv_printer *p, const spv_instruction *in) {
  spv_value result = spv_result(p, in);
  uint32_t filled = 0;
  if (result.type->op == OpTypeCooperativeMatrixKHR) {
    spv_ref x = spv_scalar_operand(p, in, 0);
    if (result.type->use != SPV_USE_SUMS) x = spv_with(p, MULTIPLY, x, 0x10001);
    while (filled < result.type->scalars) spv_set(p, result, filled++, x);
    return;
  }
  for (uint32_t i = 0; i < in->count; i++) {
    spv_value part = spv_operand(p, in, i);
    for (uint32_t j = 0; j < part.type->scalars; j++) spv_set(p, result, filled++, part.scalars[j]);
  }
  spv_require(p, filled == result.type->scalars);
}

static spv_value indexed(spv_printer *p, spv_value whole, const spv_instruction *in, uint32_t i) {
  uint32_t first = 0;
  for (; i < in->count; i++) {
    if (whole.type->op == OpTypeCooperativeMatrixKHR) spv_refuse(p, in);
    whole.type = spv_part(p, whole.type, in->operands[i], &first);
  }
  return (spv_value){whole.type, whole.scalars + first};
}

void spv_rearrange(spv_printer *p, const spv_instruction *in) {
  spv_value a = spv_operand(p, in, 0), result = spv_result(p, in);
  switch (in->op) {
  case OpCompositeExtract: spv_copy(p, result, indexed(p, a, in, 1)); break;
  case OpCompositeInsert:
    spv_copy(p, result, spv_operand(p, in, 1));
    spv_copy(p, indexed(p, result, in, 2), a);
    break;
  case OpVectorShuffle:
    for (uint32_t i = 0; i < result.type->scalars; i++) {
      uint32_t from = spv_word(p, in, 2 + i) == UINT32_MAX ? 0 : in->operands[2 + i];
      result.scalars[i] = from < a.type->scalars
                              ? a.scalars[from]
                              : spv_get(p, spv_operand(p, in, 1), from - a.type->scalars);
    }
    break;
  case OpVectorExtractDynamic:
    spv_set(p, result, 0, spv_get(p, a, 0));
    for (uint32_t i = 1; i < a.type->scalars; i++) {
      spv_ref is_it = spv_with(p, EQUAL, spv_scalar_operand(p, in, 1), i);
      result.scalars[0] = spv_select(p, is_it, a.scalars[i], result.scalars[0]);
    }
    break;
  case OpVectorInsertDynamic:
    for (uint32_t i = 0; i < a.type->scalars; i++) {
      spv_ref is_it = spv_with(p, EQUAL, spv_scalar_operand(p, in, 2), i);
      spv_set(p, result, i, spv_select(p, is_it, spv_scalar_operand(p, in, 1), a.scalars[i]));
    }
    break;
  default:
    spv_copy(p, result, a);
    if (a.type->op == OpTypePointer) spv_set_place(p, in->result, spv_place_of(p, in->operands[0]));
  }
}

void spv_reinterpret(spv_printer *p, const spv_instruction *in) {
  spv_value a = spv_operand(p, in, 0), result = spv_result(p, in);
  uint32_t from = a.type->width, to = result.type->width;
  if (a.type->rows || result.type->rows) spv_refuse(p, in);
  spv_require(p, from && to && to <= 64 && from * a.type->scalars == to * result.type->scalars);
  for (uint32_t i = 0; i < result.type->scalars; i++) {
    spv_ref words[2] = {spv_u32(p, 0), spv_u32(p, 0)};
    uint32_t piece = from < to ? from : to;
    if (piece > 32) piece = 32;
    for (uint32_t bit = 0; bit < to && from != to; bit += piece) {
      uint32_t source = (i * to + bit) % from;
      spv_ref x = spv_bits(p, spv_get(p, a, (i * to + bit) / from));
      if (from == 64) x = spv_half_of(p, source < 32 ? LOW : HIGH, x);
      x = spv_with(p, AND, spv_with(p, SHIFT_RIGHT, x, source), UINT32_MAX >> (32 - piece));
      words[bit / 32] = spv_integer(p, OR, words[bit / 32], spv_with(p, SHIFT_LEFT, x, bit));
    }
    if (from == to) words[0] = a.scalars[i];
    if (from < to && to == 64) words[0] = spv_integer(p, JOIN, words[0], words[1]);
    result.scalars[i] = spv_bitcast(p, words[0], result.type->kind);
  }
}

void spv_choose(spv_printer *p, const spv_instruction *in) {
  spv_value condition = spv_operand(p, in, 0), result = spv_result(p, in);
  spv_value yes = spv_operand(p, in, 1), no = spv_operand(p, in, 2);
  if (result.type->op == OpTypePointer && !result.type->scalars) spv_refuse(p, in);
  for (uint32_t i = 0; i < result.type->scalars; i++) {
    result.scalars[i] = spv_select(p, spv_get(p, condition, condition.type->count ? i : 0),
                                   spv_get(p, yes, i), spv_get(p, no, i));
  }
}
