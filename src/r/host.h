// R as the core's host: conditions, garbage collection and interrupts, and reading R's arguments.
#ifndef VG_R_HOST_H
#define VG_R_HOST_H

#include <Rinternals.h>

#include "core/tensor.h"

typedef struct {
  SEXP handle, gradient, cell, parameter, master, loss_scale, holds_probabilities;
} r_symbol_table;

extern r_symbol_table r_symbols;

// Gives the core its hooks, and fills in the symbols.
void r_install_hooks(void);
SEXP r_namespace(void);
// Calls one of the package's R functions with one argument. The current scope survives it.
SEXP r_call(const char *function, SEXP argument);
// Evaluates a call in the package's namespace. The current scope survives it.
SEXP r_evaluate(SEXP call);
// The value bound in this environment itself, or NULL.
SEXP r_field(SEXP environment, SEXP symbol);

SEXP r_parent(SEXP environment);

// Fails unless the string is one of the names, which are each a `what`.
int r_position_of(SEXP name, const char *const *names, int count, const char *what);
vg_device r_device(SEXP name);
vg_dtype r_dtype(SEXP name);
// From extents that R code has checked to be whole and not negative.
vg_shape r_shape(SEXP extents);
SEXP r_extents(const vg_shape *shape);
// `first` counts from 0.
void r_require_within(int64_t first, int64_t length, int64_t extent);
// From an axis that counts from 1.
int r_axis(SEXP axis);

#endif
