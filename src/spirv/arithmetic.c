// Instructions on integers and booleans, one lane at a time.
#include "spirv/printer.h"

spv_ref spv_widened(spv_printer *p, const spv_type *type, spv_ref x, bool is_signed) {
  spv_require(p, type->width && spv_kind_of(p, x) == type->kind);
  if (type->width >= 32) return x;
  if (type->is_bfloat) return spv_bitcast(p, spv_with(p, SHIFT_LEFT, x, 16), F32);
  if (type->is_float) return SPV_NODE(p, FORMULA, F32, "vg_from_f16($0)", x);
  uint32_t spare = is_signed ? 32 - type->width : 0;
  return spv_with(p, SHIFT_SIGNED, spv_with(p, SHIFT_LEFT, x, spare), spare);
}

spv_ref spv_narrowed(spv_printer *p, const spv_type *type, spv_ref x) {
  if (type->width >= 32) return x;
  if (!type->is_float) return spv_with(p, AND, x, (1u << type->width) - 1);
  return SPV_NODE(p, FORMULA, U32, type->is_bfloat ? "vg_pack_bf16($0, 0)" : "vg_pack_f16($0, 0)",
                  x);
}

void spv_each_lane(spv_printer *p, const spv_instruction *in, spv_lane_function *lane,
                   bool is_signed) {
  spv_value result = spv_result(p, in), operands[4];
  spv_require(p, in->count >= 1 && in->count <= 4 && result.type->width);
  if (result.type->rows && result.type->use != SPV_USE_SUMS) spv_refuse(p, in);
  for (uint32_t j = 0; j < in->count; j++) {
    operands[j] = spv_operand(p, in, j);
    if (operands[j].type->rows && operands[j].type->use != SPV_USE_SUMS) spv_refuse(p, in);
  }
  spv_kind kind = result.type->is_float && result.type->width == 16 ? F32 : result.type->kind;
  for (uint32_t i = 0; i < result.type->scalars; i++) {
    spv_ref x[4] = {0};
    for (uint32_t j = 0; j < in->count; j++) {
      const spv_type *type = operands[j].type;
      x[j] = spv_widened(p, type, spv_get(p, operands[j], type->count ? i : 0), is_signed);
    }
    result.scalars[i] = spv_narrowed(p, result.type, lane(p, in->op, kind, x));
  }
}

static spv_ref is_negative(spv_printer *p, spv_ref a) { return spv_with(p, BELOW_SIGNED, a, 0); }

static spv_ref negated(spv_printer *p, spv_ref a) {
  return spv_integer(p, SUBTRACT, spv_literal(p, spv_kind_of(p, a), 0), a);
}

static spv_ref negated_if(spv_printer *p, spv_ref condition, spv_ref a) {
  return spv_select(p, condition, negated(p, a), a);
}

static spv_ref size_of(spv_printer *p, spv_ref a) { return negated_if(p, is_negative(p, a), a); }

static spv_ref signed_division(spv_printer *p, uint32_t op, spv_ref a, spv_ref b) {
  spv_ref top = size_of(p, a), bottom = size_of(p, b);
  spv_ref signs_differ = is_negative(p, spv_integer(p, XOR, a, b));
  if (op == OpSDiv) return negated_if(p, signs_differ, spv_integer(p, DIVIDE, top, bottom));
  spv_ref rest = spv_integer(p, REMAINDER, top, bottom);
  rest = negated_if(p, is_negative(p, a), rest);
  if (op == OpSRem) return rest;
  spv_ref moves = spv_integer(p, AND, signs_differ, spv_not(p, spv_with(p, EQUAL, rest, 0)));
  return spv_select(p, moves, spv_integer(p, ADD, rest, b), rest);
}

static spv_ref highest_bit(spv_printer *p, spv_ref a) {
  if (spv_kind_of(p, a) == U64) {
    spv_ref high = spv_half_of(p, HIGH, a), in_low = highest_bit(p, spv_half_of(p, LOW, a));
    spv_ref in_high = spv_with(p, ADD, highest_bit(p, high), 32);
    return spv_select(p, spv_with(p, EQUAL, high, 0), in_low, in_high);
  }
  uint64_t bits;
  uint32_t place = UINT32_MAX;
  if (!spv_is_literal(p, a, &bits))
    return SPV_NODE(p, FORMULA, U32, "31u - vg_leading_zeros($0)", a);
  for (; bits; bits /= 2) place++;
  return spv_u32(p, place);
}

