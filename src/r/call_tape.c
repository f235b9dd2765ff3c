// Entry points for the tape's bookkeeping. The tape itself, and every rule, is in R.
#include <string.h>

#include "core/ops.h"
#include "r/entry_points.h"
#include "r/operand.h"

// What a gradient must look like to belong to an input.
typedef struct {
  r_placement placement;
  vg_shape shape;
} gradient_form;

static gradient_form form_of(const vg_tensor *x) {
  return (gradient_form){{vg_device_of(x), x->dtype}, x->shape};
}

// A result of another tape is a constant on this one.
static bool needs_gradient(SEXP x, SEXP tape) {
  if (!r_is_tensor(x)) return false;
  SEXP pointer = r_pointer_of(x);
  const r_cell *cell = R_ExternalPtrAddr(pointer);
  return cell->requires_grad && (!cell->entry || R_ExternalPtrProtected(pointer) == tape);
}

// Makes `out` the result of the tape's entry at `position`, unless no input needs a gradient. Gives
// for each input whether it needs one, where it goes (a position, or the leaf) and its form.
SEXP call_link(SEXP out, SEXP inputs, SEXP tape, SEXP position) {
  R_xlen_t count = XLENGTH(inputs), first = 0;
  while (first < count && !needs_gradient(VECTOR_ELT(inputs, first), tape)) first++;
  if (first == count) return R_NilValue;
  SEXP links = PROTECT(Rf_allocVector(VECSXP, 3));
  int *needs = LOGICAL(SET_VECTOR_ELT(links, 0, Rf_allocVector(LGLSXP, count)));
  SEXP targets = SET_VECTOR_ELT(links, 1, Rf_allocVector(VECSXP, count));
  SEXP forms = SET_VECTOR_ELT(links, 2, Rf_allocVector(VECSXP, count));
  for (R_xlen_t i = 0; i < count; i++) {
    SEXP input = VECTOR_ELT(inputs, i);
    needs[i] = i >= first && needs_gradient(input, tape);
    if (!needs[i]) continue;
    const r_cell *cell = r_cell_of(input);
    gradient_form form = form_of(&cell->value);
    SET_VECTOR_ELT(targets, i, cell->entry ? Rf_ScalarInteger(cell->entry) : input);
    memcpy(RAW(SET_VECTOR_ELT(forms, i, Rf_allocVector(RAWSXP, sizeof form))), &form, sizeof form);
  }
  r_cell *result = r_cell_of(out);
  result->requires_grad = true;
  result->entry = Rf_asInteger(position);
  R_SetExternalPtrProtected(r_pointer_of(out), tape);
  UNPROTECT(1);
  return links;
}

// The tape and the position on it, or NULL for a leaf.
SEXP call_origin(SEXP tensor) {
  int entry = r_cell_of(tensor)->entry;
  if (!entry) return R_NilValue;
  SEXP origin = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(origin, 0, R_ExternalPtrProtected(r_pointer_of(tensor)));
  SET_VECTOR_ELT(origin, 1, Rf_ScalarInteger(entry));
  UNPROTECT(1);
  return origin;
}

// The list, with each tensor replaced by a new one of the same value that later changes spare.
SEXP call_snapshot(SEXP list) {
  SEXP copy = PROTECT(Rf_shallow_duplicate(list));
  for (R_xlen_t i = 0; i < Rf_xlength(copy); i++) {
    if (!r_is_tensor(VECTOR_ELT(copy, i))) continue;
    vg_tensor value = r_value(VECTOR_ELT(copy, i));
    SET_VECTOR_ELT(copy, i, r_wrap(&value));
  }
  UNPROTECT(1);
  return copy;
}

// Empties a tensor, or those in a list, without waiting for the collector.
SEXP call_release(SEXP x) {
  if (r_is_tensor(x)) r_assign(x, NULL);
  for (R_xlen_t i = 0; TYPEOF(x) == VECSXP && i < XLENGTH(x); i++) call_release(VECTOR_ELT(x, i));
  return R_NilValue;
}

// Gives the gradient its input's form and adds it to `total`, which may be NULL or empty. The form
// is one from call_link(), or a tensor that has it.
SEXP call_accumulate(SEXP total, SEXP gradient, SEXP form_source) {
  gradient_form form;
  if (TYPEOF(form_source) == RAWSXP) {
    memcpy(&form, RAW(form_source), sizeof form);
  } else {
    vg_tensor like = r_value(form_source);
    form = form_of(&like);
  }
  vg_tensor terms[2] = {r_value(gradient)};
  terms[0] = vg_sum_to(&terms[0], &form.shape);
  terms[0] = vg_convert(&terms[0], form.placement.device, form.placement.dtype);
  if (total == R_NilValue) return r_finish(terms[0]);
  if (r_peek(total)) {
    terms[1] = r_operand(total, form.placement, "grad");
    terms[1] = vg_sum_to(&terms[1], &form.shape);
    vg_program sum = {0};
    sum.result = vg_program_step(&sum, VG_OP_add, (int[]){0, 1});
    terms[0] = vg_map(&sum, terms, 2, form.placement.device, form.placement.dtype, &form.shape);
  }
  r_assign(total, &terms[0]);
  vg_scope_release();
  return total;
}
