// Nodes of integers and booleans, folded where their operands allow. All are unsigned in the text,
// and none has an undefined result.
#include "spirv/printer.h"

static const char *const forms[] = {[ADD] = "$0 + $1",
                                    [SUBTRACT] = "$0 - $1",
                                    [MULTIPLY] = "$0 * $1",
                                    [DIVIDE] = "$0 / $1",
                                    [REMAINDER] = "$0 % $1",
                                    [AND] = "$0 & $1",
                                    [OR] = "$0 | $1",
                                    [XOR] = "$0 ^ $1",
                                    [SHIFT_LEFT] = "$0 << $1",
                                    [SHIFT_RIGHT] = "$0 >> $1",
                                    [SHIFT_SIGNED] = "($t)(($s)$0 >> $1)",
                                    [LEAST] = "min($0, $1)",
                                    [EQUAL] = "$0 == $1",
                                    [BELOW] = "$0 < $1",
                                    [BELOW_SIGNED] = "($s)$0 < ($s)$1",
                                    [JOIN] = "(u64)$1 << 32 | $0",
                                    [LOW] = "(u32)$0",
                                    [HIGH] = "(u32)($0 >> 32)"};

static uint64_t folded(spv_action action, uint64_t a, uint64_t b, uint64_t ones) {
  uint64_t sign = ones / 2 + 1;
  switch (action) {
  case ADD: return a + b;
  case SUBTRACT: return a - b;
  case MULTIPLY: return a * b;
  case DIVIDE: return a / (b ? b : 1);
  case REMAINDER: return a % (b ? b : 1);
  case AND: return a & b;
  case OR: return a | b;
  case XOR: return a ^ b;
  case SHIFT_LEFT: return a << b % 64;
  case SHIFT_RIGHT: return a >> b % 64;
  case SHIFT_SIGNED: return a >> b % 64 | (a & sign ? ~(ones >> b % 64) : 0);
  case LEAST: return a < b ? a : b;
  case EQUAL: return a == b;
  case BELOW: return a < b;
  case BELOW_SIGNED: return (a ^ sign) < (b ^ sign);
  default: return b << 32 | a;
  }
}

// The most that a result can be, if its operands are at most `a` and `b`.
static uint64_t bound(spv_action action, uint64_t a, uint64_t b, bool b_is_exact, uint64_t ones) {
  switch (action) {
  case ADD: return a <= ones - b ? a + b : ones;
  case MULTIPLY: return b && a <= ones / b ? a * b : ones;
  case DIVIDE:
  case SHIFT_RIGHT: return b_is_exact ? folded(action, a, b, ones) : a;
  case REMAINDER: return a < b ? a : b - 1;
  case AND:
  case LEAST: return a < b ? a : b;
  case JOIN: return b << 32 | a;
  default: return ones;
  }
}

spv_ref spv_with(spv_printer *p, spv_action action, spv_ref a, uint64_t b) {
  return spv_integer(p, action, a, spv_literal(p, spv_kind_of(p, a), b));
}

spv_ref spv_not(spv_printer *p, spv_ref a) { return spv_with(p, XOR, a, UINT64_MAX); }

spv_ref spv_without_literal(spv_printer *p, spv_ref sum, uint64_t *literal) {
  *literal = 0;
  bool has_one =
      spv_node_of(p, sum).action == ADD && spv_is_literal(p, spv_input(p, sum, 1), literal);
  return has_one ? spv_input(p, sum, 0) : sum;
}

// Moves the literals of sums outward, where they become the offsets of loads and stores.
static spv_ref regrouped(spv_printer *p, spv_action action, spv_ref a, spv_ref b) {
  uint64_t in_a, in_b, k = 0;
  spv_ref x = spv_without_literal(p, a, &in_a), y = spv_without_literal(p, b, &in_b);
  bool is_literal = spv_is_literal(p, b, &k);
  if (action == ADD && is_literal) return in_a ? spv_with(p, ADD, x, in_a + k) : 0;
  if (action == ADD)
    return in_a || in_b ? spv_with(p, ADD, spv_integer(p, ADD, x, y), in_a + in_b) : 0;
  if (!in_a || !k) return 0;
  if (action == MULTIPLY) return spv_with(p, ADD, spv_integer(p, MULTIPLY, x, b), in_a * k);
  bool may_wrap = spv_node_of(p, a).bits == spv_all_ones(spv_kind_of(p, a));
  if ((action != DIVIDE && action != REMAINDER) || may_wrap || in_a % k) return 0;
  return spv_with(p, ADD, spv_integer(p, action, x, b), action == DIVIDE ? in_a / k : 0);
}

