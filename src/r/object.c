// Finds an object's fields and methods. Every step of training does so several times.
#include "r/object.h"

#include <R_ext/Altrep.h>

#include "r/entry_points.h"
#include "r/recorder.h"

// A stored value is a list of its saved form and of a hiding place for the value itself.
enum { SAVED_FORM, HIDING_PLACE, STORED_FIELDS };
// R/object.R makes a list of these for each method. The last two leave out `self`.
enum { FUNCTION, FORMALS_LIST, ARGUMENTS };
// The table of methods is a list of the objects' format, and an environment for each class.
enum { FORMAT, CLASSES };

// To R's serializer, a hiding place is an empty raw vector.
static R_altrep_class_t hiding_class;
static SEXP table, stored_class, format_symbol, method_of_symbol, function_symbol;

static R_xlen_t no_length(SEXP x) {
  (void)x;
  return 0;
}

static void *no_data(SEXP x, Rboolean writable) {
  static Rbyte nothing;
  (void)x, (void)writable;
  return &nothing;
}

void r_register_objects(DllInfo *dll) {
  hiding_class = R_make_altraw_class("hiding_place", "vulkgrad", dll);
  R_set_altrep_Length_method(hiding_class, no_length);
  R_set_altvec_Dataptr_method(hiding_class, no_data);
  stored_class = Rf_mkString("ag_stored");
  R_PreserveObject(stored_class);
  format_symbol = Rf_install(".format");
  method_of_symbol = Rf_install("method_of");
  function_symbol = Rf_install("function");
}

SEXP call_set_methods(SEXP methods) {
  R_PreserveObject(methods);
  if (table) R_ReleaseObject(table);
  table = methods;
  return R_NilValue;
}

static SEXP hide(SEXP stored, SEXP value) {
  PROTECT(value);
  SET_VECTOR_ELT(stored, HIDING_PLACE, R_new_altrep(hiding_class, value, R_NilValue));
  UNPROTECT(1);
  return value;
}

// What a field holds in place of `value`, so that only `saved_form` is ever saved.
SEXP call_stored(SEXP saved_form, SEXP value) {
  SEXP stored = PROTECT(Rf_allocVector(VECSXP, STORED_FIELDS));
  SET_VECTOR_ELT(stored, SAVED_FORM, saved_form);
  hide(stored, value);
  Rf_classgets(stored, stored_class);
  UNPROTECT(1);
  return stored;
}

static SEXP revealed(SEXP field) {
  if (TYPEOF(field) != VECSXP || !Rf_isObject(field) || !Rf_inherits(field, "ag_stored") ||
      XLENGTH(field) != STORED_FIELDS)
    return field;
  SEXP place = VECTOR_ELT(field, HIDING_PLACE);
  if (ALTREP(place) && R_altrep_inherits(place, hiding_class)) return R_altrep_data1(place);
  return hide(field, r_call("from_stored", field));
}

static bool is_current(SEXP object) {
  if (TYPEOF(object) != ENVSXP) return false;
  // A recording may have reached the object by a way that it does not see.
  if (r_recording) r_call("watch_own_object", object);
  SEXP format = r_field(object, format_symbol);
  return TYPEOF(format) == INTSXP && XLENGTH(format) == 1 &&
         INTEGER_ELT(format, 0) == INTEGER_ELT(VECTOR_ELT(table, FORMAT), 0);
}

SEXP r_member(SEXP object, SEXP symbol) {
  return is_current(object) ? revealed(r_field(object, symbol)) : R_NilValue;
}

static SEXP find_method(SEXP object, SEXP symbol) {
  SEXP classes = Rf_getAttrib(object, R_ClassSymbol);
  for (R_xlen_t i = 0; i < Rf_xlength(classes); i++) {
    SEXP own = r_field(VECTOR_ELT(table, CLASSES), Rf_installTrChar(STRING_ELT(classes, i)));
    SEXP method = own == R_NilValue ? own : r_field(own, symbol);
    if (method != R_NilValue) return method;
  }
  return R_NilValue;
}

// function(x) method_of(<object>, "forward")(<object>, x). With the object in its body and not in
// an environment, it is identical() each time that it is made.
static SEXP bound(SEXP object, SEXP name, SEXP method) {
  SEXP arguments = PROTECT(Rf_cons(object, VECTOR_ELT(method, ARGUMENTS)));
  SEXP body = PROTECT(Rf_lcons(Rf_lang3(method_of_symbol, object, name), arguments));
  SEXP code =
      PROTECT(Rf_lang4(function_symbol, VECTOR_ELT(method, FORMALS_LIST), body, R_NilValue));
  SEXP function = Rf_eval(code, r_namespace());
  UNPROTECT(3);
  return function;
}

// A field, or else a method. NULL also if the object is not of the present format.
SEXP call_member(SEXP object, SEXP name) {
  if (TYPEOF(name) != STRSXP || XLENGTH(name) != 1 || !*CHAR(STRING_ELT(name, 0)) ||
      !is_current(object))
    return R_NilValue;
  SEXP symbol = Rf_installTrChar(STRING_ELT(name, 0)), field = r_field(object, symbol);
  if (field != R_NilValue) return revealed(field);
  SEXP method = find_method(object, symbol);
  return method == R_NilValue ? method : bound(object, name, method);
}

// The function of `self` that the object's class has by that name, or NULL as above.
SEXP call_method(SEXP object, SEXP name) {
  SEXP method =
      is_current(object) ? find_method(object, Rf_installTrChar(Rf_asChar(name))) : R_NilValue;
  return method == R_NilValue ? method : VECTOR_ELT(method, FUNCTION);
}

// As call_method(), but NULL also if a field hides the method.
SEXP call_visible_method(SEXP object, SEXP name) {
  if (!is_current(object)) return R_NilValue;
  SEXP symbol = Rf_installTrChar(Rf_asChar(name));
  SEXP method = r_field(object, symbol) == R_NilValue ? find_method(object, symbol) : R_NilValue;
  return method == R_NilValue ? method : VECTOR_ELT(method, FUNCTION);
}
