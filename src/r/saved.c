#include "r/saved.h"

#include <string.h>

#include "core/backend.h"
#include "core/ops.h"
#include "r/recorder.h"

#define FORMAT_VERSION 1

enum { VERSION, REQUIRES_GRAD, DEVICE, DTYPE, EXTENTS, BYTES, FIELD_COUNT };

static void swap_if_big_endian(Rbyte *bytes, size_t count, size_t size) {
  const uint16_t one = 1;
  if (*(const char *)&one) return;
  for (Rbyte *element = bytes; element < bytes + count; element += size) {
    for (size_t i = 0; i < size / 2; i++) {
      Rbyte byte = element[i];
      element[i] = element[size - 1 - i];
      element[size - 1 - i] = byte;
    }
  }
}

SEXP r_saved_state(const r_cell *cell) {
  const vg_tensor *x = &cell->value;
  r_refuse_read();
  SEXP state = PROTECT(Rf_allocVector(VECSXP, x->storage ? FIELD_COUNT : DEVICE));
  SET_VECTOR_ELT(state, VERSION, Rf_ScalarInteger(FORMAT_VERSION));
  // The tape is not saved, so a recorded result comes back as a constant.
  SET_VECTOR_ELT(state, REQUIRES_GRAD, Rf_ScalarLogical(cell->requires_grad && !cell->entry));
  if (x->storage) {
    SET_VECTOR_ELT(state, DEVICE, Rf_mkString(vg_device_names[vg_device_of(x)]));
    SET_VECTOR_ELT(state, DTYPE, Rf_mkString(vg_dtype_names[x->dtype]));
    SET_VECTOR_ELT(state, EXTENTS, r_extents(&x->shape));
    SEXP bytes = SET_VECTOR_ELT(state, BYTES, Rf_allocVector(RAWSXP, (R_xlen_t)vg_bytes(x)));
    vg_tensor dense = vg_dense(x);
    if (vg_bytes(x) > 0) vg_backends[vg_device_of(x)]->download(&dense, RAW(bytes));
    swap_if_big_endian(RAW(bytes), vg_bytes(x), vg_dtype_size(x->dtype));
    vg_scope_release();
  }
  UNPROTECT(1);
  return state;
}

static bool has(SEXP state, int field, int type) {
  return field < XLENGTH(state) && TYPEOF(VECTOR_ELT(state, field)) == type;
}

static __attribute__((noreturn)) void fail_damaged(void) {
  vg_fail(VG_FILE_ERROR, "A saved tensor is damaged.");
}

static vg_tensor restore_value(SEXP state) {
  if (!has(state, DEVICE, STRSXP) || !has(state, DTYPE, STRSXP) || !has(state, EXTENTS, INTSXP) ||
      !has(state, BYTES, RAWSXP)) {
    fail_damaged();
  }
  SEXP bytes = VECTOR_ELT(state, BYTES);
  vg_shape shape = r_shape(VECTOR_ELT(state, EXTENTS));
  vg_dtype dtype = r_dtype(VECTOR_ELT(state, DTYPE));
  if ((size_t)XLENGTH(bytes) != vg_shape_count(&shape) * vg_dtype_size(dtype)) fail_damaged();
  vg_device device = r_device(r_call("device_for_restored", VECTOR_ELT(state, DEVICE)));
  vg_tensor host = vg_tensor_new(VG_CPU, dtype, &shape);
  if (vg_bytes(&host) > 0) memcpy(vg_host_data(&host), RAW(bytes), vg_bytes(&host));
  swap_if_big_endian(vg_host_data(&host), vg_bytes(&host), vg_dtype_size(dtype));
  return vg_convert(&host, device, dtype);
}

SEXP r_restore_handle(SEXP state) {
  r_refuse_read();
  if (TYPEOF(state) != VECSXP || !has(state, VERSION, INTSXP)) fail_damaged();
  int version = Rf_asInteger(VECTOR_ELT(state, VERSION));
  if (version != FORMAT_VERSION) {
    vg_fail(
        VG_FILE_ERROR,
        "This tensor was saved in format %d, but this vulkgrad reads format %d. Update vulkgrad.",
        version, FORMAT_VERSION);
  }
  if (!has(state, REQUIRES_GRAD, LGLSXP)) fail_damaged();
  bool requires_grad = Rf_asLogical(VECTOR_ELT(state, REQUIRES_GRAD)) == TRUE;
  if (XLENGTH(state) == DEVICE) return r_new_handle(NULL, requires_grad);
  vg_tensor value = restore_value(state);
  SEXP handle = r_new_handle(&value, requires_grad);
  vg_scope_release();
  return handle;
}
