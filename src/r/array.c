#include "r/array.h"

#include <math.h>
#include <string.h>

#include "core/ids.h"
#include "core/ops.h"

vg_shape r_array_shape(SEXP x, const char *name) {
  bool numbers = TYPEOF(x) == REALSXP || TYPEOF(x) == INTSXP || TYPEOF(x) == LGLSXP;
  // An integer64 holds its bits in a double.
  if (!numbers || (Rf_isObject(x) && Rf_inherits(x, "integer64"))) {
    SEXP boxed = PROTECT(Rf_allocVector(VECSXP, 1));
    SET_VECTOR_ELT(boxed, 0, x);
    SEXP description = PROTECT(r_call("describe_first", boxed));
    vg_fail(VG_TYPE_ERROR, "`%s` must be a tensor, or a numeric or logical array, not %s.", name,
            Rf_translateChar(STRING_ELT(description, 0)));
  }
  SEXP extents = Rf_getAttrib(x, R_DimSymbol);
  if (extents != R_NilValue) return r_shape(extents);
  vg_shape shape = vg_matrix_shape(XLENGTH(x), 1);
  vg_shape_admit(&shape);
  return shape;
}

static const int *integers_of(SEXP x) {
  return TYPEOF(x) == INTSXP ? INTEGER_RO(x) : LOGICAL_RO(x);
}

double r_array_element(SEXP x, R_xlen_t i) {
  if (TYPEOF(x) == REALSXP) return REAL_ELT(x, i);
  int value = TYPEOF(x) == INTSXP ? INTEGER_ELT(x, i) : LOGICAL_ELT(x, i);
  return value == NA_INTEGER ? NAN : (double)value;
}

static void write_integers(int32_t *to, SEXP x, int64_t count, const char *name) {
  for (int64_t i = 0; i < count; i++) {
    double value = r_array_element(x, i);
    if (isnan(value)) {
      vg_fail(VG_VALUE_ERROR, "`%s` has NA at position %.0f, which an i32 tensor cannot hold.",
              name, (double)i + 1);
    }
    if (fabs(value) > INT32_MAX || value != (int32_t)value) {
      vg_fail(VG_VALUE_ERROR,
              "`%s` has %.10g at position %.0f, but i32 holds whole numbers up to %d in size.",
              name, value, (double)i + 1, INT32_MAX);
    }
    to[i] = (int32_t)value;
  }
}

// The backend does the converting, with its vector code and threads.
static void copy_on_host(const vg_tensor *to, const vg_tensor *from) {
  vg_tensor operand[2] = {*to, *from};
  vg_execute(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

static void write_floats(const vg_tensor *to, SEXP x) {
  int64_t count = vg_count(to);
  if (TYPEOF(x) != REALSXP) {
    const int *from = integers_of(x);
    void *data = vg_host_data(to);
    for (int64_t i = 0; i < count; i++) {
      double value = from[i] == NA_INTEGER ? NAN : (double)from[i];
      if (to->dtype == VG_F32) ((float *)data)[i] = (float)value;
      if (to->dtype == VG_F64) ((double *)data)[i] = value;
    }
  } else if (to->dtype == VG_F64) {
    const double *from = REAL_RO(x);
    double *data = vg_host_data(to);
    for (int64_t i = 0; i < count; i++) data[i] = isnan(from[i]) ? NAN : from[i];
  } else {
    vg_storage borrowed = {.device = VG_CPU, .host = (char *)REAL_RO(x)};
    vg_tensor from = vg_tensor_over(&borrowed, VG_F64, &to->shape);
    copy_on_host(to, &from);
  }
}

void r_upload_into(const vg_tensor *to, SEXP x, const vg_id_rule *rule, const char *name) {
  int64_t count = vg_count(to);
  for (int64_t i = 0; rule && i < count; i++) vg_check_id(r_array_element(x, i), rule);
  bool direct = vg_device_of(to) == VG_CPU;
  vg_tensor operand[2] = {*to, direct ? *to : vg_tensor_new(VG_CPU, to->dtype, &to->shape)};
  if (to->dtype == VG_I32) {
    write_integers(vg_host_data(&operand[1]), x, count, name);
  } else if (vg_is_half(to->dtype) && TYPEOF(x) != REALSXP) {
    vg_tensor wide = vg_tensor_new(VG_CPU, VG_F32, &to->shape);
    write_floats(&wide, x);
    copy_on_host(&operand[1], &wide);
  } else {
    write_floats(&operand[1], x);
  }
  if (!direct) vg_execute(&(vg_node){.primitive = VG_TRANSFER, 1, 2, operand});
}

SEXP r_download(const vg_tensor *x) {
  vg_tensor host = vg_convert(x, VG_CPU, x->dtype);
  bool integer = x->dtype == VG_I32;
  SEXP array = PROTECT(Rf_allocVector(integer ? INTSXP : REALSXP, (R_xlen_t)vg_count(x)));
  vg_storage borrowed = {.device = VG_CPU,
                         .host = integer ? (char *)INTEGER(array) : (char *)REAL(array)};
  vg_tensor to = vg_tensor_over(&borrowed, integer ? VG_I32 : VG_F64, &x->shape);
  copy_on_host(&to, &host);
  SEXP extents = PROTECT(r_extents(&x->shape));
  Rf_setAttrib(array, R_DimSymbol, extents);
  UNPROTECT(2);
  return array;
}
