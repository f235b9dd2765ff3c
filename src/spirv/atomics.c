// Barriers, and atomic operations on words.
#include "spirv/printer.h"

enum { WORKGROUP_SCOPE = 2, SUBGROUP_SCOPE, INVOCATION_SCOPE };
enum { ORDERED = 0x1e, BUFFER_MEMORY = 0x40 };

// Operand `i` is a scope, and the next has the semantics.
static bool reaches_device(spv_printer *p, const spv_instruction *in, uint32_t i) {
  uint32_t scope = spv_constant_operand(p, in, i);
  return (scope < WORKGROUP_SCOPE || scope > INVOCATION_SCOPE) &&
         spv_constant_operand(p, in, i + 1) & BUFFER_MEMORY;
}

static void fence(spv_printer *p, const spv_instruction *in, uint32_t i) {
  spv_statement(p, EFFECT, reaches_device(p, in, i) ? "vg_fence_device()" : "vg_fence_group()");
}

void spv_barrier(spv_printer *p, const spv_instruction *in) {
  if (in->op == OpMemoryBarrier) {
    fence(p, in, 0);
    return;
  }
  if (reaches_device(p, in, 1)) fence(p, in, 1);
  if (spv_constant_operand(p, in, 0) == WORKGROUP_SCOPE) {
    spv_statement(p, EFFECT, SPV_BARRIER);
  } else if (p->request->language == SPV_CUDA) {
    SPV_NODE(p, EFFECT, VOID, "vg_meet($0)", spv_active_lanes(p));
  }
}

static const char *atomic_form(uint32_t op) {
  switch (op) {
  case OpAtomicLoad: return "$0";
  case OpAtomicStore:
  case OpAtomicExchange: return "vg_atomic(Exch, xchg)(&$0, $1)";
  case OpAtomicCompareExchange: return "vg_atomic(CAS, cmpxchg)(&$0, $2, $1)";
  case OpAtomicIIncrement:
  case OpAtomicIAdd: return "vg_atomic(Add, add)(&$0, $1)";
  case OpAtomicIDecrement:
  case OpAtomicISub: return "vg_atomic(Sub, sub)(&$0, $1)";
  case OpAtomicSMin: return "(u32)vg_atomic(Min, min)(&$0, (i32)$1)";
  case OpAtomicUMin: return "vg_atomic(Min, min)(&$0, $1)";
  case OpAtomicSMax: return "(u32)vg_atomic(Max, max)(&$0, (i32)$1)";
  case OpAtomicUMax: return "vg_atomic(Max, max)(&$0, $1)";
  case OpAtomicAnd: return "vg_atomic(And, and)(&$0, $1)";
  case OpAtomicOr: return "vg_atomic(Or, or)(&$0, $1)";
  default: return "vg_atomic(Xor, xor)(&$0, $1)";
  }
}

void spv_atomic(spv_printer *p, const spv_instruction *in) {
  spv_place place = spv_place_of(p, spv_word(p, in, 0));
  if (place.type->op != OpTypeInt || place.type->width != 32 ||
      (place.space != SHARED && place.space < BINDING))
    spv_refuse(p, in);
  spv_ref value = spv_u32(p, 1), expected = value;
  if (in->op == OpAtomicCompareExchange) {
    value = spv_scalar_operand(p, in, 4);
    expected = spv_scalar_operand(p, in, 5);
  } else if (in->count > 3) {
    value = spv_scalar_operand(p, in, 3);
  }
  const char *type = in->op == OpAtomicSMin || in->op == OpAtomicSMax ? "i32" : "u32";
  spv_ref word = spv_lvalue(p, place, in->op == OpAtomicLoad ? "volatile u32" : type);
  spv_ref call = SPV_NODE(p, PHRASE, WORDS, atomic_form(in->op), word, value, expected);
  bool is_ordered = spv_constant_operand(p, in, 2) & ORDERED;
  if (is_ordered) fence(p, in, 1);
  spv_ref old = SPV_NODE(p, EFFECT, U32, place.space == BINDING ? "$0 ? $1 : 0u" : "$1",
                         spv_is_inside(p, place, 4), call);
  if (is_ordered) fence(p, in, 1);
  if (in->op != OpAtomicStore) spv_set(p, spv_result(p, in), 0, old);
}
