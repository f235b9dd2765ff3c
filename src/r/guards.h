// Decides whether a plan still stands for a call. R/compile-signature.R and R/compile-watch.R
// build what is checked here.
#ifndef VG_R_GUARDS_H
#define VG_R_GUARDS_H

#include "r/cell.h"

// Whether `x` fits the pattern. Puts the inputs in `inputs` from position `*count` on.
bool r_matches(SEXP pattern, SEXP x, SEXP inputs, int *count);
// Whether every watched variable has the value that it had.
bool r_unchanged(SEXP watches);

#endif
