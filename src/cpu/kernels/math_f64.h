// Exponentials and logarithms of f64 vectors, within one unit in the last place, subnormals too.
#ifndef VG_KERNELS_MATH_F64_H
#define VG_KERNELS_MATH_F64_H

typedef uint64_t long_words __attribute__((vector_size(VECTOR_BITS / 8)));

// log(2) in two parts, of which the first times any exponent is exact.
#define LOG_2_HIGH 0x1.62e42feep-1
#define LOG_2_LOW 0x1.a39ef35793c76p-33
// Adding this rounds to a whole number, and leaves that in the low bits.
#define ROUNDER 0x1.8p52

FUNCTION vector power_of_two(vector whole) {
  return (vector)((long_words)(whole + K(ROUNDER + 1023)) << 52);
}

// exp(x) = 2^n (1 + r + tail), where 1 + r + tail is also head + rest.
typedef struct {
  vector n, r, tail, head, rest;
} exp_parts;

FUNCTION exp_parts split_exp(vector x) {
  static const double taylor[] = {1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880,
                                  1.0 / 40320,     1.0 / 5040,     1.0 / 720,     1.0 / 120,
                                  1.0 / 24,        1.0 / 6,        1.0 / 2};
  const vector n = FMA(x, K(1.4426950408889634), K(ROUNDER)) - K(ROUNDER);
  const vector rough = FMA(n, K(-LOG_2_HIGH), x), r = FMA(n, K(-LOG_2_LOW), rough);
  vector series = K(1.0 / 6227020800);
  UNROLLED for (int i = 0; i < 11; i++) series = FMA(series, r, K(taylor[i]));
  const vector tail = FMA(r * r, series, FMA(n, K(-LOG_2_LOW), rough - r)), head = K(1) + r;
  return (exp_parts){n, r, tail, head, ((K(1) - head) + r) + tail};
}

// 2^n is applied in two halves, since it may itself be out of range.
FUNCTION vector v_exp(vector x) {
  const mask vanishes = (mask)LT(x, K(-746));
  const exp_parts e = split_exp(pick(vanishes, K(0), PICK(LT(K(710), x), K(710), x)));
  const vector half = FMA(e.n, K(0.5), K(ROUNDER)) - K(ROUNDER);
  return pick(vanishes, K(0), (e.head + e.rest) * power_of_two(half) * power_of_two(e.n - half));
}

FUNCTION vector v_expm1(vector x) {
  const exp_parts e = split_exp(PICK(LT(x, K(-40)), K(-40), PICK(LT(K(710), x), K(710), x)));
  const vector scale = power_of_two(e.n - K(1));
  const vector far = FMA(e.rest, scale, FMA(e.head, scale, K(-0.5))) * K(2);
  return PICK(EQ(x, K(0)), x, PICK(EQ(e.n, K(0)), e.r + e.tail, far));
}

// log(x) + shift * log(2) + small, for a normal x. With x = 2^n (1 + f) and s = f / (2 + f), the
// logarithm of 1 + f is 2 atanh(s). It is summed from f itself, which is exact, downwards.
FUNCTION vector log_of_normal(vector x, vector shift, vector small) {
  const uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
  const long_words moved = (long_words)x + (one - root_half);
  const vector n = (vector)(moved >> 52 | (long_words)K(0x1p52)) - K(0x1p52 + 1023) + shift;
  const vector f = (vector)((moved & 0xfffffffffffff) + root_half) - K(1);
  const vector s = f / (K(2) + f), z = s * s, half_square = K(0.5) * f * f;
  vector series = K(2.0 / 21);
  UNROLLED for (int odd = 19; odd > 1; odd -= 2) series = FMA(series, z, K(2.0 / odd));
  const vector least = FMA(s, FMA(series, z, half_square), FMA(n, K(LOG_2_LOW), small));
  return FMA(n, K(LOG_2_HIGH), f - (half_square - least));
}

FUNCTION vector with_log_limits(vector x, vector result) {
  result = PICK(LT(x, V_INFINITY), result, x);
  return PICK(LT(x, K(0)), V_NAN, PICK(EQ(x, K(0)), -V_INFINITY, result));
}

FUNCTION vector v_log(vector x) {
  const mask is_tiny = (mask)LT(x, K(0x1p-1022));
  const vector normal = x * pick(is_tiny, K(0x1p54), K(1));
  return with_log_limits(x, log_of_normal(normal, pick(is_tiny, K(-54), K(0)), K(0)));
}

// What rounding takes from 1 + x is put back to first order.
FUNCTION vector v_log1p(vector x) {
  const vector sum = K(1) + x, lost = (x - (sum - K(1))) / sum;
  return PICK(LT(v_abs(x), K(0x1p-54)), x, with_log_limits(sum, log_of_normal(sum, K(0), lost)));
}

#endif
