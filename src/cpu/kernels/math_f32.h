// Functions of f32 vectors that series.def lacks, or builds on.
#ifndef VG_KERNELS_MATH_F32_H
#define VG_KERNELS_MATH_F32_H

// Adding this rounds to a whole number, and leaves that in the low bits.
#define ROUNDER 0x1.8p23
#define LOG_2 0.6931471805599453
#define LARGEST_REDUCED_ANGLE 12800

FUNCTION vector small_expm1(vector x);

// exp(x) = 2^n exp(r). Results too small to be normal are zero, as on a GPU; subnormals are slow on
// many processors.
FUNCTION vector v_exp(vector x) {
  const vector least = K(-87.33), bounded = LARGER(least, SMALLER(K(89), x));
  vector rounded = FMA(bounded, K(1.4426950408889634), K(ROUNDER));
  vector n = rounded - K(ROUNDER);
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
  return (vector)(((mask)exponent_bits(x) >> 23) + (mask)K(ROUNDER)) - K(ROUNDER);
}

// sin(x + quarters * pi / 2). That quarter turn is in five parts, of which the first four times the
// count of them are exact.
FUNCTION vector shifted_sine(vector x, uint32_t quarters) {
  static const double parts[] = {0x1.92p+0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68cp-39, 0x1.1a6264p-54};
  const vector size = v_abs(x), rounded = FMA(size, K(0.6366197723675814), K(ROUNDER));
  vector r = size;
  UNROLLED for (int i = 0; i < 5; i++) r = FMA(rounded - K(ROUNDER), K(-parts[i]), r);
  const vector z = r * r;
  const vector odd =
      FMA(FMA(FMA(K(1.0 / 362880), z, K(-1.0 / 5040)), z, K(1.0 / 120)), z, K(-1.0 / 6));
  const vector even =
      FMA(FMA(FMA(K(-1.0 / 3628800), z, K(1.0 / 40320)), z, K(-1.0 / 720)), z, K(1.0 / 24));
  const words turn = (words)rounded + quarters;
  const words sign = (quarters == 0 ? turn << 30 ^ (words)x : turn << 30) & 0x80000000U;
  vector result = PICK((turn & 1) == 0, FMA(odd * z, r, r), FMA(FMA(even, z, K(-0.5)), z, K(1)));
  result = (vector)((words)result ^ sign);
  const mask is_near = (mask)LT(size, K(LARGEST_REDUCED_ANGLE));
  for (int i = in_every_lane(is_near) ? LANES : 0; i < LANES; i++) {
    if (!is_near[i]) result[i] = quarters == 0 ? sinf(x[i]) : cosf(x[i]);
  }
  return result;
}

FUNCTION vector v_sin(vector x) { return shifted_sine(x, 0); }
FUNCTION vector v_cos(vector x) { return shifted_sine(x, 1); }

// |a|^b by way of f64, so that a power which f32 holds is exact. It is `usual` for a normal number
// that gives one.
FUNCTION vector power_of_size(vector a, vector b, mask *usual) {
  typedef double wide __attribute__((vector_size(VECTOR_BITS / 4)));
  const vector size = v_abs(a), mantissa = v_nearest_mantissa(size);
  const wide m = __builtin_convertvector(mantissa, wide), s = (m - 1) / (m + 1), z = s * s;
  wide series = z * (1.0 / 13) + 1.0 / 11;
  UNROLLED for (int odd = 9; odd > 0; odd -= 2) series = series * z + 1.0 / odd;
  const wide log2 =
      __builtin_convertvector(v_nearest_exponent(size), wide) + series * s * (2 / LOG_2);
  const wide y = __builtin_convertvector(b, wide) * log2;
  const vector rounded = __builtin_convertvector(y, vector) + K(ROUNDER), n = rounded - K(ROUNDER);
  const wide r = (y - __builtin_convertvector(n, wide)) * LOG_2;
  series = r * (1.0 / 9) + 1;
  UNROLLED for (int k = 8; k > 0; k--) series = series * (r * (1.0 / k)) + 1;
  *usual = (mask)LE(K(0x1p-126), size) & (mask)LT(size, V_INFINITY) & (mask)LT(v_abs(n), K(126));
  return (vector)((words) __builtin_convertvector(series, vector) +
                  (((words)rounded & (words)*usual) << 23));
}

#include "series.def"

#endif
