// Looks at variables without evaluating anything, in each version of R.
#ifndef VG_R_BINDING_H
#define VG_R_BINDING_H

#include "r/host.h"

typedef enum { R_UNBOUND, R_PLAIN, R_DELAYED, R_FORCED, R_ACTIVE, R_DOTS } r_binding_kind;

typedef struct {
  r_binding_kind kind; // a missing argument counts as unbound
  SEXP value;          // if plain or forced; an active binding's function
  SEXP promise;        // tells one promise from another
} r_binding;

r_binding r_binding_of(SEXP environment, SEXP symbol);
// A list of the arguments in `...`, with NULL for any that has not been evaluated.
SEXP r_evaluated_dots(SEXP environment, int *evaluated);

#endif
