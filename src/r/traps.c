// Sees which variables of an environment are read and written while a function is recorded. A trap
// is a promise that stands in for a variable's value: reading springs it, and writing removes it.
#include <string.h>

#include "r/binding.h"
#include "r/entry_points.h"
#include "r/walk.h"

// A survey is a list of these. All but the first have an element for each variable.
enum { ENVIRONMENT, NAMES, STATES, VALUES, PROMISES, SURVEY_FIELDS };
// A state is an r_binding_kind, or one of these.
enum { SKIPPED = -1, SET = -2, SPRUNG = -3 };
// Which variables get a trap.
enum { NO_NAMES, ORDINARY_NAMES, ALL_NAMES };

static SEXP symbol_at(SEXP survey, R_xlen_t i) {
  return Rf_installTrChar(STRING_ELT(VECTOR_ELT(survey, NAMES), i));
}

static bool is_among(SEXP name, SEXP names) {
  for (R_xlen_t i = 0; i < Rf_xlength(names); i++) {
    if (STRING_ELT(names, i) == name) return true;
  }
  return false;
}

// An argument must stay the promise that it is. R's own C code reads S4 methods and names with a
// dot, and expects no promise there.
static bool can_trap(SEXP environment, SEXP symbol, r_binding binding, int which) {
  const char first = CHAR(PRINTNAME(symbol))[0];
  return binding.kind == R_PLAIN && which != NO_NAMES &&
         (which == ALL_NAMES || (first != '.' && first != '*')) &&
         !(Rf_isS4(binding.value) && Rf_isFunction(binding.value)) &&
         !R_BindingIsLocked(symbol, environment);
}

static void set_trap(SEXP survey, R_xlen_t i, SEXP spring) {
  SEXP environment = VECTOR_ELT(survey, ENVIRONMENT);
  SEXP position = PROTECT(Rf_ScalarReal((double)i));
  SEXP code = PROTECT(Rf_lang4(Rf_install(".Call"), spring, survey, position));
  SEXP name = PROTECT(Rf_ScalarString(STRING_ELT(VECTOR_ELT(survey, NAMES), i)));
  SEXP call = PROTECT(Rf_lang5(Rf_install("delayedAssign"), name, code, R_BaseEnv, environment));
  Rf_eval(call, R_BaseEnv);
  UNPROTECT(4);
  SET_VECTOR_ELT(VECTOR_ELT(survey, PROMISES), i,
                 r_binding_of(environment, symbol_at(survey, i)).promise);
  INTEGER(VECTOR_ELT(survey, STATES))[i] = SET;
}

// Notes what the environment holds. The caller must keep the result before any trap is set.
SEXP call_survey(SEXP environment, SEXP skipped) {
  SEXP survey = PROTECT(Rf_allocVector(VECSXP, SURVEY_FIELDS));
  SET_VECTOR_ELT(survey, ENVIRONMENT, environment);
  SEXP names = SET_VECTOR_ELT(survey, NAMES, R_lsInternal3(environment, TRUE, FALSE));
  const R_xlen_t count = XLENGTH(names);
  int *states = INTEGER(SET_VECTOR_ELT(survey, STATES, Rf_allocVector(INTSXP, count)));
  SEXP values = SET_VECTOR_ELT(survey, VALUES, Rf_allocVector(VECSXP, count));
  SEXP promises = SET_VECTOR_ELT(survey, PROMISES, Rf_allocVector(VECSXP, count));
  for (R_xlen_t i = 0; i < count; i++) {
    states[i] = SKIPPED;
    if (is_among(STRING_ELT(names, i), skipped)) continue;
    r_binding binding = r_binding_of(environment, symbol_at(survey, i));
    states[i] = (int)binding.kind;
    SET_VECTOR_ELT(values, i, binding.value);
    SET_VECTOR_ELT(promises, i, binding.promise);
    if (binding.kind != R_DOTS) continue;
    int evaluated;
    SET_VECTOR_ELT(values, i, r_evaluated_dots(environment, &evaluated));
    SET_VECTOR_ELT(promises, i, Rf_ScalarInteger(evaluated));
  }
  UNPROTECT(1);
  return survey;
}

// The values at the marked positions, by name.
static SEXP picked(SEXP survey, SEXP values, const int *marks, int wanted) {
  R_xlen_t count = 0;
  for (R_xlen_t i = 0; i < XLENGTH(values); i++) count += (marks[i] & wanted) != 0;
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count)),
       names = PROTECT(Rf_allocVector(STRSXP, count));
  for (R_xlen_t i = 0, found = 0; found < count; i++) {
    if (!(marks[i] & wanted)) continue;
    SET_VECTOR_ELT(list, found, VECTOR_ELT(values, i));
    SET_STRING_ELT(names, found++, STRING_ELT(VECTOR_ELT(survey, NAMES), i));
  }
  Rf_setAttrib(list, R_NamesSymbol, names);
  UNPROTECT(2);
  return list;
}

static int *new_marks(R_xlen_t count) {
  return memset(R_alloc(count + 1, sizeof(int)), 0, count * sizeof(int));
}

