// The entry points of ag_objective(). An optimizer's call comes straight here, and goes on to
// R/objective-plans.R only if no plan will do.
#include "r/array.h"
#include "r/entry_points.h"
#include "r/object.h"
#include "r/recorder.h"
#include "r/replay.h"

// False, with nothing changed, unless all are f64 and `par` has a plain double for each element.
static bool set_parameters(SEXP tensors, SEXP par) {
  if (TYPEOF(par) != REALSXP || Rf_isObject(par) || r_recording) return false;
  R_xlen_t count = 0;
  for (R_xlen_t i = 0; i < XLENGTH(tensors); i++) {
    const vg_tensor *value = r_peek(VECTOR_ELT(tensors, i));
    if (!value || value->dtype != VG_F64) return false;
    count += vg_count(value);
  }
  if (count != XLENGTH(par)) return false;
  for (R_xlen_t i = 0, first = 0; i < XLENGTH(tensors); i++) {
    r_cell *cell = r_cell_of(VECTOR_ELT(tensors, i));
    const vg_shape shape = cell->value.shape;
    const vg_tensor value = vg_tensor_new(VG_CPU, VG_F64, &shape);
    r_upload_floats(&value, par, first);
    r_hold(cell, &value);
    first += vg_count(&value);
  }
  vg_scope_release();
  return true;
}

SEXP call_set_objective(SEXP tensors, SEXP par) {
  return Rf_ScalarLogical(set_parameters(tensors, par));
}

// The arrays of doubles in a list, one after another.
static SEXP flattened(SEXP parts) {
  PROTECT(parts);
  R_xlen_t count = 0;
  for (R_xlen_t i = 0; i < XLENGTH(parts); i++) count += XLENGTH(VECTOR_ELT(parts, i));
  SEXP all = Rf_allocVector(REALSXP, count);
  for (R_xlen_t i = 0, first = 0; i < XLENGTH(parts); i++) {
    SEXP part = VECTOR_ELT(parts, i);
    for (R_xlen_t j = 0; j < XLENGTH(part); j++) REAL(all)[first++] = r_array_element(part, j);
  }
  UNPROTECT(1);
  return all;
}

// The value or the gradient at `par`, as `kind` says, or NULL.
SEXP call_replay_objective(SEXP self, SEXP kind, SEXP par) {
  static SEXP work_symbol, free_symbol, plans_symbol, gradient_symbol, no_arguments;
  if (!work_symbol) {
    work_symbol = Rf_install(".work");
    free_symbol = Rf_install("free");
    plans_symbol = Rf_install("plans");
    gradient_symbol = Rf_install("gradient");
    no_arguments = Rf_allocVector(VECSXP, 0);
    R_PreserveObject(no_arguments);
  }
  SEXP work = r_recording || r_reference_mode ? R_NilValue : r_member(self, work_symbol);
  if (work == R_NilValue) return R_NilValue;
  PROTECT(work);
  SEXP plans = PROTECT(r_field(r_field(work, kind), plans_symbol)), result = R_NilValue;
  bool needs_audit = false;
  if (XLENGTH(plans) > 0 && set_parameters(r_field(work, free_symbol), par))
    result = r_replay_guarded(plans, no_arguments, false, &needs_audit);
  result = PROTECT(result == R_NilValue || needs_audit ? R_NilValue : flattened(result));
  if (result != R_NilValue && kind == gradient_symbol)
    Rf_setAttrib(result, R_NamesSymbol, Rf_getAttrib(par, R_NamesSymbol));
  UNPROTECT(3);
  return result;
}

// The numbers from the plan that fits the parameters as they are; TRUE if that plan, which is then
// the first, needs an audit; or NULL.
SEXP call_replay_guarded(SEXP plans, SEXP arguments) {
  bool needs_audit = false;
  SEXP result = r_replay_guarded(plans, arguments, true, &needs_audit);
  if (result == R_NilValue) return result;
  return needs_audit ? Rf_ScalarLogical(TRUE) : flattened(result);
}

// Whether a run changes a tensor or calls R, and so could not be given up half-way.
SEXP call_has_effects(SEXP pointer) {
  const r_plan *p = r_plan_of(pointer);
  bool has_effects = p->source_count > p->input_count;
  for (int i = 0; i < p->capture_count; i++) has_effects |= p->captures[i].written;
  return Rf_ScalarLogical(has_effects);
}

SEXP call_delay_audit(SEXP pointer, SEXP seconds) {
  r_plan_of(pointer)->seconds_to_audit = Rf_asReal(seconds);
  return R_NilValue;
}
