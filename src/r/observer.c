#include "r/observer.h"

#include "r/entry_points.h"
#include "r/host.h"

bool r_is_observed;

SEXP call_observe(SEXP flag) {
  r_is_observed = Rf_asLogical(flag) == TRUE;
  return R_NilValue;
}

SEXP r_observed(const char *name, SEXP result, int count, const SEXP *arguments) {
  PROTECT(result);
  SEXP entry = PROTECT(Rf_allocVector(VECSXP, 2 + count));
  SET_VECTOR_ELT(entry, 0, Rf_mkString(name));
  SET_VECTOR_ELT(entry, 1, result);
  for (int i = 0; i < count; i++) SET_VECTOR_ELT(entry, 2 + i, arguments[i]);
  r_is_observed = false;
  r_call("note_entry", entry);
  r_is_observed = true;
  UNPROTECT(2);
  return result;
}
