// The words of elementwise.def, for vec4, with R's results where GLSL's are undefined.
#include "storage.glsl"

#define FUNCTION
#define VECTOR vec4
#define K(x) vec4(x)
#define FMA fma
#define PICK(condition, yes, no) mix(no, yes, condition)
#define LT lessThan
#define LE lessThanEqual
#define EQ equal
#define OR(p, q) bvec4(uvec4(p) | uvec4(q))
#define IS_NAN(x) greaterThan(floatBitsToUint(x) & 0x7fffffffu, uvec4(0x7f800000u))
#define VERDICT(test, a, b) PICK(OR(IS_NAN(a), IS_NAN(b)), V_NAN, vec4(test))
#define V_INFINITY vec4(INFINITY)
#define V_NAN vec4(NAN)

vec4 v_abs(vec4 x) { return abs(x); }
vec4 v_sqrt(vec4 x) { return PICK(LT(x, K(0.0)), V_NAN, PICK(LT(x, V_INFINITY), sqrt(x), x)); }

vec4 v_divide(vec4 a, vec4 b) {
  [[unroll]] for (int i = 0; i < 4; i++) a[i] = quotient(a[i], b[i]);
  return a;
}

vec4 v_exp(vec4 x) {
  vec4 result = PICK(LT(x, K(-104.0)), K(0.0), PICK(LT(K(88.73), x), V_INFINITY, exp(x)));
  return PICK(IS_NAN(x), x, result);
}

// x is mantissa * 2^exponent, with the mantissa from sqrt(1/2) to sqrt(2).
ivec4 exponent_bits(vec4 x) { return (floatBitsToInt(x) - 0x3f3504f3) & ~0x007fffff; }
vec4 v_nearest_exponent(vec4 x) { return vec4(exponent_bits(x) >> 23); }
vec4 v_nearest_mantissa(vec4 x) { return intBitsToFloat(floatBitsToInt(x) - exponent_bits(x)); }

#include "series.def"

vec4 v_pow(vec4 a, vec4 b) {
  vec4 size = abs(a), result = v_exp(b * v_log(size));
  // Small whole powers are products, which are exact where they can be.
  uvec4 times = uvec4(min(abs(b), 63.0));
  precise vec4 product = K(1.0), square = PICK(LT(b, K(0.0)), v_divide(K(1.0), size), size);
  [[unroll]] for (uint bit = 1; bit < 64; bit *= 2) {
    product = PICK(notEqual(times & bit, uvec4(0)), product * square, product);
    square *= square;
  }
  result = PICK(EQ(vec4(times), abs(b)), product, PICK(EQ(b, K(0.5)), v_sqrt(size), result));
  vec4 negative = PICK(EQ(fract(0.5 * b), K(0.5)), -result, result);
  negative = PICK(EQ(b - floor(b), K(0.0)), negative, V_NAN);
  result = PICK(OR(IS_NAN(a), IS_NAN(b)), V_NAN, PICK(LT(a, K(0.0)), negative, result));
  return PICK(OR(EQ(a, K(1.0)), EQ(b, K(0.0))), K(1.0), result);
}

// The bits of 2 / pi after the binary point, behind a word of zeros.
const uint TWO_OVER_PI[8] = uint[](0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u,
                                   0xdb629599u, 0x3c439041u, 0xfe5163abu);

uint two_over_pi_at(uint bit) {
  return TWO_OVER_PI[bit / 32] << (bit % 32) | (TWO_OVER_PI[bit / 32 + 1] >> 1) >> (31 - bit % 32);
}

