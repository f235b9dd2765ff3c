#include "r/binding.h"

#include <Rversion.h>

#include "r/entry_points.h"

#if R_VERSION >= R_Version(4, 6, 0)

static r_binding inactive_binding(SEXP environment, SEXP symbol) {
  switch (R_GetBindingType(symbol, environment)) {
  case R_BindingTypeValue: return (r_binding){R_PLAIN, r_field(environment, symbol), R_NilValue};
  case R_BindingTypeDelayed:
    return (r_binding){R_DELAYED, R_NilValue, R_DelayedBindingExpression(symbol, environment)};
  case R_BindingTypeForced:
    return (r_binding){R_FORCED, r_field(environment, symbol),
                       R_ForcedBindingExpression(symbol, environment)};
  default: return (r_binding){R_UNBOUND, R_NilValue, R_NilValue};
  }
}

SEXP r_evaluated_dots(SEXP environment, int *evaluated) {
  SEXP values = PROTECT(Rf_allocVector(VECSXP, R_DotsLength(environment)));
  *evaluated = 0;
  for (int i = 1; i <= LENGTH(values); i++) {
    R_DotType_t type = R_GetDotType(i, environment);
    if (type != R_DotTypeValue && type != R_DotTypeForced) continue;
    SET_VECTOR_ELT(values, i - 1, R_DotsElt(i, environment));
    ++*evaluated;
  }
  UNPROTECT(1);
  return values;
}

#else

// R 4.5 has no accessor for this. Up to there a promise is laid out as a pair, with its environment
// in the place of the tag until it is forced. One that wraps another is as that one is.
static bool is_forced(SEXP promise) {
  while (TAG(promise) != R_NilValue && TYPEOF(CDR(promise)) == PROMSXP) promise = CDR(promise);
  return TAG(promise) == R_NilValue;
}

static r_binding binding_to(SEXP x) {
  if (x == R_MissingArg) return (r_binding){R_UNBOUND, R_NilValue, R_NilValue};
  if (TYPEOF(x) != PROMSXP) return (r_binding){R_PLAIN, x, R_NilValue};
  if (!is_forced(x)) return (r_binding){R_DELAYED, R_NilValue, x};
  return (r_binding){R_FORCED, Rf_eval(x, R_BaseEnv), x};
}

static r_binding inactive_binding(SEXP environment, SEXP symbol) {
  return binding_to(Rf_findVarInFrame(environment, symbol));
}

SEXP r_evaluated_dots(SEXP environment, int *evaluated) {
  SEXP dots = Rf_findVarInFrame(environment, R_DotsSymbol);
  SEXP values = PROTECT(Rf_allocVector(VECSXP, TYPEOF(dots) == DOTSXP ? Rf_length(dots) : 0));
  *evaluated = 0;
  for (int i = 0; i < LENGTH(values); i++, dots = CDR(dots)) {
    r_binding dot = binding_to(CAR(dots));
    SET_VECTOR_ELT(values, i, dot.value);
    *evaluated += dot.kind == R_PLAIN || dot.kind == R_FORCED;
  }
  UNPROTECT(1);
  return values;
}

#endif

r_binding r_binding_of(SEXP environment, SEXP symbol) {
  if (!R_existsVarInFrame(environment, symbol))
    return (r_binding){R_UNBOUND, R_NilValue, R_NilValue};
  if (symbol == R_DotsSymbol) return (r_binding){R_DOTS, R_NilValue, R_NilValue};
  if (R_BindingIsActive(symbol, environment))
    return (r_binding){R_ACTIVE, R_ActiveBindingFunction(symbol, environment), R_NilValue};
  return inactive_binding(environment, symbol);
}

// A named list of an environment's variables, with NULL for those that would take running code.
SEXP call_settled_values(SEXP environment) {
  SEXP names = PROTECT(R_lsInternal3(environment, TRUE, TRUE));
  SEXP values = PROTECT(Rf_allocVector(VECSXP, XLENGTH(names)));
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    r_binding binding = r_binding_of(environment, Rf_installTrChar(STRING_ELT(names, i)));
    if (binding.kind != R_ACTIVE) SET_VECTOR_ELT(values, i, binding.value);
  }
  Rf_setAttrib(values, R_NamesSymbol, names);
  UNPROTECT(2);
  return values;
}
