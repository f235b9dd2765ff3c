#include "r/cell.h"

#include <stdlib.h>

#include "r/handle.h"
#include "r/recorder.h"

static SEXP tensor_class;

#define MAX_SPARES 256
static SEXP spares;
static int spare_count;

void r_prepare_cells(void) {
  spares = Rf_allocVector(VECSXP, MAX_SPARES);
  R_PreserveObject(spares);
  tensor_class = Rf_mkString("ag_tensor");
  R_PreserveObject(tensor_class);
  MARK_NOT_MUTABLE(tensor_class);
}

void r_hold(r_cell *cell, const vg_tensor *value) {
  vg_storage *previous = cell->value.storage;
  cell->value = value ? *value : (vg_tensor){0};
  vg_storage_retain(cell->value.storage);
  vg_storage_release(previous);
  vg_storage_release(cell->streams);
  cell->streams = NULL;
  free(cell->saved);
  cell->saved = NULL;
  cell->is_fetched = false;
}

static void finalize(SEXP pointer) {
  r_cell *cell = R_ExternalPtrAddr(pointer);
  if (!cell) return;
  r_forget_finalizer(&cell->finalizer);
  r_hold(cell, NULL);
  free(cell);
  R_ClearExternalPtr(pointer);
}

SEXP r_new_handle(const vg_tensor *value, bool requires_grad) {
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, r_symbols.cell, R_NilValue));
  SEXP reference = R_MakeWeakRefC(pointer, R_NilValue, finalize, FALSE);
  r_cell *cell = vg_calloc(1, sizeof *cell);
  R_SetExternalPtrAddr(pointer, cell);
  r_add_finalizer(&cell->finalizer, reference);
  cell->requires_grad = requires_grad;
  cell->recording = r_recording;
  r_hold(cell, value);
  SEXP handle = r_handle_of(pointer);
  UNPROTECT(1);
  return handle;
}

SEXP r_wrap(const vg_tensor *value) {
  SEXP handle = PROTECT(r_new_handle(value, false));
  // R loads an enclosing namespace when it reads a saved tensor, and so finds the methods.
  SEXP tensor = PROTECT(R_NewEnv(r_namespace(), FALSE, 0));
  Rf_defineVar(r_symbols.handle, handle, tensor);
  Rf_classgets(tensor, tensor_class);
  UNPROTECT(2);
  return tensor;
}

SEXP r_wrap_private(const vg_tensor *value) {
  if (spare_count == 0) return r_wrap(value);
  SEXP spare = VECTOR_ELT(spares, --spare_count);
  SET_VECTOR_ELT(spares, spare_count, R_NilValue);
  r_cell *cell = r_cell_of(spare);
  *cell = (r_cell){.finalizer = cell->finalizer, .recording = r_recording};
  r_hold(cell, value);
  return spare;
}

SEXP r_finish_private(vg_tensor value) {
  SEXP tensor = r_wrap_private(&value);
  vg_scope_release();
  return tensor;
}

void r_recycle(SEXP x) {
  if (TYPEOF(x) != ENVSXP) return;
  r_cell *cell = r_cell_of(x);
  r_hold(cell, NULL);
  if (cell->spare || spare_count == MAX_SPARES) return;
  cell->spare = true;
  SET_VECTOR_ELT(spares, spare_count++, x);
}

int r_id_of(SEXP tensor) {
  static int last_id;
  r_cell *cell = r_cell_of(tensor);
  if (!cell->id && last_id == INT32_MAX)
    vg_fail(VG_VALUE_ERROR, "This process has used up its tensor ids.");
  if (!cell->id) cell->id = ++last_id;
  return cell->id;
}

SEXP r_finish(vg_tensor value) {
  SEXP tensor = r_wrap(&value);
  vg_scope_release();
  return tensor;
}

SEXP r_finish_list(const vg_tensor *values, int count) {
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count));
  for (int i = 0; i < count; i++) SET_VECTOR_ELT(list, i, r_wrap(&values[i]));
  vg_scope_release();
  UNPROTECT(1);
  return list;
}

bool r_is_tensor(SEXP x) {
  if (TYPEOF(x) != ENVSXP) return false;
  return Rf_getAttrib(x, R_ClassSymbol) == tensor_class || Rf_inherits(x, "ag_tensor");
}

SEXP r_pointer_of(SEXP tensor) {
  if (TYPEOF(tensor) != ENVSXP)
    vg_fail(VG_TYPE_ERROR, "A tensor was expected, not a %s.", Rf_type2char(TYPEOF(tensor)));
  SEXP handle = r_field(tensor, r_symbols.handle), pointer = r_pointer_in(handle);
  if (pointer) return pointer;
  handle = PROTECT(r_revive_handle(handle));
  Rf_defineVar(r_symbols.handle, handle, tensor);
  UNPROTECT(1);
  pointer = r_pointer_in(handle);
  // The tensor is older than any recording under way.
  ((r_cell *)R_ExternalPtrAddr(pointer))->recording = 0;
  return pointer;
}

r_cell *r_cell_of(SEXP tensor) { return R_ExternalPtrAddr(r_pointer_of(tensor)); }

const vg_tensor *r_peek(SEXP tensor) {
  r_cell *cell = r_cell_of(tensor);
  if (r_recording && cell->recording != r_recording) r_capture_cell(tensor, true);
  return cell->value.storage ? &cell->value : NULL;
}

vg_tensor r_value(SEXP tensor) {
  const vg_tensor *value = r_peek(tensor);
  if (!value) vg_fail(VG_VALUE_ERROR, "This tensor was released with ag_free() and has no value.");
  return *value;
}

void r_assign(SEXP tensor, const vg_tensor *value) {
  if (r_recording) r_note_write(tensor);
  r_hold(r_cell_of(tensor), value);
}

SEXP r_master_of(SEXP tensor) {
  SEXP master = r_field(tensor, r_symbols.master);
  return master == R_NilValue ? tensor : master;
}

bool r_is_fed(SEXP x) {
  if (!r_recording || !r_is_tensor(x)) return false;
  const r_cell *cell = r_cell_of(x);
  return cell->recording == r_recording && cell->source;
}
