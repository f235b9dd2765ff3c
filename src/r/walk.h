// Visits all that an R value holds.
#ifndef VG_R_WALK_H
#define VG_R_WALK_H

#include "r/host.h"

// Returns whether to go on into the part.
typedef bool (*r_visitor)(SEXP part, void *context);

// Goes through lists, calls and attributes, but not into a function or an environment.
void r_walk(SEXP value, r_visitor visit, void *context);
// A list of the parts through which a value may lead to other variables: functions, environments
// other than tensors, code, and objects of classes that are not R's own.
SEXP r_leads_in(SEXP value);

#endif
