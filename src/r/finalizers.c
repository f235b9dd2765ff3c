#include "r/finalizers.h"

static r_finalizer *newest;

void r_add_finalizer(r_finalizer *link, SEXP reference) {
  *link = (r_finalizer){reference, newest, NULL};
  if (newest) newest->newer = link;
  newest = link;
}

void r_add_last_finalizer(r_finalizer *link, SEXP reference) {
  r_finalizer **place = &newest, *newer = NULL;
  for (; *place; place = &newer->older) newer = *place;
  *link = (r_finalizer){reference, NULL, newer};
  *place = link;
}

void r_forget_finalizer(r_finalizer *link) {
  if (link->older) link->older->newer = link->newer;
  if (link->newer) link->newer->older = link->older;
  if (link == newest) newest = link->older;
}

void r_run_finalizers(void (*before)(SEXP object)) {
  while (newest) {
    SEXP reference = PROTECT(newest->reference), object = PROTECT(R_WeakRefKey(reference));
    before(object);
    R_RunWeakRefFinalizer(reference);
    UNPROTECT(2);
  }
}
