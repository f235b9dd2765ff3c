// Gradients of slices and gathers, which are zero outside a few positions. Spread out one by one,
// each would cost as much as the whole tensor. So small ones wait, and are added up together.
#ifndef VG_R_GRADIENT_PARTS_H
#define VG_R_GRADIENT_PARTS_H

#include "r/operand.h"

// Whether a rule's result was made by gradient_part() in R/op-shape.R.
static inline bool r_is_gradient_part(SEXP x) { return TYPEOF(x) == VECSXP; }

// As r_accumulate(), but the part may wait. `pile` holds those that wait for `total`, and starts as
// NULL; the result takes its place.
SEXP r_accumulate_part(SEXP total, SEXP pile, SEXP part, r_placement placement,
                       const vg_shape *shape);
// Adds what waits to `total`, and empties the pile.
void r_settle_parts(SEXP total, SEXP pile);

#endif
