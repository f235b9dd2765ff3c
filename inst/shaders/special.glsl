// The rarer words of elementwise.def. src/cpu/special.c has the same methods, with more terms.
#include "math.glsl"

#define LOG_ROOT_TWO_PI 0.9189385332046727
#define HAS_SIGN_BIT(x) lessThan(floatBitsToInt(x), ivec4(0))

vec4 v_floor(vec4 x) { return PICK(LT(abs(x), K(8388608.0)), floor(x), x); }

// Long division of the mantissas, eight bits at a time, which is exact.
float remainder_of_sizes(float x, float y) {
  if (x < y) return x;
  uint top = floatBitsToUint(x), bottom = floatBitsToUint(y);
  uint divisor = bottom & 0x007fffffu | 0x00800000u;
  uint rest = (top & 0x007fffffu | 0x00800000u) % divisor;
  for (int shift = int(top >> 23) - int(bottom >> 23); shift > 0; shift -= 8)
    rest = (rest << min(shift, 8)) % divisor;
  precise float fraction = float(rest) / 8388608.0;
  return fraction * uintBitsToFloat(bottom & 0x7f800000u);
}

vec4 v_modulo(vec4 x, vec4 y) {
  vec4 rest;
  [[unroll]] for (int i = 0; i < 4; i++) rest[i] = remainder_of_sizes(abs(x[i]), abs(y[i]));
  precise vec4 other = abs(y) - rest;
  other = PICK(EQ(other, abs(y)), PICK(LT(other, V_INFINITY), K(0.0), other), other);
  rest = PICK(OR(EQ(rest, K(0.0)), equal(LT(x, K(0.0)), LT(y, K(0.0)))), rest, other);
  rest = PICK(LT(y, K(0.0)), -rest, rest);
  rest = PICK(OR(EQ(y, K(0.0)), EQ(abs(x), V_INFINITY)), V_NAN, rest);
  return PICK(OR(IS_NAN(x), IS_NAN(y)), V_NAN, rest);
}

// GLSL promises 11 bits. This folds the angle to within pi / 8 of 0, and sums the series.
vec4 v_atan2(vec4 y, vec4 x) {
  bvec4 steep = LT(abs(x), abs(y));
  vec4 ratio = v_divide(PICK(steep, abs(x), abs(y)), PICK(steep, abs(y), abs(x)));
  ratio = PICK(EQ(y, K(0.0)), K(0.0), PICK(EQ(abs(x), abs(y)), K(1.0), ratio));
  bvec4 folded = LT(K(0.41421356), ratio);
  vec4 t = PICK(folded, (ratio - 1.0) / (ratio + 1.0), ratio), tail = K(0.0);
  [[unroll]] for (int k = 17; k > 1; k -= 2) tail = (1.0 / k - tail) * t * t;
  vec4 angle = PICK(folded, K(PI / 4), K(0.0)) + (t - t * tail);
  angle = PICK(steep, PI / 2 - angle, angle);
  angle = PICK(HAS_SIGN_BIT(x), PI - angle, angle);
  return PICK(OR(IS_NAN(x), IS_NAN(y)), V_NAN, PICK(HAS_SIGN_BIT(y), -angle, angle));
}

vec4 v_erfc(vec4 x) { return 2.0 * v_pnorm(-1.4142135623730951 * x); }

vec4 v_erf(vec4 x) {
  vec4 z = x * x;
  vec4 series = 1.0 / 10 - z * (1.0 / 42 - z * (1.0 / 216 - z * (1.0 / 1320 - z / 9360)));
  series = 1.1283791670955126 * x * (1.0 - z * (1.0 / 3 - z * series));
  return PICK(LT(z, K(0.25)), series, 1.0 - v_erfc(x));
}

// Steps down to between 1 and 2, so that whole numbers are exact. A negative argument is reflected.
vec4 v_gamma(vec4 x) {
  vec4 y = abs(x);
  precise vec4 product = PICK(LT(y, K(1.0)), v_divide(K(1.0), y), K(1.0));
  y = PICK(LT(y, K(1.0)), y + 1.0, y);
  [[dont_unroll]] for (int i = 0; i < 35; i++) {
    product *= PICK(LE(K(2.0), y), y - 1.0, K(1.0));
    y = PICK(LE(K(2.0), y), y - 1.0, y);
  }
  vec4 result = PICK(LT(K(36.0), abs(x)), V_INFINITY, product * v_exp(v_lgamma(y)));
  vec4 reflected = v_divide(v_divide(K(-PI), x * v_sinpi(x)), result);
  reflected = PICK(EQ(x, v_round(x)), V_NAN, reflected);
  return PICK(IS_NAN(x), x, PICK(LE(x, K(0.0)), reflected, result));
}

vec4 inverse_power(vec4 x, vec4 s) { return v_exp(-s * v_log(x)); }
vec4 alternating(vec4 n) { return 1.0 - 4.0 * fract(0.5 * n); }

