// Instructions on floats, one lane at a time. None is folded, so that a result does not depend on
// which operands are constants.
#include <string.h>

#include "spirv/printer.h"

typedef struct {
  uint32_t op, arity;
  const char *form, *single_form; // the second, if any, is quicker and only for f32
} formula;

static const formula formulas[] = {
    {OpFAdd, 2, "$0 + $1", NULL},
    {OpFSub, 2, "$0 - $1", NULL},
    {OpFMul, 2, "$0 * $1", NULL},
    {GlslFma, 3, "fma$f($0, $1, $2)", NULL},
    {OpFNegate, 1, "-$0", NULL},
    {OpFDiv, 2, "$0 / $1", "vg_divide($0, $1)"},
    {OpFRem, 2, "fmod$f($0, $1)", NULL},
    {OpFMod, 2, "$0 - $1 * floor$f($0 / $1)", NULL},
    {OpIsNan, 1, "$0 != $0", NULL},
    {OpIsInf, 1, "$0 == $0 && $0 - $0 != 0", NULL},
    {OpFOrdEqual, 2, "$0 == $1", NULL},
    {OpFUnordEqual, 2, "!($0 < $1 || $0 > $1)", NULL},
    {OpFOrdNotEqual, 2, "$0 < $1 || $0 > $1", NULL},
    {OpFUnordNotEqual, 2, "$0 != $1", NULL},
    {OpFOrdLessThan, 2, "$0 < $1", NULL},
    {OpFUnordLessThan, 2, "!($0 >= $1)", NULL},
    {OpFOrdGreaterThan, 2, "$0 > $1", NULL},
    {OpFUnordGreaterThan, 2, "!($0 <= $1)", NULL},
    {OpFOrdLessThanEqual, 2, "$0 <= $1", NULL},
    {OpFUnordLessThanEqual, 2, "!($0 > $1)", NULL},
    {OpFOrdGreaterThanEqual, 2, "$0 >= $1", NULL},
    {OpFUnordGreaterThanEqual, 2, "!($0 < $1)", NULL},
    {OpQuantizeToF16, 1, "fabs$f($0) < 6.103515625e-5f ? $0 * 0 : vg_from_f16(vg_pack_f16($0, 0))",
     NULL},
    {GlslRound, 1, "rint$f($0)", NULL},
    {GlslRoundEven, 1, "rint$f($0)", NULL},
    {GlslTrunc, 1, "trunc$f($0)", NULL},
    {GlslFAbs, 1, "fabs$f($0)", NULL},
    {GlslFSign, 1, "$0 > 0 ? ($t)1 : $0 < 0 ? ($t)-1 : $0", NULL},
    {GlslFloor, 1, "floor$f($0)", NULL},
    {GlslCeil, 1, "ceil$f($0)", NULL},
    {GlslFract, 1, "$0 - floor$f($0)", NULL},
    {GlslRadians, 1, "$0 * 0.0174532925f", NULL},
    {GlslDegrees, 1, "$0 * 57.2957795f", NULL},
    {GlslSin, 1, "sin$f($0)", NULL},
    {GlslCos, 1, "cos$f($0)", NULL},
    {GlslTan, 1, "tan$f($0)", NULL},
    {GlslAsin, 1, "asin$f($0)", NULL},
    {GlslAcos, 1, "acos$f($0)", NULL},
    {GlslAtan, 1, "atan$f($0)", NULL},
    {GlslSinh, 1, "sinh$f($0)", NULL},
    {GlslCosh, 1, "cosh$f($0)", NULL},
    {GlslTanh, 1, "tanh$f($0)", NULL},
    {GlslAsinh, 1, "asinh$f($0)", NULL},
    {GlslAcosh, 1, "acosh$f($0)", NULL},
    {GlslAtanh, 1, "atanh$f($0)", NULL},
    {GlslAtan2, 2, "atan2$f($0, $1)", NULL},
    {GlslPow, 2, "pow$f($0, $1)", NULL},
    {GlslExp, 1, "exp($0)", "vg_natural_exp($0)"},
    {GlslLog, 1, "log($0)", "vg_natural_log($0)"},
    {GlslExp2, 1, "exp2($0)", "vg_exp2($0)"},
    {GlslLog2, 1, "log2($0)", "vg_log2($0)"},
    {GlslSqrt, 1, "sqrt($0)", "vg_sqrt($0)"},
    {GlslInverseSqrt, 1, "1 / sqrt($0)", "vg_inverse_sqrt($0)"},
    {GlslFMin, 2, "fmin$f($0, $1)", NULL},
    {GlslNMin, 2, "fmin$f($0, $1)", NULL},
    {GlslFMax, 2, "fmax$f($0, $1)", NULL},
    {GlslNMax, 2, "fmax$f($0, $1)", NULL},
    {GlslFClamp, 3, "fmin$f(fmax$f($0, $1), $2)", NULL},
    {GlslNClamp, 3, "fmin$f(fmax$f($0, $1), $2)", NULL},
    {GlslFMix, 3, "$0 * (1 - $2) + $1 * $2", NULL},
    {GlslStep, 2, "$1 < $0 ? ($t)0 : ($t)1", NULL},
    {GlslLdexp, 2, "ldexp$f($0, (i32)$1)", NULL}};

