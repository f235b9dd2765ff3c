#include "r/guards.h"

#include "r/entry_points.h"

// A pattern is a list: its kind, then the fields that each kind has below.
enum { FIXED, TENSOR, ARRAY, LIST };
// A watch is a list of these. R/compile-watch.R describes its kinds.
enum { KIND, ENVIRONMENT, SUBJECT, VALUE, LABEL, WATCH_FIELDS };
enum { VARIABLE, PROBE, NO_FUNCTION, NO_VARIABLES, SIZE, NAMES, PARENT };

// Compares numbers by their bits, and closures with their environments.
#define STRICTLY (1 | 16)

static bool same(SEXP a, SEXP b) { return a == b || R_compute_identical(a, b, STRICTLY); }

// Fields: device and dtype, extents, levels, class.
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
  return same(r_field(x, R_LevelsSymbol), VECTOR_ELT(pattern, 3)) &&
         same(Rf_getAttrib(x, R_ClassSymbol), VECTOR_ELT(pattern, 4));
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

static bool has_value(SEXP watch, const SEXP *field) {
  SEXP value = r_field(field[ENVIRONMENT], field[SUBJECT]);
  if (value == field[VALUE]) return true;
  PROTECT(value);
  bool equal = same(value, field[VALUE]);
  // An equal copy is remembered, so that the next comparison is by address again.
  if (equal) SET_VECTOR_ELT(watch, VALUE, value);
  UNPROTECT(1);
  return equal;
}

static bool gives_value(SEXP watch) {
  SEXP value = PROTECT(r_evaluate(VECTOR_ELT(watch, SUBJECT)));
  bool equal = same(value, VECTOR_ELT(watch, VALUE));
  UNPROTECT(1);
  return equal;
}

static bool lacks_all(SEXP environment, SEXP symbols) {
  for (R_xlen_t i = 0; i < XLENGTH(symbols); i++) {
    if (R_existsVarInFrame(environment, VECTOR_ELT(symbols, i))) return false;
  }
  return true;
}

static bool has_names(SEXP environment, SEXP names) {
  SEXP present = R_lsInternal3(environment, TRUE, FALSE);
  if (XLENGTH(present) != XLENGTH(names)) return false;
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    if (STRING_ELT(present, i) != STRING_ELT(names, i)) return false;
  }
  return true;
}

static bool holds(SEXP watch) {
  const SEXP *field = DATAPTR_RO(watch);
  SEXP environment = field[ENVIRONMENT], subject = field[SUBJECT];
  switch (INTEGER(field[KIND])[0]) {
  case VARIABLE: return has_value(watch, field);
  case PROBE: return gives_value(watch);
  case NO_FUNCTION: return !Rf_isFunction(r_field(environment, subject));
  case NO_VARIABLES: return lacks_all(environment, subject);
  case SIZE: return Rf_length(environment) == INTEGER(subject)[0];
  case PARENT: return r_parent(environment) == subject;
  default: return has_names(environment, subject);
  }
}

int r_first_failure(SEXP watches) {
  for (int i = 0, count = LENGTH(watches); i < count; i++) {
    if (!holds(VECTOR_ELT(watches, i))) return i + 1;
  }
  return 0;
}

SEXP call_first_failure(SEXP watches) { return Rf_ScalarInteger(r_first_failure(watches)); }

// A watch on each variable of a named list.
SEXP call_variable_watches(SEXP environment, SEXP values) {
  SEXP watches = PROTECT(Rf_allocVector(VECSXP, Rf_xlength(values)));
  SEXP kind = PROTECT(Rf_ScalarInteger(VARIABLE)), names = Rf_getAttrib(values, R_NamesSymbol);
  for (R_xlen_t i = 0; i < XLENGTH(watches); i++) {
    SEXP watch = SET_VECTOR_ELT(watches, i, Rf_allocVector(VECSXP, WATCH_FIELDS));
    SET_VECTOR_ELT(watch, KIND, kind);
    SET_VECTOR_ELT(watch, ENVIRONMENT, environment);
    SET_VECTOR_ELT(watch, SUBJECT, Rf_installTrChar(STRING_ELT(names, i)));
    SET_VECTOR_ELT(watch, VALUE, VECTOR_ELT(values, i));
    SET_VECTOR_ELT(watch, LABEL, Rf_ScalarString(STRING_ELT(names, i)));
  }
  UNPROTECT(2);
  return watches;
}

// Those of the names that are not in this environment but further out, as symbols.
SEXP call_names_beyond(SEXP names, SEXP environment) {
  SEXP symbols = PROTECT(Rf_allocVector(VECSXP, XLENGTH(names)));
  R_xlen_t count = 0;
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    SEXP symbol = Rf_installTrChar(STRING_ELT(names, i)), home = environment;
    while (home != R_EmptyEnv && !R_existsVarInFrame(home, symbol)) home = r_parent(home);
    if (home != environment && home != R_EmptyEnv) SET_VECTOR_ELT(symbols, count++, symbol);
  }
  symbols = Rf_xlengthgets(symbols, count);
  UNPROTECT(1);
  return symbols;
}

SEXP call_is_same_object(SEXP a, SEXP b) { return Rf_ScalarLogical(a == b); }
