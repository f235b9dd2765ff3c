// Numbers that carry their derivatives along two directions, and the mixed second derivative.
#ifndef VG_CPU_DUAL_H
#define VG_CPU_DUAL_H

#include <math.h>

typedef struct {
  double value, first, second, mixed;
} dual;

static inline dual constant(double value) { return (dual){value, 0, 0, 0}; }

static inline dual shifted(dual x, double by) {
  x.value += by;
  return x;
}

static inline dual scaled(dual x, double by) {
  return (dual){x.value * by, x.first * by, x.second * by, x.mixed * by};
}

static inline dual plus(dual x, dual y) {
  return (dual){x.value + y.value, x.first + y.first, x.second + y.second, x.mixed + y.mixed};
}

static inline dual minus(dual x, dual y) { return plus(x, scaled(y, -1)); }

static inline dual times(dual x, dual y) {
  return (dual){x.value * y.value, x.first * y.value + x.value * y.first,
                x.second * y.value + x.value * y.second,
                x.mixed * y.value + x.first * y.second + x.second * y.first + x.value * y.mixed};
}

static inline dual over(dual x, dual y) {
  dual z = {x.value / y.value, 0, 0, 0};
  z.first = (x.first - z.value * y.first) / y.value;
  z.second = (x.second - z.value * y.second) / y.value;
  z.mixed = (x.mixed - z.first * y.second - z.second * y.first - z.value * y.mixed) / y.value;
  return z;
}

// A function of x, from its value and its two derivatives there.
static inline dual chained(dual x, double value, double slope, double curvature) {
  const double both = x.first * x.second;
  return (dual){value, slope * x.first, slope * x.second,
                slope * x.mixed + (both == 0 ? 0 : curvature * both)};
}

static inline dual logarithm(dual x) {
  const double first = x.first / x.value, second = x.second / x.value;
  return (dual){log(x.value), first, second, x.mixed / x.value - first * second};
}

#endif
