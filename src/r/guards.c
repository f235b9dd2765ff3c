#include "r/guards.h"

#include "r/entry_points.h"

// A pattern is a list: its kind, then the fields that each kind has below.
enum { FIXED, TENSOR, ARRAY, LIST };
// A watch is a list of these. Its scope is one of those after them.
enum { ENVIRONMENT, SYMBOL, SCOPE, VALUE };
enum { OWN_FIELD, ANY_VARIABLE, OWN_FUNCTION };

// Compares numbers by their bits, and closures with their environments.
#define STRICTLY (1 | 16)

static bool same(SEXP a, SEXP b) { return a == b || R_compute_identical(a, b, STRICTLY); }

// Fields: device and dtype, extents, levels.
static bool matches_tensor(SEXP pattern, SEXP x) {
  if (!r_is_tensor(x) || r_field(x, r_symbols.gradient) != R_NilValue) return false;
  const vg_tensor *value = r_peek(x);
  SEXP placement = VECTOR_ELT(pattern, 1), extents = VECTOR_ELT(pattern, 2);
  if (!value || (int)vg_device_of(value) != INTEGER_ELT(placement, 0) ||
      (int)value->dtype != INTEGER_ELT(placement, 1))
    return false;
  if (value->shape.rank != XLENGTH(extents)) return false;
  for (int i = 0; i < value->shape.rank; i++) {
    if (value->shape.dim[i] != INTEGER_ELT(extents, i)) return false;
  }
  return same(r_field(x, R_LevelsSymbol), VECTOR_ELT(pattern, 3));
}

// Fields: an empty vector of the type, length, dim, levels, class.
static bool matches_array(SEXP pattern, SEXP x) {
  return TYPEOF(x) == TYPEOF(VECTOR_ELT(pattern, 1)) &&
         (double)XLENGTH(x) == Rf_asReal(VECTOR_ELT(pattern, 2)) &&
         same(Rf_getAttrib(x, R_DimSymbol), VECTOR_ELT(pattern, 3)) &&
         same(Rf_getAttrib(x, R_LevelsSymbol), VECTOR_ELT(pattern, 4)) &&
         same(Rf_getAttrib(x, R_ClassSymbol), VECTOR_ELT(pattern, 5));
}

// Fields: names, the elements' patterns.
static bool matches_list(SEXP pattern, SEXP x, SEXP inputs, int *count) {
  SEXP parts = VECTOR_ELT(pattern, 2);
  if (TYPEOF(x) != VECSXP || Rf_isObject(x) || XLENGTH(x) != XLENGTH(parts)) return false;
  if (!same(Rf_getAttrib(x, R_NamesSymbol), VECTOR_ELT(pattern, 1)) ||
      Rf_getAttrib(x, R_DimSymbol) != R_NilValue)
    return false;
  for (R_xlen_t i = 0; i < XLENGTH(x); i++) {
    if (!r_matches(VECTOR_ELT(parts, i), VECTOR_ELT(x, i), inputs, count)) return false;
  }
  return true;
}

bool r_matches(SEXP pattern, SEXP x, SEXP inputs, int *count) {
  int kind = INTEGER_ELT(VECTOR_ELT(pattern, 0), 0);
  if (kind == FIXED) return same(x, VECTOR_ELT(pattern, 1));
  if (kind == LIST) return matches_list(pattern, x, inputs, count);
  if (!(kind == TENSOR ? matches_tensor(pattern, x) : matches_array(pattern, x))) return false;
  SET_VECTOR_ELT(inputs, (*count)++, x);
  return true;
}

// NULL if there is no such variable.
static SEXP present_value(SEXP watch) {
  SEXP environment = VECTOR_ELT(watch, ENVIRONMENT), symbol = VECTOR_ELT(watch, SYMBOL);
  int scope = INTEGER_ELT(VECTOR_ELT(watch, SCOPE), 0);
  for (; scope == ANY_VARIABLE && environment != R_EmptyEnv; environment = r_parent(environment)) {
    if (R_existsVarInFrame(environment, symbol)) break;
  }
  SEXP value = r_field(environment, symbol);
  return scope != OWN_FUNCTION || Rf_isFunction(value) ? value : R_NilValue;
}

SEXP call_watched_value(SEXP watch) {
  SEXP value = present_value(watch);
  return value == R_MissingArg ? R_NilValue : value;
}

bool r_unchanged(SEXP watches) {
  for (R_xlen_t i = 0; i < XLENGTH(watches); i++) {
    SEXP watch = VECTOR_ELT(watches, i), value = call_watched_value(watch);
    if (value == VECTOR_ELT(watch, VALUE)) continue;
    PROTECT(value);
    bool equal = same(value, VECTOR_ELT(watch, VALUE));
    // An equal copy is remembered, so that the next comparison is by address again.
    if (equal) SET_VECTOR_ELT(watch, VALUE, value);
    UNPROTECT(1);
    if (!equal) return false;
  }
  return true;
}