static spv_ref bit_count(spv_printer *p, spv_ref a) {
  if (spv_kind_of(p, a) != U64) return SPV_NODE(p, FORMULA, U32, "vg_count_bits($0)", a);
  spv_ref in_low = bit_count(p, spv_half_of(p, LOW, a));
  return spv_integer(p, ADD, in_low, bit_count(p, spv_half_of(p, HIGH, a)));
}

static uint32_t width_of(spv_printer *p, spv_ref a) { return spv_kind_of(p, a) == U64 ? 64 : 32; }

static spv_ref reversed(spv_printer *p, spv_ref a) {
  for (uint32_t run = 1; run < width_of(p, a); run *= 2) {
    uint64_t mask = UINT64_MAX / (((uint64_t)1 << run) + 1);
    spv_ref up = spv_with(p, SHIFT_LEFT, spv_with(p, AND, a, mask), run);
    a = spv_integer(p, OR, up, spv_with(p, AND, spv_with(p, SHIFT_RIGHT, a, run), mask));
  }
  return a;
}

// `a` with only its lowest `count` bits, and above them zeros or its sign.
static spv_ref lowest_bits(spv_printer *p, spv_ref a, spv_ref count, spv_action shift) {
  spv_ref spare = negated(p, count);
  spv_ref kept = spv_integer(p, shift, spv_integer(p, SHIFT_LEFT, a, spare), spare);
  spv_ref zero = spv_literal(p, spv_kind_of(p, a), 0);
  return spv_select(p, spv_with(p, EQUAL, count, 0), zero, kept);
}

static spv_ref inserted(spv_printer *p, const spv_ref *x) {
  spv_ref ones = spv_literal(p, spv_kind_of(p, x[0]), UINT64_MAX);
  spv_ref mask = spv_integer(p, SHIFT_LEFT, lowest_bits(p, ones, x[3], SHIFT_RIGHT), x[2]);
  spv_ref changes = spv_integer(p, XOR, x[0], spv_integer(p, SHIFT_LEFT, x[1], x[2]));
  return spv_integer(p, XOR, x[0], spv_integer(p, AND, changes, mask));
}

static spv_ref extreme(spv_printer *p, uint32_t op, spv_ref a, spv_ref b) {
  if (op == GlslUMin) return spv_integer(p, LEAST, a, b);
  spv_ref is_less = spv_integer(p, op == GlslUMax ? BELOW : BELOW_SIGNED, a, b);
  return op == GlslSMin ? spv_select(p, is_less, a, b) : spv_select(p, is_less, b, a);
}

