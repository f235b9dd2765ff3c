// A subgroup is a warp in CUDA, and one thread in OpenCL.
#include <math.h>

#include "spirv/printer.h"

enum { REDUCE, INCLUSIVE_SCAN, EXCLUSIVE_SCAN, CLUSTERED_REDUCE };

static uint32_t lanes(const spv_printer *p) { return spv_subgroup_size(p->request->language); }

spv_ref spv_active_lanes(spv_printer *p) {
  if (lanes(p) == 1) return spv_u32(p, 1);
  if (p->open_branches || p->edges.count) return spv_add(p, READ, U32, "vg_active()", NULL, 0);
  if (p->group_size[0] * p->group_size[1] * p->group_size[2] % lanes(p) == 0)
    return spv_u32(p, UINT32_MAX);
  return spv_add(p, READ, U32, "vg_ballot(0xffffffffu, 1)", NULL, 0);
}

spv_ref spv_butterfly(spv_printer *p, spv_ref x, uint32_t bit) {
  return SPV_NODE(p, READ, spv_kind_of(p, x), "vg_butterfly($0, $1)", x, spv_u32(p, bit));
}

static spv_ref from_lane(spv_printer *p, spv_ref active, spv_ref x, spv_ref lane) {
  if (lanes(p) == 1) return x;
  spv_kind kind = spv_kind_of(p, x);
  const char *form = kind == BOOL ? "vg_shuffle($0, (u32)$1, $2) != 0" : "vg_shuffle($0, $1, $2)";
  return SPV_NODE(p, READ, kind, form, active, x, spv_resized(p, lane, U32, false));
}

static spv_ref ballot(spv_printer *p, spv_ref active, spv_ref vote) {
  spv_require(p, spv_kind_of(p, vote) == BOOL);
  if (lanes(p) == 1) return spv_bits(p, vote);
  return SPV_NODE(p, READ, U32, "vg_ballot($0, $1)", active, vote);
}

static spv_ref on_word(spv_printer *p, uint32_t op, spv_ref word) {
  return spv_integer_lane(p, op, U32, (spv_ref[4]){word});
}

// The lanes before this one, and with `also_own` this one too.
static spv_ref lanes_below(spv_printer *p, bool also_own) {
  return spv_with(p, SUBTRACT, spv_integer(p, SHIFT_LEFT, spv_u32(p, 1 + also_own), spv_lane(p)),
                  1);
}

static spv_ref equals_first(spv_printer *p, spv_ref active, spv_value x) {
  spv_ref all = spv_literal(p, BOOL, 1), first = on_word(p, GlslFindILsb, active);
  for (uint32_t i = 0; i < x.type->scalars; i++) {
    spv_ref own = spv_widened(p, x.type, x.scalars[i], false);
    spv_ref other = from_lane(p, active, own, first);
    all = spv_integer(p, AND, all,
                      x.type->is_float ? spv_float(p, OpFOrdEqual, own, other, 0)
                                       : spv_integer(p, EQUAL, own, other));
  }
  return all;
}

void spv_vote(spv_printer *p, const spv_instruction *in) {
  spv_value result = spv_result(p, in);
  spv_ref active = spv_active_lanes(p);
  if (in->op == OpGroupNonUniformElect) {
    spv_ref earlier = spv_integer(p, AND, active, lanes_below(p, false));
    spv_set(p, result, 0, spv_with(p, EQUAL, earlier, 0));
    return;
  }
  spv_ref vote = in->op == OpGroupNonUniformAllEqual
                     ? equals_first(p, active, spv_operand(p, in, 1))
                     : spv_scalar_operand(p, in, 1);
  spv_ref votes = ballot(p, active, vote);
  if (in->op == OpGroupNonUniformBallot) {
    spv_fill_with_zeros(p, result.type, result.scalars);
  } else if (in->op == OpGroupNonUniformAny) {
    votes = spv_not(p, spv_with(p, EQUAL, votes, 0));
  } else {
    votes = spv_integer(p, EQUAL, votes, active);
  }
  spv_set(p, result, 0, votes);
}

void spv_read_ballot(spv_printer *p, const spv_instruction *in) {
  bool counts = in->op == OpGroupNonUniformBallotBitCount;
  spv_ref votes = spv_scalar_operand(p, in, counts ? 2 : 1), y;
  votes = spv_with(p, AND, votes, ((uint64_t)1 << lanes(p)) - 1);
  if (counts) {
    uint32_t form = in->operands[1];
    if (form != REDUCE) votes = spv_integer(p, AND, votes, lanes_below(p, form == INCLUSIVE_SCAN));
    y = on_word(p, OpBitCount, votes);
  } else if (in->op >= OpGroupNonUniformBallotFindLSB) {
    y = on_word(p, in->op == OpGroupNonUniformBallotFindLSB ? GlslFindILsb : GlslFindUMsb, votes);
  } else {
    y = in->op == OpGroupNonUniformInverseBallot ? spv_lane(p) : spv_scalar_operand(p, in, 2);
    y = spv_with(p, EQUAL, spv_with(p, AND, spv_integer(p, SHIFT_RIGHT, votes, y), 1), 1);
  }
  spv_set(p, spv_result(p, in), 0, y);
}

