#include <R_ext/Random.h>
#include <stdint.h>
#include <string.h>

#include "r/entry_points.h"

// A number below `count`. As in R's sampling by rejection, each draw gives 16 bits, and there is
// one draw more than whole sixteens in the `mask`.
static uint32_t draw_below(uint32_t count, uint32_t mask) {
  for (;;) {
    uint32_t bits = (uint32_t)(unif_rand() * 65536);
    if (mask >= 0xffff) bits = bits << 16 | (uint32_t)(unif_rand() * 65536);
    if ((bits & mask) < count) return bits & mask;
  }
}

// `x[sample.int(length(x))]` for integers, in under half the time. A GPU waits for the first one.
SEXP call_shuffle(SEXP x) {
  const int count = LENGTH(x);
  SEXP pool = PROTECT(Rf_allocVector(INTSXP, count)), out = PROTECT(Rf_allocVector(INTSXP, count));
  int *left = INTEGER(pool), *taken = INTEGER(out);
  if (count > 0) memcpy(left, INTEGER_RO(x), count * sizeof *left);
  GetRNGstate();
  uint32_t mask = INT32_MAX;
  for (uint32_t rest = count; rest > 0; rest--) {
    while (mask > 0 && mask >> 1 >= rest - 1) mask >>= 1;
    const uint32_t place = draw_below(rest, mask);
    *taken++ = left[place];
    left[place] = left[rest - 1];
  }
  PutRNGstate();
  UNPROTECT(2);
  return out;
}