spv_ref spv_integer_lane(spv_printer *p, uint32_t op, spv_kind result, const spv_ref *x) {
  static const struct {
    uint8_t action;
    bool swaps, negates;
  } plain[OpNot] = {[OpIAdd] = {ADD, 0, 0},
                    [OpISub] = {SUBTRACT, 0, 0},
                    [OpIMul] = {MULTIPLY, 0, 0},
                    [OpUDiv] = {DIVIDE, 0, 0},
                    [OpUMod] = {REMAINDER, 0, 0},
                    [OpLogicalEqual] = {EQUAL, 0, 0},
                    [OpLogicalNotEqual] = {XOR, 0, 0},
                    [OpLogicalOr] = {OR, 0, 0},
                    [OpLogicalAnd] = {AND, 0, 0},
                    [OpIEqual] = {EQUAL, 0, 0},
                    [OpINotEqual] = {EQUAL, 0, 1},
                    [OpUGreaterThan] = {BELOW, 1, 0},
                    [OpSGreaterThan] = {BELOW_SIGNED, 1, 0},
                    [OpUGreaterThanEqual] = {BELOW, 0, 1},
                    [OpSGreaterThanEqual] = {BELOW_SIGNED, 0, 1},
                    [OpULessThan] = {BELOW, 0, 0},
                    [OpSLessThan] = {BELOW_SIGNED, 0, 0},
                    [OpULessThanEqual] = {BELOW, 1, 1},
                    [OpSLessThanEqual] = {BELOW_SIGNED, 1, 1},
                    [OpShiftRightLogical] = {SHIFT_RIGHT, 0, 0},
                    [OpShiftRightArithmetic] = {SHIFT_SIGNED, 0, 0},
                    [OpShiftLeftLogical] = {SHIFT_LEFT, 0, 0},
                    [OpBitwiseOr] = {OR, 0, 0},
                    [OpBitwiseXor] = {XOR, 0, 0},
                    [OpBitwiseAnd] = {AND, 0, 0}};
  spv_ref a = x[0], b = x[1];
  if (op < OpNot && plain[op].action) {
    spv_ref y = spv_integer(p, plain[op].action, x[plain[op].swaps], x[!plain[op].swaps]);
    return plain[op].negates ? spv_not(p, y) : y;
  }
  switch (op) {
  case OpConvertUToF: return SPV_NODE(p, FORMULA, result, "($t)$0", a);
  case OpConvertSToF: return SPV_NODE(p, FORMULA, result, "($t)($s)$0", a);
  case OpUConvert:
  case OpSConvert: return spv_resized(p, a, result, op == OpSConvert);
  case OpSNegate: return negated(p, a);
  case OpSDiv:
  case OpSRem:
  case OpSMod: return signed_division(p, op, a, b);
  case OpBitFieldInsert: return inserted(p, x);
  case OpBitFieldUExtract:
  case OpBitFieldSExtract:
    return lowest_bits(p, spv_integer(p, SHIFT_RIGHT, a, b), x[2],
                       op == OpBitFieldSExtract ? SHIFT_SIGNED : SHIFT_RIGHT);
  case OpBitReverse: return reversed(p, a);
  case OpBitCount: return spv_resized(p, bit_count(p, a), result, false);
  case GlslSAbs: return size_of(p, a);
  case GlslSSign:
    a = extreme(p, GlslSMin, a, spv_literal(p, result, 1));
    return extreme(p, GlslSMax, a, spv_literal(p, result, UINT64_MAX));
  case GlslUMin:
  case GlslSMin:
  case GlslUMax:
  case GlslSMax: return extreme(p, op, a, b);
  case GlslUClamp: return extreme(p, GlslUMin, extreme(p, GlslUMax, a, b), x[2]);
  case GlslSClamp: return extreme(p, GlslSMin, extreme(p, GlslSMax, a, b), x[2]);
  case GlslFindILsb: a = spv_integer(p, AND, a, negated(p, a)); break;
  case GlslFindSMsb: a = spv_integer(p, XOR, a, spv_with(p, SHIFT_SIGNED, a, 63)); break;
  case GlslFindUMsb: break;
  default: return spv_not(p, a);
  }
  return spv_resized(p, highest_bit(p, a), result, true);
}

void spv_on_integers(spv_printer *p, const spv_instruction *in) {
  if (in->op == OpBitReverse && spv_type_of(p, in->type)->width < 32) spv_refuse(p, in);
  spv_each_lane(p, in, spv_integer_lane, false);
}

void spv_on_signed(spv_printer *p, const spv_instruction *in) {
  spv_each_lane(p, in, spv_integer_lane, true);
}

void spv_with_overflow(spv_printer *p, const spv_instruction *in) {
  spv_value x = spv_operand(p, in, 0), y = spv_operand(p, in, 1), result = spv_result(p, in);
  if (x.type->width != 32) spv_refuse(p, in);
  for (uint32_t i = 0; i < x.type->scalars; i++) {
    spv_ref a = x.scalars[i], b = spv_get(p, y, i), low, high;
    if (in->op == OpIAddCarry) {
      low = spv_integer(p, ADD, a, b);
      high = spv_bits(p, spv_integer(p, BELOW, low, b));
    } else if (in->op == OpISubBorrow) {
      low = spv_integer(p, SUBTRACT, a, b);
      high = spv_bits(p, spv_integer(p, BELOW, a, b));
    } else {
      low = spv_integer(p, MULTIPLY, a, b);
      a = spv_resized(p, a, U64, in->op == OpSMulExtended);
      b = spv_resized(p, b, U64, in->op == OpSMulExtended);
      high = spv_half_of(p, HIGH, spv_integer(p, MULTIPLY, a, b));
    }
    spv_set(p, result, i, low);
    spv_set(p, result, x.type->scalars + i, high);
  }
}

void spv_any_or_all(spv_printer *p, const spv_instruction *in) {
  spv_value x = spv_operand(p, in, 0);
  spv_ref verdict = spv_get(p, x, 0);
  for (uint32_t i = 1; i < x.type->scalars; i++)
    verdict = spv_integer(p, in->op == OpAny ? OR : AND, verdict, x.scalars[i]);
  spv_set(p, spv_result(p, in), 0, verdict);
}
