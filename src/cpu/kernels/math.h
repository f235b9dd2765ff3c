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

// R differs from C only in giving NaN for more negative bases. Squares and their gradients are
// most powers, and need no call.
FUNCTION vector v_pow(vector a, vector b) {
  const mask is_low = (mask)OR(EQ(b, K(2)), EQ(b, K(1))), base = (mask)a, power = (mask)b;
  const vector low = PICK(EQ(b, K(2)), a * a, a + K(0));
  if (in_every_lane(is_low)) return low;
  for (int i = 0; i < LANES; i++) {
    if (is_low[i] || (i > 0 && base[i] == base[i - 1] && power[i] == power[i - 1])) {
      a[i] = is_low[i] ? low[i] : a[i - 1];
      continue;
    }
    bool whole = b[i] - floor(b[i]) == 0;
    a[i] = a[i] < 0 && !whole ? (real)NAN : BY_TYPE(powf, pow)(a[i] == 0 ? 0 : a[i], b[i]);
  }
  return a;
}

#ifndef v_sqrt
BY_LANE(v_sqrt, sqrt)
#endif
BY_LANE(v_sin, BY_TYPE(sinf, sin))
BY_LANE(v_cos, BY_TYPE(cosf, cos))
BY_LANE(v_lgamma, lgamma)
BY_LANE(v_digamma, vg_digamma)

#if REAL_BITS == 64

static inline double normal_cdf(double x) { return 0.5 * erfc(-x * 0.70710678118654752); }
#include "cpu/kernels/math_f64.h"
BY_LANE(v_tanh, tanh)
BY_LANE(v_pnorm, normal_cdf)

#else

FUNCTION vector small_expm1(vector x);

// exp(x) = 2^n exp(r). Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
// Results too small to be normal are zero, as on a GPU; subnormals are slow on many processors.
FUNCTION vector v_exp(vector x) {
  const vector least = K(-87.33), bounded = LARGER(least, SMALLER(K(89), x));
  vector rounded = FMA(bounded, K(1.4426950408889634), K(12582912.0));
  vector n = rounded - K(12582912.0);
  vector r = FMA(n, K(2.1219444005469057e-4), FMA(n, K(-0.693359375), bounded));
#if VECTOR_BITS == 512
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, least, _CMP_NLT_UQ), small_expm1(r) + K(1),
                                n);
#else
  words half = (words)rounded >> 1, rest = (words)rounded - half;
  vector result = (small_expm1(r) + K(1)) * (vector)((half + 127) << 23);
  return PICK(LT(x, least), K(0), result * (vector)((rest + 127) << 23));
#endif
}

// x is mantissa * 2^exponent, with the mantissa from sqrt(1/2) to sqrt(2).
FUNCTION words exponent_bits(vector x) { return ((words)x - 0x3f3504f3U) & 0xff800000U; }
FUNCTION vector v_nearest_mantissa(vector x) { return (vector)((words)x - exponent_bits(x)); }
FUNCTION vector v_nearest_exponent(vector x) {
  return (vector)(((mask)exponent_bits(x) >> 23) + (mask)K(12582912.0)) - K(12582912.0);
}

#include "series.def"

#endif
#endif