// Returns 0 if nothing is simpler than the node itself.
static spv_ref simplified(spv_printer *p, spv_action action, spv_ref a, spv_ref b, uint64_t k) {
  spv_node x = spv_node_of(p, a);
  uint64_t ones = spv_all_ones(x.kind), inner;
  switch (action) {
  case SUBTRACT: return spv_with(p, ADD, a, 0 - k);
  case MULTIPLY: return k == 0 ? b : k == 1 ? a : 0;
  case DIVIDE: return k == 1 ? a : x.bits < k ? spv_literal(p, x.kind, 0) : 0;
  case REMAINDER: return k == 1 ? spv_literal(p, x.kind, 0) : x.bits < k ? a : 0;
  case AND: return k == 0 ? b : x.bits <= k && (k & (k + 1)) == 0 ? a : 0;
  case OR: return k == 0 ? a : k == ones ? b : 0;
  case LEAST: return k == 0 ? b : x.bits <= k ? a : 0;
  case BELOW: return k == 0 || x.bits < k ? spv_literal(p, BOOL, k != 0) : 0;
  case BELOW_SIGNED: return 0;
  case JOIN:
    return k == 0 && x.action == LOW && spv_node_of(p, spv_input(p, a, 0)).bits <= ones
               ? spv_input(p, a, 0)
               : 0;
  case EQUAL:
    if (x.bits < k) return spv_literal(p, BOOL, 0);
    // A boolean that went through an integer.
    if (k == 0 && x.action == SELECT && spv_input(p, a, 2) == b &&
        spv_is_literal(p, spv_input(p, a, 1), &inner))
      return spv_not(p, spv_input(p, a, 0));
    return 0;
  case XOR:
    if (x.action == XOR && spv_input(p, a, 1) == b) return spv_input(p, a, 0);
    return k == 0 ? a : 0;
  default: return k == 0 ? a : 0;
  }
}

spv_ref spv_integer(spv_printer *p, spv_action action, spv_ref a, spv_ref b) {
  spv_kind kind = spv_kind_of(p, a);
  uint64_t ones = spv_all_ones(kind), x, y = 0;
  if (action >= SHIFT_LEFT && action <= SHIFT_SIGNED)
    b = spv_with(p, AND, spv_resized(p, b, kind, false), kind == U64 ? 63 : 31);
  spv_require(p, kind >= BOOL && kind <= U64 && spv_kind_of(p, b) == kind);
  spv_require(p, kind != BOOL || (action >= AND && action <= XOR) || action == EQUAL);
  if ((action == DIVIDE || action == REMAINDER) && !(spv_is_literal(p, b, &y) && y))
    b = spv_select(p, spv_with(p, EQUAL, b, 0), spv_literal(p, kind, 1), b);
  spv_kind result = action == JOIN ? U64 : action >= EQUAL ? BOOL : kind;
  bool a_is_literal = spv_is_literal(p, a, &x), b_is_literal = spv_is_literal(p, b, &y);
  if (a_is_literal && b_is_literal) return spv_literal(p, result, folded(action, x, y, ones));
  bool commutes = action == ADD || action == MULTIPLY || (action >= AND && action <= XOR) ||
                  action == LEAST || action == EQUAL;
  if (a_is_literal && commutes) return spv_integer(p, action, b, a);
  if (a_is_literal && action == BELOW && spv_node_of(p, b).bits <= x)
    return spv_literal(p, BOOL, 0);
  if (action == JOIN && spv_node_of(p, a).action == LOW && spv_node_of(p, b).action == HIGH &&
      spv_input(p, a, 0) == spv_input(p, b, 0))
    return spv_input(p, a, 0);
  spv_ref ref = b_is_literal ? simplified(p, action, a, b, y) : 0;
  if (!ref) ref = regrouped(p, action, a, b);
  if (ref) return ref;

  const char *form = forms[action];
  if (b_is_literal && action == XOR && y == ones) form = kind == BOOL ? "!$0" : "~$0";
  if (b_is_literal && action == JOIN && y == 0) form = "(u64)$0";
  ref = SPV_NODE(p, action, result, form, a, b);
  p->nodes.at[ref].bits = bound(action, spv_node_of(p, a).bits, spv_node_of(p, b).bits,
                                b_is_literal, spv_all_ones(result));
  return ref;
}