static spv_ref source_lane(spv_printer *p, const spv_instruction *in, spv_ref active) {
  if (in->op == OpGroupNonUniformBroadcastFirst) return on_word(p, GlslFindILsb, active);
  spv_ref given = spv_resized(p, spv_scalar_operand(p, in, 2), U32, false), own = spv_lane(p);
  switch (in->op) {
  case OpGroupNonUniformShuffleXor: return spv_integer(p, XOR, own, given);
  case OpGroupNonUniformShuffleUp: return spv_integer(p, SUBTRACT, own, given);
  case OpGroupNonUniformShuffleDown: return spv_integer(p, ADD, own, given);
  case OpGroupNonUniformQuadBroadcast:
    return spv_integer(p, ADD, spv_with(p, AND, own, ~3u), given);
  case OpGroupNonUniformQuadSwap: return spv_integer(p, XOR, own, spv_with(p, ADD, given, 1));
  default: return given;
  }
}

void spv_exchange(spv_printer *p, const spv_instruction *in) {
  if (in->op >= OpGroupNonUniformQuadBroadcast && lanes(p) < 4) spv_refuse(p, in);
  spv_value x = spv_operand(p, in, 1), result = spv_result(p, in);
  spv_ref active = spv_active_lanes(p), source = source_lane(p, in, active);
  for (uint32_t i = 0; i < x.type->scalars; i++)
    spv_set(p, result, i, from_lane(p, active, x.scalars[i], source));
}

static uint32_t combining_op(uint32_t op) {
  static const uint32_t ops[] = {OpIAdd,       OpFAdd,       OpIMul,       OpFMul,
                                 GlslSMin,     GlslUMin,     GlslFMin,     GlslSMax,
                                 GlslUMax,     GlslFMax,     OpBitwiseAnd, OpBitwiseOr,
                                 OpBitwiseXor, OpBitwiseAnd, OpBitwiseOr,  OpBitwiseXor};
  return ops[op - OpGroupNonUniformIAdd];
}

// For a widened number, which is narrowed afterwards.
static spv_ref identity(spv_printer *p, uint32_t op, const spv_type *type, spv_kind kind) {
  uint64_t sign = (uint64_t)1 << (type->width - 1);
  switch (op) {
  case OpIMul: return spv_literal(p, kind, 1);
  case OpFMul: return spv_real(p, kind, 1);
  case GlslFMin: return spv_real(p, kind, INFINITY);
  case GlslFMax: return spv_real(p, kind, -INFINITY);
  case GlslSMin: return spv_literal(p, kind, sign - 1);
  case GlslSMax: return spv_literal(p, kind, sign);
  case GlslUMin:
  case OpBitwiseAnd: return spv_literal(p, kind, UINT64_MAX);
  default: return spv_literal(p, kind, 0);
  }
}

static spv_ref combined(spv_printer *p, uint32_t op, spv_ref a, spv_ref b) {
  spv_kind kind = spv_kind_of(p, a);
  bool is_float = op == OpFAdd || op == OpFMul || op == GlslFMin || op == GlslFMax;
  return (is_float ? spv_float_lane : spv_integer_lane)(p, op, kind, (spv_ref[4]){a, b});
}

static spv_ref exists(spv_printer *p, spv_ref lane) { return spv_with(p, BELOW, lane, lanes(p)); }

// Any lanes may be missing, so each follows a link to an earlier one, twice as far at each step.
static spv_ref inclusive_scan(spv_printer *p, uint32_t op, spv_ref active, spv_ref x, spv_ref link,
                              uint32_t size) {
  for (uint32_t reach = 1; reach < size; reach *= 2) {
    spv_ref has_link = exists(p, link), source = spv_select(p, has_link, link, spv_lane(p));
    x = spv_select(p, has_link, combined(p, op, from_lane(p, active, x, source), x), x);
    link = from_lane(p, active, link, source);
  }
  return x;
}

void spv_scan(spv_printer *p, const spv_instruction *in) {
  spv_value values = spv_operand(p, in, 2), result = spv_result(p, in);
  uint32_t form = in->operands[1], op = combining_op(in->op);
  uint32_t size = form == CLUSTERED_REDUCE ? spv_constant_operand(p, in, 3) : lanes(p);
  if (form > CLUSTERED_REDUCE || !size || size > lanes(p) || size & (size - 1)) spv_refuse(p, in);
  spv_require(p, result.type == values.type);
  spv_ref active = spv_active_lanes(p), first = spv_with(p, AND, spv_lane(p), 0 - size);
  spv_ref cluster = spv_integer(p, SHIFT_LEFT, spv_u32(p, ((uint64_t)1 << size) - 1), first);
  cluster = spv_integer(p, AND, cluster, active);
  spv_ref link = on_word(p, GlslFindUMsb, spv_integer(p, AND, cluster, lanes_below(p, false)));
  bool reduces = form == REDUCE || form == CLUSTERED_REDUCE;
  bool is_simple = reduces && active == spv_u32(p, UINT32_MAX);
  for (uint32_t i = 0; i < values.type->scalars; i++) {
    spv_ref x = spv_widened(p, values.type, values.scalars[i], op == GlslSMin || op == GlslSMax);
    for (uint32_t bit = 1; bit < size && is_simple; bit *= 2) {
      spv_ref other = from_lane(p, active, x, spv_with(p, XOR, spv_lane(p), bit));
      x = combined(p, op, x, other);
    }
    if (!is_simple) x = inclusive_scan(p, op, active, x, link, size);
    if (reduces && !is_simple) x = from_lane(p, active, x, on_word(p, GlslFindUMsb, cluster));
    if (form == EXCLUSIVE_SCAN) {
      spv_ref none = identity(p, op, values.type, spv_kind_of(p, x)), has_link = exists(p, link);
      x = from_lane(p, active, x, spv_select(p, has_link, link, spv_lane(p)));
      x = spv_select(p, has_link, x, none);
    }
    result.scalars[i] = spv_narrowed(p, values.type, x);
  }
}
