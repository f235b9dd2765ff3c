// Entry points that make, inspect and change tensors.
#include <math.h>

#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/recorder.h"

// A new tensor with the value of a tensor or an array. A null device or dtype is kept as it is.
SEXP call_convert(SEXP x, SEXP device, SEXP dtype, SEXP name) {
  r_placement to = r_promote(&x, 1);
  bool is_tensor = !r_is_array(x);
  vg_tensor value = is_tensor ? r_value(x) : (vg_tensor){0};
  if (is_tensor && (!r_reference_mode || value.dtype == VG_I32)) to.dtype = value.dtype;
  if (device != R_NilValue && !r_reference_mode) to.device = r_device(device);
  if (dtype != R_NilValue) to.dtype = r_dtype(dtype);
  if (r_reference_mode && to.dtype != VG_I32) to.dtype = VG_F64;
  if (is_tensor && to.dtype == VG_I32 && value.dtype != VG_I32) {
    const vg_id_rule fits = {-INT32_MAX, 2 * (int64_t)INT32_MAX + 1, NAN, VG_TRUNCATED, "x"};
    value = vg_checked_ids(&value, &fits);
    return r_finish(vg_convert(&value, to.device, VG_I32));
  }
  return r_finish(r_operand(x, to, CHAR(Rf_asChar(name))));
}

// Some of an array's samples, which lie along its last dimension, placed like a float tensor.
SEXP call_upload_samples(SEXP x, SEXP first, SEXP count, SEXP like) {
  r_refuse_read();
  vg_shape shape = r_array_shape(x, "x");
  vg_axis_split split = vg_split_at(&shape, shape.rank - 1);
  int64_t skipped = (int64_t)Rf_asInteger(first) - 1;
  shape.dim[shape.rank - 1] = Rf_asInteger(count);
  r_require_within(skipped, Rf_asInteger(count), split.length);
  vg_tensor model = r_value(like), value = vg_tensor_new(vg_device_of(&model), model.dtype, &shape);
  r_upload_floats(&value, x, skipped * split.inner);
  return r_finish(value);
}

SEXP call_read(SEXP tensor) {
  r_refuse_read();
  vg_tensor value = r_value(tensor);
  SEXP array = r_download(&value);
  vg_scope_release();
  return array;
}

// Of a tensor or an array; a vector is one column.
SEXP call_dim(SEXP x, SEXP name) {
  vg_shape shape = r_is_tensor(x) ? r_value(x).shape : r_array_shape(x, CHAR(Rf_asChar(name)));
  return r_extents(&shape);
}

// The device and the dtype.
SEXP call_placement(SEXP tensor) {
  vg_tensor value = r_value(tensor);
  SEXP names = PROTECT(Rf_allocVector(STRSXP, 2));
  SET_STRING_ELT(names, 0, Rf_mkChar(vg_device_names[vg_device_of(&value)]));
  SET_STRING_ELT(names, 1, Rf_mkChar(vg_dtype_names[value.dtype]));
  UNPROTECT(1);
  return names;
}

SEXP call_id_of(SEXP tensors) {
  SEXP ids = PROTECT(Rf_allocVector(INTSXP, XLENGTH(tensors)));
  for (R_xlen_t i = 0; i < XLENGTH(tensors); i++) INTEGER(ids)[i] = r_id_of(VECTOR_ELT(tensors, i));
  UNPROTECT(1);
  return ids;
}

SEXP call_is_fed(SEXP x) { return Rf_ScalarLogical(r_is_fed(x)); }

// A recording depends on the flag, so it must see the tensor.
SEXP call_requires_grad(SEXP tensor) {
  r_peek(tensor);
  return Rf_ScalarLogical(r_cell_of(tensor)->requires_grad);
}

// Either way the tensor becomes a leaf.
SEXP call_set_requires_grad(SEXP tensor, SEXP flag) {
  r_peek(tensor);
  r_cell *cell = r_cell_of(tensor);
  cell->requires_grad = Rf_asLogical(flag) == TRUE;
  cell->entry = 0;
  R_SetExternalPtrProtected(r_pointer_of(tensor), R_NilValue);
  return R_NilValue;
}

SEXP call_is_empty(SEXP tensor) { return Rf_ScalarLogical(!r_peek(tensor)); }

SEXP call_assign(SEXP tensor, SEXP source) {
  vg_tensor value = r_value(source);
  r_assign(tensor, &value);
  vg_scope_release();
  return R_NilValue;
}

// Empties a tensor, or those in a list, without waiting for the collector.
SEXP call_release(SEXP x) {
  if (r_is_tensor(x)) r_assign(x, NULL);
  for (R_xlen_t i = 0; TYPEOF(x) == VECSXP && i < XLENGTH(x); i++) call_release(VECTOR_ELT(x, i));
  return R_NilValue;
}

// assign(), at a fraction of its cost.
SEXP call_set_field(SEXP environment, SEXP name, SEXP value) {
  Rf_defineVar(Rf_installTrChar(STRING_ELT(name, 0)), value, environment);
  return value;
}

// Likewise identical(), whose many defaults cost more than a small op.
SEXP call_identical(SEXP a, SEXP b) {
  return Rf_ScalarLogical(R_compute_identical(a, b, IDENT_USE_CLOENV));
}

SEXP call_empty(void) { return r_wrap(NULL); }

static r_placement placement_of(SEXP device, SEXP dtype) {
  r_placement placement = {r_device(device), r_dtype(dtype)};
  if (r_reference_mode)
    placement = (r_placement){VG_CPU, placement.dtype == VG_I32 ? VG_I32 : VG_F64};
  return placement;
}

SEXP call_fill(SEXP extents, SEXP device, SEXP dtype, SEXP value) {
  vg_shape shape = r_shape(extents);
  r_placement to = placement_of(device, dtype);
  return r_finish(vg_filled(to.device, to.dtype, &shape, Rf_asReal(value)));
}

// For a half dtype the numbers are f32, so that they are the same in every dtype.
SEXP call_uniform(SEXP extents, SEXP device, SEXP dtype, SEXP key) {
  vg_shape shape = r_shape(extents);
  r_placement to = placement_of(device, dtype);
  vg_tensor key_words = r_operand(key, (r_placement){to.device, VG_I32}, "key");
  return r_finish(vg_uniform(&key_words, vg_widened(to.dtype), &shape));
}
