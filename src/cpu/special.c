#include "cpu/special.h"

#include <math.h>

#include "cpu/kernels.h"

#define PI 3.14159265358979323846
#define LOG_ROOT_TWO_PI 0.91893853320467274178
#define ROOT_HALF 0.70710678118654752440
// Asymptotic series are exact to rounding from here on.
#define SERIES_START 12
#define NORMAL_TAIL (-5)
#define MAX_ORDER 100

// B(2), B(4) and so on.
enum { BERNOULLI_COUNT = 8 };
static const double bernoulli[BERNOULLI_COUNT] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                                  5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

double vg_modulo(double x, double y) {
  const double rest = fmod(x, y);
  if (rest == 0) return 0;
  if ((rest < 0) == (y < 0)) return rest;
  return rest + y == y && isfinite(y) ? 0 : rest + y;
}

double vg_sinpi(double x) {
  const double nearest = rint(x), rest = x - nearest;
  return rest == 0 ? 0 : sin(PI * (fmod(nearest, 2) == 0 ? rest : -rest));
}

static double factorial(int n) {
  double product = 1;
  for (int i = 2; i <= n; i++) product *= i;
  return product;
}

double vg_gamma(double x) {
  if (x != floor(x) || x > 23) return tgamma(x);
  return x <= 0 ? NAN : factorial((int)x - 1);
}

static double whole_power(double x, int n) {
  double product = 1;
  for (; n > 0; n /= 2) {
    if (n % 2) product *= x;
    x *= x;
  }
  return product;
}

// The sum of (x + k)^-s over k from 0, for positive x, by Euler and Maclaurin's formula.
static double hurwitz_zeta(int s, double x) {
  double sum = 0;
  while (x < SERIES_START + s) sum += whole_power(1 / x++, s);
  double tail = 1.0 / (s - 1) + 0.5 / x, factor = s / (2 * x * x);
  for (int k = 1; k <= BERNOULLI_COUNT; k++) {
    tail += bernoulli[k - 1] * factor;
    factor *= (s + 2.0 * k - 1) * (s + 2.0 * k) / ((2.0 * k + 1) * (2.0 * k + 2) * x * x);
  }
  return sum + tail * whole_power(1 / x, s - 1);
}

double vg_polygamma(double x, double order) {
  if (isnan(x) || !(order >= 0 && order <= MAX_ORDER)) return NAN;
  const int n = (int)rint(order), s = n + 1;
  if (n == 0) return vg_digamma(x);
  const double sign = n % 2 ? 1 : -1, fraction = x - floor(x);
  if (x > 0) return sign * factorial(n) * hurwitz_zeta(s, x);
  if (x == floor(x)) return n % 2 ? INFINITY : NAN;
  const double below_zero = hurwitz_zeta(s, ceil(x) - x) - hurwitz_zeta(s, 1 - x);
  return factorial(n) * (sign * hurwitz_zeta(s, fraction) + below_zero);
}

double vg_stirling_error(double x, double order) {
  if (!(x > 0 && order >= 0 && order < MAX_ORDER)) return NAN;
  const int n = (int)order;
  const double sign = n % 2 ? -1 : 1, r = 1 / x;
  if (x < SERIES_START + n) {
    if (n == 0) return lgamma(x) - (x - 0.5) * log(x) + x - LOG_ROOT_TWO_PI;
    if (n == 1) return vg_digamma(x) - log(x) + 0.5 * r;
    return vg_polygamma(x, n - 1) -
           sign * factorial(n - 2) * whole_power(r, n - 1) * (1 + 0.5 * (n - 1) * r);
  }
  double sum = 0;
  for (int k = BERNOULLI_COUNT; k > 0; k--) {
    double coefficient = bernoulli[k - 1] / (2.0 * k * (2 * k - 1));
    for (int i = 0; i < n; i++) coefficient *= 2 * k - 1 + i;
    sum = sum * r * r + coefficient;
  }
  return sign * sum * whole_power(r, n + 1);
}

// With s = x / (2 + x), log(1 + x) is 2 atanh(s), and x - 2 s is x s.
double vg_log1pmx(double x) {
  if (!(fabs(x) < 0.1)) return x == INFINITY ? -x : log1p(x) - x;
  const double s = x / (2 + x), z = s * s;
  double tail = 0;
  for (int k = 15; k > 1; k -= 2) tail = (tail + 2.0 / k) * z;
  return s * (tail - x);
}

// Laplace's continued fraction serves the tail.
double vg_pnorm_excess(double x) {
  if (!(x < NORMAL_TAIL))
    return x + exp(-0.5 * x * x - LOG_ROOT_TWO_PI) / (0.5 * erfc(-x * ROOT_HALF));
  double fraction = 0;
  for (int k = 32; k > 0; k--) fraction = k / (fraction - x);
  return fraction;
}

double vg_log_pnorm(double x) {
  if (x > 0) return log1p(-0.5 * erfc(x * ROOT_HALF));
  if (x > -30) return log(0.5 * erfc(-x * ROOT_HALF));
  return -0.5 * x * x - LOG_ROOT_TWO_PI - log(vg_pnorm_excess(x) - x);
}

// Newton's method, on functions that are concave where it is used.
double vg_normal_quantile(double centered, double log_tail) {
  if (isnan(log_tail)) return NAN;
  if (fabs(centered) < 0.25) {
    double x = 0;
    for (int i = 0; i < 6; i++)
      x -= (0.5 * erf(x * ROOT_HALF) - centered) * exp(0.5 * x * x + LOG_ROOT_TWO_PI);
    return x;
  }
  double x = -sqrt(-log_tail) / ROOT_HALF;
  for (int i = 0; i < 7 && x > -1e10; i++)
    x -= (vg_log_pnorm(x) - log_tail) / (vg_pnorm_excess(x) - x);
  return centered < 0 ? x : -x;
}
