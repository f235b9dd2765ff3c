// The words of elementwise.def, for this file's vectors. The common functions are vector code;
// the rest go through the C library one lane at a time.
#ifndef VG_KERNELS_MATH_H
#define VG_KERNELS_MATH_H

#include "cpu/kernels/half.h"

#define VECTOR vector
#define LT(a, b) ((a) < (b))
#define LE(a, b) ((a) <= (b))
#define EQ(a, b) ((a) == (b))
#define OR(p, q) ((p) | (q))
#define IS_NAN(x) ((x) != (x))
#define VERDICT(test, a, b) PICK(OR(IS_NAN(a), IS_NAN(b)), V_NAN, PICK(test, K(1), K(0)))
#define V_INFINITY K(INFINITY)
#define V_NAN K(NAN)

// A lane that repeats the last one, as padding and a single number do, is not computed again.
#define BY_LANE(name, scalar)                                                                      \
  FUNCTION vector name(vector x) {                                                                 \
    const mask bits = (mask)x;                                                                     \
    for (int i = 0; i < LANES; i++)                                                                \
      x[i] = i > 0 && bits[i] == bits[i - 1] ? x[i - 1] : (real)scalar(x[i]);                      \
    return x;                                                                                      \
  }

FUNCTION vector v_abs(vector x) { return (vector)((mask)x & ~(mask)K(-0.0)); }
FUNCTION vector v_divide(vector a, vector b) { return a / b; }

FUNCTION bool in_every_lane(mask holds) {
  real_bits all = -1;
  UNROLLED for (int i = 0; i < LANES; i++) all &= holds[i];
  return all != 0;
}

#ifndef v_sqrt
BY_LANE(v_sqrt, sqrt)
#endif
BY_LANE(v_lgamma, lgamma)
BY_LANE(v_digamma, vg_digamma)

// From this size on, every number is whole. Ties go to the even one, and a zero keeps its sign.
#define LEAST_WITHOUT_FRACTION BY_TYPE(0x1p23, 0x1p52)
FUNCTION vector v_round(vector x) {
  const vector size = v_abs(x),
               whole = (size + K(LEAST_WITHOUT_FRACTION)) - K(LEAST_WITHOUT_FRACTION);
  return PICK(LT(size, K(LEAST_WITHOUT_FRACTION)), (vector)((mask)whole | ((mask)x ^ (mask)size)),
              x);
}

FUNCTION vector v_floor(vector x) { return PICK(LT(x, v_round(x)), v_round(x) - K(1), v_round(x)); }

#if REAL_BITS == 64
static inline double normal_cdf(double x) { return 0.5 * erfc(-x * 0.70710678118654752); }
#include "cpu/kernels/math_f64.h"
BY_LANE(v_sin, sin)
BY_LANE(v_cos, cos)
BY_LANE(v_tanh, tanh)
BY_LANE(v_pnorm, normal_cdf)
#else
#include "cpu/kernels/math_f32.h"
#endif

// R differs from C only in giving NaN for more negative bases. Squares and their gradients are
// most powers.
FUNCTION vector v_pow(vector a, vector b) {
  mask is_done = (mask)OR(EQ(b, K(2)), EQ(b, K(1)));
  vector result = PICK(EQ(b, K(2)), a * a, a + K(0));
  if (in_every_lane(is_done)) return result;
  const mask is_whole = (mask)EQ(b - v_round(b), K(0));
#if REAL_BITS == 32
  mask is_usual;
  const vector size = power_of_size(a, b, &is_usual);
  const vector of_negative = PICK(EQ(v_round(b * K(0.5)) * K(2), b), size, -size);
  const mask vanishes = (mask)EQ(a, K(0)) & (mask)LT(K(0), b);
  const vector usual = PICK(LT(a, K(0)), pick(is_whole, of_negative, V_NAN), size);
  result = pick(is_done, result, pick(vanishes, K(0), usual));
  is_done |= is_usual | vanishes;
  if (in_every_lane(is_done)) return result;
#endif
  const mask base = (mask)a, power = (mask)b;
  for (int i = 0; i < LANES; i++) {
    if (is_done[i]) continue;
    if (i > 0 && base[i] == base[i - 1] && power[i] == power[i - 1]) {
      result[i] = result[i - 1];
    } else {
      result[i] =
          a[i] < 0 && !is_whole[i] ? (real)NAN : BY_TYPE(powf, pow)(a[i] == 0 ? 0 : a[i], b[i]);
    }
  }
  return result;
}

#endif
