// Finalizers that run before the library is unloaded, since R would otherwise call code that is
// gone.
#ifndef VG_R_FINALIZERS_H
#define VG_R_FINALIZERS_H

#include "r/host.h"

typedef struct r_finalizer {
  SEXP reference;
  struct r_finalizer *older, *newer;
} r_finalizer;

// `reference` is a weak one, whose finalizer must call r_forget_finalizer().
void r_add_finalizer(r_finalizer *link, SEXP reference);
// For what the others need.
void r_add_last_finalizer(r_finalizer *link, SEXP reference);
void r_forget_finalizer(r_finalizer *link);
// Newest first. `before` sees each object while it is still whole.
void r_run_finalizers(void (*before)(SEXP object));

#endif
