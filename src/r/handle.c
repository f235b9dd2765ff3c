#include "r/handle.h"

#include <R_ext/Altrep.h>
#include <string.h>

#include "r/saved.h"

static R_altrep_class_t handle_class;

static r_cell *cell_in(SEXP handle) { return R_ExternalPtrAddr(R_altrep_data1(handle)); }

static R_xlen_t handle_length(SEXP handle) { return (R_xlen_t)r_saved_size(cell_in(handle)); }

static void *handle_data(SEXP handle, Rboolean writable) {
  (void)writable;
  return r_saved_bytes(cell_in(handle));
}

static SEXP handle_duplicate(SEXP handle, Rboolean deep) {
  (void)deep;
  return r_handle_of(R_altrep_data1(handle));
}

static SEXP handle_state(SEXP handle) { return r_saved_state(cell_in(handle)); }

static SEXP handle_restore(SEXP altrep_class, SEXP state) {
  (void)altrep_class;
  return r_restore_state(state);
}

void r_register_handles(DllInfo *dll) {
  handle_class = R_make_altraw_class("tensor_handle", "vulkgrad", dll);
  R_set_altrep_Length_method(handle_class, handle_length);
  R_set_altvec_Dataptr_method(handle_class, handle_data);
  R_set_altrep_Duplicate_method(handle_class, handle_duplicate);
  R_set_altrep_Serialized_state_method(handle_class, handle_state);
  R_set_altrep_Unserialize_method(handle_class, handle_restore);
}

SEXP r_handle_of(SEXP pointer) { return R_new_altrep(handle_class, pointer, R_NilValue); }

SEXP r_pointer_in(SEXP x) {
  return ALTREP(x) && R_altrep_inherits(x, handle_class) ? R_altrep_data1(x) : NULL;
}

SEXP r_revive_handle(SEXP x) {
  if (TYPEOF(x) == RAWSXP && ALTREP(x) && TYPEOF(R_altrep_data1(x)) == EXTPTRSXP) {
    x = R_ExternalPtrTag(R_altrep_data1(x));
    if (TYPEOF(x) != RAWSXP)
      vg_fail(VG_VALUE_ERROR, "This tensor lost its data when vulkgrad was unloaded.");
  }
  if (TYPEOF(x) != RAWSXP || XLENGTH(x) == 0) {
    vg_fail(VG_VALUE_ERROR, "This tensor has lost its data: vulkgrad 0.1 could save tensors only "
                            "with `version = 3`, R's default.");
  }
  return r_restore_bytes(x);
}

static SEXP copy_value(void *pointer) {
  r_cell *cell = R_ExternalPtrAddr(pointer);
  const void *saved = r_saved_bytes(cell);
  SEXP bytes = Rf_allocVector(RAWSXP, (R_xlen_t)r_saved_size(cell));
  memcpy(RAW(bytes), saved, XLENGTH(bytes));
  R_SetExternalPtrTag(pointer, bytes);
  return R_NilValue;
}

static SEXP leave_nothing(SEXP error, void *unused) {
  (void)error, (void)unused;
  return R_NilValue;
}

// The value of a lost GPU cannot be had, and must not stop the unload.
void r_leave_value(SEXP pointer) {
  if (TYPEOF(pointer) == EXTPTRSXP && R_ExternalPtrTag(pointer) == r_symbols.cell)
    R_tryCatchError(copy_value, pointer, leave_nothing, NULL);
}
