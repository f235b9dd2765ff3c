// The loops that run a program's steps: one for each op, and one for a chain of cheap ones.
#ifndef VG_KERNELS_STEPS_H
#define VG_KERNELS_STEPS_H

#include "cpu/kernels/special.h"

typedef void (*op_loop)(real *out, const real *as, const real *bs, const real *cs, int64_t count,
                        bool past_cache);

// An ordinary store first reads the line that it will overwrite. The other kind needs whole lines.
FUNCTION bool can_store_past_cache(const void *to, int64_t bytes) {
  return HAS_STORE_PAST_CACHE && ((uintptr_t)to | (uintptr_t)bytes) % 64 == 0;
}

// The last, partial vector goes through the same code as the others, so that an element's result
// does not depend on its position.
#define OP(name, arity, formula)                                                                   \
  FUNCTION vector formula_##name(vector a, vector b, vector c) {                                   \
    (void)b, (void)c;                                                                              \
    return formula;                                                                                \
  }                                                                                                \
  KERNEL void loop_##name(real *out, const real *as, const real *bs, const real *cs,               \
                          int64_t count, bool past_cache) {                                        \
    int64_t i = 0;                                                                                 \
    for (; i + LANES <= count; i += LANES) {                                                       \
      const vector y = formula_##name(load(as + i), load(bs + i), load(cs + i));                   \
      if (__builtin_expect(past_cache, false)) {                                                   \
        fetch_next_page(as + i);                                                                   \
        fetch_next_page(bs + i);                                                                   \
        STORE_PAST_CACHE(out + i, y);                                                              \
      } else {                                                                                     \
        store(out + i, y);                                                                         \
      }                                                                                            \
    }                                                                                              \
    if (i < count) run_padded(loop_##name, out + i, as + i, bs + i, cs + i, count - i);            \
  }

KERNEL __attribute__((noinline)) void run_padded(op_loop loop, real *out, const real *as,
                                                 const real *bs, const real *cs, int64_t count) {
  real padded[3][LANES];
  store(padded[0], load_some(as, count));
  store(padded[1], load_some(bs, count));
  store(padded[2], load_some(cs, count));
  loop(padded[0], padded[0], padded[1], padded[2], LANES, false);
  store_some(out, load(padded[0]), count);
}

#include "elementwise.def"
#undef OP

static const op_loop op_loops[VG_OP_COUNT] = {
#define OP(name, arity, formula) loop_##name,
#include "elementwise.def"
#undef OP
};

// A chain keeps its running value in registers, so many elements at a time.
#define CHAIN_VECTORS (VECTOR_BITS == 512 ? 4 : 8)
#define CHAIN_LENGTH (CHAIN_VECTORS * LANES)

// Added to an op whose second argument is the running value.
#define SWAPPED VG_OP_COUNT

// `moves` is 0 for an operand that has one value, CHAIN_LENGTH times, and otherwise -1.
typedef struct {
  const real *operand;
  int64_t moves;
  int op;
} chain_link;

FUNCTION bool can_chain(int op) {
  return op == VG_OP_add || op == VG_OP_subtract || op == VG_OP_multiply || op == VG_OP_relu ||
         op == VG_OP_if_positive || op == VG_OP_maximum || op == VG_OP_minimum;
}

#define LINK_CASE(label, name, a, b)                                                               \
  case label:                                                                                      \
    UNROLLED for (int v = 0; v < vectors; v++) {                                                   \
      const vector other = load_some(operand + v * LANES, count);                                  \
      x[v] = formula_##name(a, b, other);                                                          \
    }                                                                                              \
    break;

// The first link only gives the value to start from.
FUNCTION void follow_chain(vector *x, const chain_link *link, const chain_link *end, int64_t at,
                           int vectors, int64_t count) {
  UNROLLED for (int v = 0; v < vectors; v++) {
    x[v] = load_some(link->operand + (at & link->moves) + v * LANES, count);
  }
  while (++link < end) {
    const real *operand = link->operand + (at & link->moves);
    switch (link->op) {
      LINK_CASE(VG_OP_add, add, x[v], other)
      LINK_CASE(VG_OP_subtract, subtract, x[v], other)
      LINK_CASE(VG_OP_multiply, multiply, x[v], other)
      LINK_CASE(VG_OP_relu, relu, x[v], other)
      LINK_CASE(VG_OP_if_positive, if_positive, x[v], other)
      LINK_CASE(VG_OP_maximum, maximum, x[v], other)
      LINK_CASE(VG_OP_minimum, minimum, x[v], other)
      LINK_CASE(VG_OP_maximum + SWAPPED, maximum, other, x[v])
      LINK_CASE(VG_OP_minimum + SWAPPED, minimum, other, x[v])
      LINK_CASE(VG_OP_subtract + SWAPPED, subtract, other, x[v])
      LINK_CASE(VG_OP_if_positive + SWAPPED, if_positive, other, x[v])
    default: __builtin_unreachable();
    }
  }
}

KERNEL void run_chain(real *out, const chain_link *links, const chain_link *end, int64_t count,
                      bool past_cache) {
  vector x[CHAIN_VECTORS];
  int64_t i = 0;
  for (; i + CHAIN_LENGTH <= count; i += CHAIN_LENGTH) {
    follow_chain(x, links, end, i, CHAIN_VECTORS, LANES);
    UNROLLED for (int v = 0; v < CHAIN_VECTORS; v++) {
      if (past_cache) STORE_PAST_CACHE(out + i + v * LANES, x[v]);
      if (!past_cache) store(out + i + v * LANES, x[v]);
    }
  }
  for (; i < count; i += LANES) {
    follow_chain(x, links, end, i, 1, count - i);
    store_some(out + i, x[0], count - i);
  }
}

#endif