// sin(|x| + quarters * pi / 2). GLSL promises 11 bits, and only up to pi, so the angle is reduced
// in integers, which is exact for every f32.
float shifted_sine(float x, uint quarters) {
  uint bits = floatBitsToUint(x) & 0x7fffffffu;
  float angle = abs(x);
  if (bits >= 0x7f800000u) return NAN;
  if (angle > 0.785398) {
    uint mantissa = bits & 0x007fffffu | 0x00800000u, first = (bits >> 23) - 120;
    uint high, low, spill, unused, carry;
    umulExtended(mantissa, two_over_pi_at(first + 32), high, low);
    umulExtended(mantissa, two_over_pi_at(first + 64), spill, unused);
    low = uaddCarry(low, spill, carry);
    high += mantissa * two_over_pi_at(first) + carry;
    quarters += (high + 0x20000000u) >> 30;
    float fraction = float(int(high << 2 | low >> 30)) + float(low << 2) / 4294967296.0;
    angle = fraction * (1.5707963267948966 / 4294967296.0);
  }
  float z = angle * angle;
  float sine = angle + angle * z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z / 362880)));
  float cosine =
      1 + z * (-0.5 + z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 - z / 3628800))));
  float result = (quarters & 1) == 0 ? sine : cosine;
  return (quarters & 2) == 0 ? result : -result;
}

vec4 v_sin(vec4 x) {
  [[unroll]] for (int i = 0; i < 4; i++) x[i] = shifted_sine(x[i], x[i] < 0.0 ? 2 : 0);
  return x;
}

vec4 v_cos(vec4 x) {
  [[unroll]] for (int i = 0; i < 4; i++) x[i] = shifted_sine(x[i], 1);
  return x;
}

#define PI 3.141592653589793

vec4 v_round(vec4 x) { return PICK(LT(abs(x), K(8388608.0)), roundEven(x), x); }

// sin(pi x). The angle is reduced exactly, and far more cheaply than in v_sin().
vec4 v_sinpi(vec4 x) {
  precise vec4 nearest = v_round(x), rest = x - nearest;
  vec4 angle = PI * PICK(EQ(fract(0.5 * nearest), K(0.5)), -rest, rest), tail = K(0.0);
  [[unroll]] for (int k = 12; k > 0; k -= 2) tail = (1.0 - tail) * angle * angle / (k * (k + 1));
  vec4 result = PICK(EQ(abs(rest), K(0.5)), sign(angle), angle - angle * tail);
  return PICK(LT(abs(x), V_INFINITY), PICK(EQ(rest, K(0.0)), K(0.0), result), V_NAN);
}

// Both gamma functions reflect a negative argument, step a small one up by four, and then use
// Stirling's series.
vec4 v_lgamma(vec4 x) {
  vec4 y = PICK(LT(x, K(0.0)), 1.0 - x, x);
  vec4 steps = PICK(LT(y, K(4.0)), y * (y + 1.0) * (y + 2.0) * (y + 3.0), K(1.0));
  y = PICK(LT(y, K(4.0)), y + 4.0, y);
  vec4 r = 1.0 / y, z = r * r;
  vec4 series = 0.9189385332046727 + r * (1.0 / 12 + z * (-1.0 / 360 + z * (1.0 / 1260)));
  vec4 result = (y - 0.5) * (v_log(y) - 1.0) - 0.5 + series - v_log(steps);
  vec4 reflected = log(PI) - v_log(abs(v_sinpi(x))) - result;
  result = PICK(LT(x, K(0.0)), reflected, result);
  result = PICK(OR(EQ(x, K(1.0)), EQ(x, K(2.0))), K(0.0), result);
  return PICK(EQ(abs(x), V_INFINITY), V_INFINITY, result);
}

vec4 v_digamma(vec4 x) {
  vec4 y = PICK(LT(x, K(0.0)), 1.0 - x, x);
  vec4 steps = 1.0 / y + 1.0 / (y + 1.0) + 1.0 / (y + 2.0) + 1.0 / (y + 3.0);
  steps = PICK(LT(y, K(4.0)), steps, K(0.0));
  y = PICK(LT(y, K(4.0)), y + 4.0, y);
  vec4 r = 1.0 / y, z = r * r;
  vec4 result = v_log(y) - 0.5 * r - z * (1.0 / 12 + z * (-1.0 / 120 + z * (1.0 / 252))) - steps;
  precise vec4 rest = x - v_round(x);
  vec4 cotangent = v_sinpi(0.5 - abs(rest)) / v_sinpi(rest);
  vec4 reflected = PICK(EQ(rest, K(0.0)), V_NAN, result - PI * cotangent);
  return PICK(LE(x, K(0.0)), reflected, result);
}