// `spring` is the next entry point. Gives two named lists of what has no trap: the values of
// variables, and the functions of active bindings and the arguments in `...`.
SEXP call_set_traps(SEXP survey, SEXP which, SEXP spring) {
  enum { VARIABLE = 1, OTHER = 2 };
  SEXP environment = VECTOR_ELT(survey, ENVIRONMENT), values = VECTOR_ELT(survey, VALUES);
  int *marks = new_marks(XLENGTH(values));
  for (R_xlen_t i = 0; i < XLENGTH(values); i++) {
    const int state = INTEGER_ELT(VECTOR_ELT(survey, STATES), i);
    if (state == SKIPPED) continue;
    r_binding binding = {(r_binding_kind)state, VECTOR_ELT(values, i), R_NilValue};
    if (can_trap(environment, symbol_at(survey, i), binding, Rf_asInteger(which))) {
      set_trap(survey, i, spring);
    } else if (state != R_UNBOUND && state != R_DELAYED) {
      marks[i] = state == R_PLAIN || state == R_FORCED ? VARIABLE : OTHER;
    }
  }
  SEXP untrapped = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(untrapped, 0, picked(survey, values, marks, VARIABLE));
  SET_VECTOR_ELT(untrapped, 1, picked(survey, values, marks, OTHER));
  UNPROTECT(1);
  return untrapped;
}

SEXP call_spring_trap(SEXP survey, SEXP position) {
  const R_xlen_t i = (R_xlen_t)Rf_asReal(position);
  SEXP value = VECTOR_ELT(VECTOR_ELT(survey, VALUES), i);
  int *state = INTEGER(VECTOR_ELT(survey, STATES)) + i;
  if (*state != SET) return value;
  *state = SPRUNG;
  SEXP parts = r_leads_in(value);
  if (XLENGTH(parts) > 0) r_call("follow_leads", parts);
  return value;
}

static void put_back(SEXP environment, SEXP symbol, SEXP value) {
  const bool is_locked = R_BindingIsLocked(symbol, environment);
  if (is_locked) R_unLockBinding(symbol, environment);
  Rf_defineVar(symbol, value, environment);
  if (is_locked) R_LockBinding(symbol, environment);
}

enum { READ = 1, WRITTEN = 2, ALTERED = 4, EVALUATED = 8 };

static int outcome_at(SEXP survey, R_xlen_t i, SEXP new_values) {
  SEXP environment = VECTOR_ELT(survey, ENVIRONMENT), symbol = symbol_at(survey, i);
  SEXP value = VECTOR_ELT(VECTOR_ELT(survey, VALUES), i);
  SEXP promise = VECTOR_ELT(VECTOR_ELT(survey, PROMISES), i);
  const int state = INTEGER_ELT(VECTOR_ELT(survey, STATES), i), read = state == SPRUNG ? READ : 0;
  const bool was_trapped = state == SET || state == SPRUNG;
  const r_binding now = r_binding_of(environment, symbol);
  if (state == R_DOTS) {
    int evaluated = 0;
    if (now.kind == R_DOTS) r_evaluated_dots(environment, &evaluated);
    return evaluated != Rf_asInteger(promise) ? EVALUATED : 0;
  }
  if ((now.kind == R_DELAYED || now.kind == R_FORCED) && now.promise == promise) {
    if (was_trapped) put_back(environment, symbol, value);
    return state == R_DELAYED && now.kind == R_FORCED ? EVALUATED : read;
  }
  if (!was_trapped && (int)now.kind == state && now.value == value) return 0;
  SET_VECTOR_ELT(new_values, i, now.value);
  return read | (now.kind == R_PLAIN ? WRITTEN : ALTERED) | (state == R_DELAYED ? EVALUATED : 0);
}

// Puts the values back. Gives named lists of the variables that were read, as they were; that were
// written, as they are; that were removed or became promises; and that were evaluated only now.
SEXP call_lift_traps(SEXP survey) {
  SEXP values = VECTOR_ELT(survey, VALUES);
  SEXP new_values = PROTECT(Rf_allocVector(VECSXP, XLENGTH(values)));
  int *marks = new_marks(XLENGTH(values)), *states = INTEGER(VECTOR_ELT(survey, STATES));
  for (R_xlen_t i = 0; i < XLENGTH(values); i++) {
    if (states[i] != SKIPPED) marks[i] = outcome_at(survey, i, new_values);
    states[i] = SKIPPED;
  }
  const char *names[] = {"read", "written", "altered", "evaluated", ""};
  SEXP outcome = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int kind = 0; kind < LENGTH(outcome); kind++)
    SET_VECTOR_ELT(outcome, kind, picked(survey, kind ? new_values : values, marks, 1 << kind));
  // R would copy a large vector at its next change, for as long as this list counted as holding it.
  for (R_xlen_t i = 0; i < XLENGTH(values); i++) SET_VECTOR_ELT(values, i, R_NilValue);
  UNPROTECT(2);
  return outcome;
}