spv_ref spv_real(spv_printer *p, spv_kind kind, double value) {
  float single = (float)value;
  uint32_t word;
  uint64_t bits;
  memcpy(&word, &single, sizeof word);
  memcpy(&bits, &value, sizeof bits);
  return spv_literal(p, kind, kind == F64 ? bits : word);
}

spv_ref spv_float(spv_printer *p, uint32_t op, spv_ref a, spv_ref b, spv_ref c) {
  spv_kind kind = spv_kind_of(p, a);
  const formula *row = formulas, *end = formulas + sizeof formulas / sizeof *formulas;
  while (row < end - 1 && row->op != op) row++;
  spv_require(p, row->op == op && (kind == F32 || kind == F64));
  const char *form = kind == F32 && row->single_form ? row->single_form : row->form;
  bool is_test = op >= OpIsNan && op <= OpFUnordGreaterThanEqual;
  return spv_add(p, op == OpFMul ? PRODUCT : FORMULA, is_test ? BOOL : kind, form,
                 (spv_ref[]){a, b, c}, row->arity);
}

// These saturate, where a cast would be undefined.
static const char *rounding_form(spv_kind result, bool is_double, bool is_signed) {
  if (result == U64) return is_signed ? "(u64)vg_double_to_i64($0)" : "vg_double_to_u64($0)";
  if (!is_double) return is_signed ? "(u32)vg_float_to_i32($0)" : "vg_float_to_u32($0)";
  return is_signed ? "(u32)vg_double_to_i64($0)" : "(u32)vg_double_to_u64($0)";
}

spv_ref spv_float_lane(spv_printer *p, uint32_t op, spv_kind result, const spv_ref *x) {
  spv_kind kind = spv_kind_of(p, x[0]);
  switch (op) {
  case OpConvertFToU:
  case OpConvertFToS:
    return SPV_NODE(p, FORMULA, result, rounding_form(result, kind == F64, op == OpConvertFToS),
                    x[0]);
  case OpFConvert: return kind == result ? x[0] : SPV_NODE(p, FORMULA, result, "($t)$0", x[0]);
  case OpVectorTimesScalar:
  case OpMatrixTimesScalar: return spv_float(p, OpFMul, x[0], x[1], 0);
  case GlslSmoothStep: {
    spv_ref t = SPV_NODE(p, FORMULA, kind, "fmin$f(fmax$f(($2 - $0) / ($1 - $0), ($t)0), ($t)1)",
                         x[0], x[1], x[2]);
    return SPV_NODE(p, FORMULA, kind, "$0 * $0 * (3 - 2 * $0)", t);
  }
  default: return spv_float(p, op, x[0], x[1], x[2]);
  }
}

static bool is_loose_product(spv_printer *p, uint32_t id) {
  const spv_id *product = spv_id_of(p, id);
  return !product->is_precise && (product->op == OpFMul || product->op == OpVectorTimesScalar);
}

// A sum takes in a product that is its direct operand in the module, the right one first. That
// does not depend on any constant, so all variants of a shader round alike.
static bool fuse(spv_printer *p, const spv_instruction *in) {
  if (spv_id_of(p, in->result)->is_precise || spv_type_of(p, in->type)->width < 32) return false;
  uint32_t side = is_loose_product(p, spv_word(p, in, 1));
  if (!is_loose_product(p, in->operands[side])) return false;
  spv_value products = spv_operand(p, in, side), others = spv_operand(p, in, !side);
  spv_value result = spv_result(p, in);
  const char *form = in->op == OpFAdd ? "fma$f($0, $1, $2)"
                     : side           ? "fma$f(-$0, $1, $2)"
                                      : "fma$f($0, $1, -$2)";
  for (uint32_t i = 0; i < result.type->scalars; i++) {
    spv_ref product = spv_get(p, products, i);
    spv_require(p, spv_node_of(p, product).action == PRODUCT);
    result.scalars[i] = SPV_NODE(p, FORMULA, result.type->kind, form, spv_input(p, product, 0),
                                 spv_input(p, product, 1), spv_get(p, others, i));
  }
  return true;
}