vec4 hurwitz_zeta(vec4 s, vec4 x) {
  vec4 sum = K(0.0);
  [[dont_unroll]] for (int k = 0; k < 8; k++) sum += inverse_power(x + k, s);
  vec4 r = v_divide(K(1.0), x + 8.0), z = r * r;
  vec4 tail = 1.0 - (s + 1.0) * (s + 2.0) * z / 60 * (1.0 - (s + 3.0) * (s + 4.0) * z / 42);
  return sum + inverse_power(x + 8.0, s - 1.0) * (1.0 / (s - 1.0) + 0.5 * r + s * z / 12 * tail);
}

vec4 small_factorial(vec4 n) {
  vec4 product = K(1.0);
  [[dont_unroll]] for (int i = 2; i < 36; i++) product *= PICK(LE(K(i), n), K(i), K(1.0));
  return product;
}

vec4 v_polygamma(vec4 x, vec4 n) {
  vec4 s = n + 1.0, sign = alternating(s);
  vec4 sum = sign * hurwitz_zeta(s, PICK(LT(x, K(0.0)), x - floor(x), x));
  if (any(LE(x, K(0.0)))) {
    vec4 below_zero = hurwitz_zeta(s, ceil(x) - x) - hurwitz_zeta(s, 1.0 - x);
    vec4 pole = PICK(LT(K(0.0), sign), V_INFINITY, V_NAN);
    sum = PICK(LE(x, K(0.0)), PICK(EQ(x, floor(x)), pole, sum + below_zero), sum);
  }
  return PICK(EQ(n, K(0.0)), v_digamma(x), PICK(LT(K(0.0), n), small_factorial(n) * sum, V_NAN));
}

vec4 v_stirling_error(vec4 x, vec4 n) {
  vec4 r = v_divide(K(1.0), x), z = r * r, sign = alternating(n), log_x = v_log(x);
  vec4 series = 1.0 - (n + 3.0) * (n + 4.0) * z / 42 * (1.0 - (n + 5.0) * (n + 6.0) * z / 40);
  series = 1.0 - (n + 1.0) * (n + 2.0) * z / 60 * series;
  series *= sign * small_factorial(n) * v_exp(-(n + 1.0) * log_x) / 12;
  vec4 direct = v_lgamma(x) - (x - 0.5) * log_x + x - LOG_ROOT_TWO_PI;
  if (any(LT(K(0.0), n))) {
    vec4 leading = v_exp((1.0 - n) * log_x) * (1.0 / (n - 1.0) + 0.5 * r);
    vec4 higher = sign * small_factorial(n - 1.0) * (hurwitz_zeta(n, x) - leading);
    higher = PICK(EQ(n, K(1.0)), v_digamma(x) - log_x + 0.5 * r, higher);
    direct = PICK(EQ(n, K(0.0)), direct, higher);
  }
  return PICK(LT(K(0.0), x), PICK(LT(x, 4.0 + n), direct, series), V_NAN);
}

vec4 v_log1pmx(vec4 x) {
  vec4 s = x / (2.0 + x), tail = K(0.0);
  [[unroll]] for (int k = 15; k > 1; k -= 2) tail = (tail + 2.0 / k) * s * s;
  vec4 direct = PICK(EQ(x, V_INFINITY), -x, v_log(1.0 + x) - x);
  return PICK(LT(abs(x), K(0.5)), s * (tail - x), direct);
}

vec4 v_pnorm_excess(vec4 x) {
  vec4 fraction = K(0.0);
  [[dont_unroll]] for (int k = 28; k > 0; k--) fraction = k / (fraction - x);
  return PICK(LT(x, K(-2.0)), fraction, x + v_exp(-0.5 * x * x - LOG_ROOT_TWO_PI) / v_pnorm(x));
}

vec4 v_log_pnorm(vec4 x) {
  vec4 tail = -0.5 * x * x - LOG_ROOT_TWO_PI - v_log(v_pnorm_excess(x) - x);
  vec4 smaller = v_pnorm(-abs(x));
  return PICK(LT(x, K(-5.0)), tail, PICK(LT(x, K(0.0)), v_log(smaller), v_log1p(-smaller)));
}

vec4 v_normal_quantile(vec4 centered, vec4 log_tail) {
  vec4 middle = K(0.0), x = -1.4142135623730951 * v_sqrt(-log_tail);
  [[dont_unroll]] for (int i = 0; i < 5; i++) {
    vec4 miss = 0.5 * v_erf(0.7071067811865476 * middle) - centered;
    middle -= miss * v_exp(0.5 * middle * middle + LOG_ROOT_TWO_PI);
    x = PICK(LT(K(-1e5), x), x - (v_log_pnorm(x) - log_tail) / (v_pnorm_excess(x) - x), x);
  }
  return PICK(LT(abs(centered), K(0.25)), middle, PICK(LT(centered, K(0.0)), x, -x));
}
