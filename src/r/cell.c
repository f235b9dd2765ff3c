#include "r/cell.h"

#include <R_ext/Altrep.h>
#include <stdlib.h>

#include "r/recorder.h"
#include "r/saved.h"

// A handle is an empty raw vector to R. Being ALTREP lets it save its cell's value.
static R_altrep_class_t handle_class;
static SEXP tensor_class;

#define MAX_SPARES 256
static SEXP spares;
static int spare_count;

static R_xlen_t handle_length(SEXP handle) {
  (void)handle;
  return 0;
}

static void *handle_data(SEXP handle, Rboolean writable) {
  static Rbyte nothing;
  (void)handle, (void)writable;
  return &nothing;
}

static SEXP handle_duplicate(SEXP handle, Rboolean deep) {
  (void)deep;
  return R_new_altrep(handle_class, R_altrep_data1(handle), R_NilValue);
}

static SEXP handle_state(SEXP handle) {
  return r_saved_state(R_ExternalPtrAddr(R_altrep_data1(handle)));
}

static SEXP handle_restore(SEXP altrep_class, SEXP state) {
  (void)altrep_class;
  return r_restore_handle(state);
}

void r_register_handles(DllInfo *dll) {
  handle_class = R_make_altraw_class("tensor_handle", "vulkgrad", dll);
  R_set_altrep_Length_method(handle_class, handle_length);
  R_set_altvec_Dataptr_method(handle_class, handle_data);
  R_set_altrep_Duplicate_method(handle_class, handle_duplicate);
  R_set_altrep_Serialized_state_method(handle_class, handle_state);
  R_set_altrep_Unserialize_method(handle_class, handle_restore);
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
}

static void finalize(SEXP pointer) {
  r_cell *cell = R_ExternalPtrAddr(pointer);
  if (!cell) return;
  r_hold(cell, NULL);
  free(cell);
  R_ClearExternalPtr(pointer);
}

SEXP r_new_handle(const vg_tensor *value, bool requires_grad) {
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
  R_RegisterCFinalizerEx(pointer, finalize, FALSE);
  r_cell *cell = vg_calloc(1, sizeof *cell);
  R_SetExternalPtrAddr(pointer, cell);
  cell->requires_grad = requires_grad;
  cell->recording = r_recording;
  r_hold(cell, value);
  SEXP handle = R_new_altrep(handle_class, pointer, R_NilValue);
  UNPROTECT(1);
  return handle;
}

SEXP r_wrap(const vg_tensor *value) {
  SEXP handle = PROTECT(r_new_handle(value, false));
  SEXP tensor = PROTECT(R_NewEnv(R_EmptyEnv, FALSE, 0));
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
  *cell = (r_cell){.recording = r_recording};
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
  SEXP handle = r_field(tensor, r_symbols.handle);
  if (!ALTREP(handle) || !R_altrep_inherits(handle, handle_class) ||
      !R_ExternalPtrAddr(R_altrep_data1(handle))) {
    vg_fail(VG_VALUE_ERROR, "This tensor has lost its data. If it was saved, save it again with "
                            "`version = 3`, R's default.");
  }
  return R_altrep_data1(handle);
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
