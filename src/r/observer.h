// Shows R every call of an entry point, which is how a model is traced for a file.
#ifndef VG_R_OBSERVER_H
#define VG_R_OBSERVER_H

#include <Rinternals.h>
#include <stdbool.h>

extern bool r_is_observed;

// Tells note_entry() in R, whose own calls are not shown. Gives `result`.
SEXP r_observed(const char *name, SEXP result, int count, const SEXP *arguments);

#endif
