// Decides whether a plan still stands for a call. R/compile-signature.R and R/compile-watch.R
// build what is checked here.
#ifndef VG_R_GUARDS_H
#define VG_R_GUARDS_H

#include "r/cell.h"

// Whether `x` fits the pattern. Puts the inputs in `inputs` from position `*count` on.
bool r_matches(SEXP pattern, SEXP x, SEXP inputs, int *count);
// The position, from 1, of the first watch that does not hold, or else 0.
int r_first_failure(SEXP watches);

#endif
