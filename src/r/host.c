#include "r/host.h"

#include <R_ext/Utils.h>
#include <Rversion.h>
#include <string.h>

#include "r/entry_points.h"

r_symbol_table r_symbols;

static SEXP package;

// Each load of the package has a namespace of its own. Gives the last one, or NULL.
SEXP call_set_namespace(SEXP environment) {
  SEXP last = package ? package : R_NilValue;
  R_PreserveObject(environment);
  if (package) R_ReleaseObject(package);
  package = environment;
  return last;
}

SEXP r_namespace(void) { return package; }

static SEXP evaluate(void *call) { return Rf_eval(call, package); }

static void resume_scope(void *suspended) { vg_scope_resume(*(int *)suspended); }

SEXP r_evaluate(SEXP call) {
  int suspended = vg_scope_suspend();
  return R_ExecWithCleanup(evaluate, call, resume_scope, &suspended);
}

SEXP r_call(const char *function, SEXP argument) {
  PROTECT(argument);
  SEXP call = PROTECT(Rf_lang2(Rf_install(function), argument));
  SEXP result = r_evaluate(call);
  UNPROTECT(2);
  return result;
}

static void raise_condition(vg_error kind, const char *message) {
  static const char *const kinds[] = {"shape",  "type", "index",   "value",   "device",
                                      "memory", "file", "compile", "singular"};
  SEXP parts = PROTECT(Rf_allocVector(STRSXP, 2));
  SET_STRING_ELT(parts, 0, Rf_mkChar(kinds[kind]));
  SET_STRING_ELT(parts, 1, Rf_mkChar(message));
  r_call("abort_from_c", parts);
  Rf_error("%s", message);
}

static void collect_garbage(bool full) { r_call("collect_garbage", Rf_ScalarLogical(full)); }

static SEXP check_interrupt(void *unused) {
  (void)unused;
  R_CheckUserInterrupt();
  return R_NilValue;
}

static void poll_interrupt(void) {
  int suspended = vg_scope_suspend();
  R_ExecWithCleanup(check_interrupt, NULL, resume_scope, &suspended);
}

void r_install_hooks(void) {
  vg_host = (vg_host_hooks){raise_condition, collect_garbage, poll_interrupt};
  r_symbols = (r_symbol_table){Rf_install("handle"),
                               Rf_install("gradient"),
                               Rf_install("cell"),
                               Rf_install("parameter"),
                               Rf_install("master"),
                               Rf_install("loss_scale"),
                               Rf_install("holds_probabilities")};
}

SEXP r_field(SEXP environment, SEXP symbol) {
#if R_VERSION >= R_Version(4, 5, 0)
  return R_getVarEx(symbol, environment, FALSE, R_NilValue);
#else
  SEXP value = Rf_findVarInFrame(environment, symbol);
  if (TYPEOF(value) == PROMSXP) return Rf_eval(value, environment);
  return value == R_UnboundValue ? R_NilValue : value;
#endif
}

SEXP r_parent(SEXP environment) {
#if R_VERSION >= R_Version(4, 5, 0)
  return R_ParentEnv(environment);
#else
  return ENCLOS(environment);
#endif
}

int r_position_of(SEXP name, const char *const *names, int count, const char *what) {
  for (int i = 0; i < count && TYPEOF(name) == STRSXP && XLENGTH(name) == 1; i++) {
    if (strcmp(CHAR(STRING_ELT(name, 0)), names[i]) == 0) return i;
  }
  vg_fail(VG_VALUE_ERROR, "This is not a %s that vulkgrad knows.", what);
}

vg_device r_device(SEXP name) {
  return r_position_of(name, vg_device_names, VG_DEVICE_COUNT, "device");
}
vg_dtype r_dtype(SEXP name) { return r_position_of(name, vg_dtype_names, VG_DTYPE_COUNT, "dtype"); }

vg_shape r_shape(SEXP extents) {
  R_xlen_t rank = Rf_xlength(extents);
  if (rank > VG_MAX_RANK) {
    vg_fail(VG_SHAPE_ERROR, "A tensor has at most %d dimensions, not %.0f.", VG_MAX_RANK,
            (double)rank);
  }
  vg_shape shape = vg_matrix_shape(1, 1);
  shape.rank = (int)vg_max(rank, 2);
  for (R_xlen_t i = 0; i < rank; i++) {
    double extent = TYPEOF(extents) == INTSXP ? INTEGER_ELT(extents, i) : REAL_ELT(extents, i);
    if (!(extent >= 0)) vg_fail(VG_SHAPE_ERROR, "An extent must be 0 or more.");
    if (extent > VG_MAX_ELEMENTS) {
      vg_fail(VG_MEMORY_ERROR, "An extent of %g is past the limit of %d elements.", extent,
              VG_MAX_ELEMENTS);
    }
    shape.dim[i] = (int64_t)extent;
  }
  vg_shape_admit(&shape);
  return shape;
}

SEXP r_extents(const vg_shape *shape) {
  SEXP extents = Rf_allocVector(INTSXP, shape->rank);
  for (int i = 0; i < shape->rank; i++) INTEGER(extents)[i] = (int)shape->dim[i];
  return extents;
}

int r_axis(SEXP axis) {
  int number = Rf_asInteger(axis);
  if (number < 1 || number > VG_MAX_RANK) {
    vg_fail(VG_INDEX_ERROR, "A dimension must be from 1 to %d.", VG_MAX_RANK);
  }
  return number - 1;
}

void r_require_within(int64_t first, int64_t length, int64_t extent) {
  if (first < 0 || length < 0 || first + length > extent) {
    vg_fail(VG_INDEX_ERROR, "Positions %.0f to %.0f do not lie within an extent of %.0f.",
            (double)first + 1, (double)(first + length), (double)extent);
  }
}
