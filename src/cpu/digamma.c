#include <math.h>

#include "cpu/kernels.h"

#define PI 3.14159265358979323846

// Reflects a negative argument, steps up to 10, then uses the asymptotic series.
double vg_digamma(double x) {
  double sum = 0;
  if (x <= 0) {
    if (x == floor(x)) return NAN;
    sum = -PI / tan(PI * (x - round(x)));
    x = 1 - x;
  }
  while (x < 10) sum -= 1 / x++;
  static const double terms[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                 1.0 / 252, -1.0 / 120,     1.0 / 12};
  double series = 0;
  for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) series = (series + terms[i]) / (x * x);
  return sum + log(x) - 0.5 / x - series;
}