void spv_on_floats(spv_printer *p, const spv_instruction *in) {
  if (in->op == OpFConvert && spv_type_of(p, in->type)->rows) {
    spv_convert_fragment(p, in);
  } else if ((in->op != OpFAdd && in->op != OpFSub) || !fuse(p, in)) {
    spv_each_lane(p, in, spv_float_lane, true);
  }
}

// The second part goes to the rest of a structure, or through a pointer.
void spv_split_float(spv_printer *p, const spv_instruction *in) {
  spv_value x = spv_operand(p, in, 0), result = spv_result(p, in);
  bool has_pointer = in->op == GlslModf || in->op == GlslFrexp;
  uint32_t count = x.type->scalars, first = 0;
  spv_ref scalars[4];
  spv_value second = {has_pointer ? spv_place_of(p, spv_word(p, in, 1)).type
                                  : spv_part(p, result.type, 1, &first),
                      scalars};
  spv_require(p, count <= 4 && second.type->scalars == count && second.type->width);
  for (uint32_t i = 0; i < count; i++) {
    spv_ref a = spv_widened(p, x.type, x.scalars[i], false), part, other;
    if (in->op == GlslModf || in->op == GlslModfStruct) {
      other = spv_float(p, GlslTrunc, a, 0, 0);
      part = SPV_NODE(p, FORMULA, spv_kind_of(p, a), "copysign$f($0 == $1 ? 0 : $0 - $1, $0)", a,
                      other);
    } else {
      other = SPV_NODE(p, FORMULA, U32, "$0 == 0 || $0 - $0 != 0 ? 0u : (u32)ilogb$f($0) + 1", a);
      part = SPV_NODE(p, FORMULA, spv_kind_of(p, a), "ldexp$f($0, -(i32)$1)", a, other);
      other = spv_resized(p, other, second.type->kind, true);
    }
    spv_set(p, result, i, spv_narrowed(p, x.type, part));
    scalars[i] = spv_narrowed(p, second.type, other);
    if (!has_pointer) spv_set(p, result, first + i, scalars[i]);
  }
  if (has_pointer) spv_store(p, spv_place_of(p, in->operands[1]), second, 0);
}

void spv_pack(spv_printer *p, const spv_instruction *in) {
  spv_value x = spv_operand(p, in, 0);
  uint32_t width = in->op == GlslPackSnorm4x8 || in->op == GlslPackUnorm4x8 ? 8 : 16;
  bool is_signed = in->op == GlslPackSnorm4x8 || in->op == GlslPackSnorm2x16;
  spv_ref word = spv_u32(p, 0);
  if (in->op == GlslPackHalf2x16)
    word = SPV_NODE(p, FORMULA, U32, "vg_pack_f16($0, $1)", spv_get(p, x, 0), spv_get(p, x, 1));
  for (uint32_t i = 0; i < 32 / width && in->op != GlslPackHalf2x16; i++) {
    spv_ref least = spv_real(p, F32, is_signed ? -1 : 0);
    spv_ref scale = spv_real(p, F32, (1u << (width - is_signed)) - 1);
    spv_ref field = SPV_NODE(p, FORMULA, U32, "(u32)(i32)rint$f(fmin$f(fmax$f($0, $1), 1.0f) * $2)",
                             spv_get(p, x, i), least, scale);
    field = spv_with(p, SHIFT_LEFT, spv_with(p, AND, field, (1u << width) - 1), i * width);
    word = spv_integer(p, OR, word, field);
  }
  spv_set(p, spv_result(p, in), 0, word);
}

void spv_unpack(spv_printer *p, const spv_instruction *in) {
  spv_ref word = spv_scalar_operand(p, in, 0);
  spv_value result = spv_result(p, in);
  uint32_t width = in->op == GlslUnpackSnorm4x8 || in->op == GlslUnpackUnorm4x8 ? 8 : 16;
  bool is_signed = in->op == GlslUnpackSnorm4x8 || in->op == GlslUnpackSnorm2x16;
  for (uint32_t i = 0; i < 32 / width; i++) {
    if (in->op == GlslUnpackHalf2x16) {
      spv_ref half = spv_with(p, SHIFT_RIGHT, word, i * width);
      spv_set(p, result, i, SPV_NODE(p, FORMULA, F32, "vg_from_f16($0)", half));
      continue;
    }
    spv_ref field = spv_with(p, SHIFT_LEFT, word, 32 - width - i * width);
    field = spv_with(p, is_signed ? SHIFT_SIGNED : SHIFT_RIGHT, field, 32 - width);
    spv_ref scale = spv_real(p, F32, (1u << (width - is_signed)) - 1);
    spv_set(p, result, i,
            SPV_NODE(p, FORMULA, F32, "fmax$f((float)(i32)$1 / $0, -1.0f)", scale, field));
  }
}