spv_ref spv_half_of(spv_printer *p, spv_action low_or_high, spv_ref a) {
  spv_node node = spv_node_of(p, a);
  spv_require(p, node.kind == U64);
  if (node.action == LITERAL) return spv_u32(p, low_or_high == LOW ? node.bits : node.bits >> 32);
  if (node.action == JOIN) return spv_input(p, a, low_or_high == HIGH);
  return SPV_NODE(p, low_or_high, U32, forms[low_or_high], a);
}

spv_ref spv_resized(spv_printer *p, spv_ref a, spv_kind kind, bool is_signed) {
  spv_require(p, kind == U32 || kind == U64);
  if (spv_kind_of(p, a) == kind) return a;
  if (kind == U32) return spv_half_of(p, LOW, a);
  if (!is_signed || spv_node_of(p, a).bits <= INT32_MAX) return spv_with(p, JOIN, a, 0);
  uint64_t bits;
  if (spv_is_literal(p, a, &bits)) return spv_with(p, JOIN, a, UINT32_MAX);
  return SPV_NODE(p, FORMULA, U64, "(u64)(i32)$0", a);
}

spv_ref spv_select(spv_printer *p, spv_ref condition, spv_ref yes, spv_ref no) {
  spv_node test = spv_node_of(p, condition), a = spv_node_of(p, yes), b = spv_node_of(p, no);
  spv_require(p, test.kind == BOOL && a.kind == b.kind);
  uint64_t bits;
  if (test.action == LITERAL || yes == no) return test.bits ? yes : no;
  if (test.action == XOR && spv_is_literal(p, spv_input(p, condition, 1), &bits))
    return spv_select(p, spv_input(p, condition, 0), no, yes);
  if (a.kind == BOOL && a.action == LITERAL && b.action == LITERAL)
    return a.bits ? condition : spv_not(p, condition);
  spv_ref ref = SPV_NODE(p, SELECT, a.kind, "$0 ? $1 : $2", condition, yes, no);
  p->nodes.at[ref].bits = a.bits > b.bits ? a.bits : b.bits;
  return ref;
}

spv_ref spv_bitcast(spv_printer *p, spv_ref a, spv_kind kind) {
  static const char *const casts[] = {
      [U32] = "vg_u32($0)", [U64] = "vg_u64($0)", [F32] = "vg_f32($0)", [F64] = "vg_f64($0)"};
  spv_node node = spv_node_of(p, a);
  if (node.kind == kind) return a;
  spv_require(p, kind >= U32 && kind <= F64 && node.kind >= U32 && node.kind <= F64 &&
                     spv_all_ones(kind) == spv_all_ones(node.kind));
  if (node.action == LITERAL) return spv_literal(p, kind, node.bits);
  if (node.action == BITCAST) return spv_input(p, a, 0);
  return SPV_NODE(p, BITCAST, kind, casts[kind], a);
}

spv_ref spv_bits(spv_printer *p, spv_ref a) {
  spv_kind kind = spv_kind_of(p, a);
  if (kind == BOOL) return spv_select(p, a, spv_u32(p, 1), spv_u32(p, 0));
  return spv_bitcast(p, a, kind == U64 || kind == F64 ? U64 : U32);
}
