#include "r/array.h"

#include <math.h>
#include <string.h>

#include "core/backend.h"
#include "core/ids.h"
#include "core/ops.h"
#include "cpu/cpu.h"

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

// Whether `x` has R's integers, all of which lie from `least` up to `end`. NA is below any other.
static bool has_integers_within(SEXP x, int64_t count, int64_t least, int64_t end) {
  if (TYPEOF(x) != INTSXP) return false;
  const int *values = INTEGER_RO(x);
  int64_t outside = 0;
  for (int64_t i = 0; i < count; i++) outside += values[i] < least || values[i] >= end;
  return outside == 0;
}

static void write_integers(int32_t *to, SEXP x, int64_t count, const char *name) {
  if (count > 0 && has_integers_within(x, count, -INT32_MAX, INT64_MAX)) {
    memcpy(to, INTEGER_RO(x), count * sizeof *to);
    return;
  }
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

// The backend does the converting, with its vector code and threads. It is no kernel to the
// profiler.
static void copy_on_host(const vg_tensor *to, const vg_tensor *from) {
  vg_tensor operand[2] = {*to, *from};
  if (vg_count(to) > 0) vg_backends[VG_CPU]->run(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

// R's own memory as f64, or for integers and logicals as i32.
static vg_tensor numbers_of(vg_storage *borrowed, SEXP x, int64_t first, const vg_shape *shape) {
  const bool is_double = TYPEOF(x) == REALSXP;
  char *host = is_double ? (char *)(REAL_RO(x) + first) : (char *)(integers_of(x) + first);
  *borrowed = (vg_storage){.device = VG_CPU, .host = host};
  return vg_tensor_over(borrowed, is_double ? VG_F64 : VG_I32, shape);
}

static void write_floats(const vg_tensor *to, SEXP x, int64_t first) {
  int64_t count = vg_count(to);
  if (count == 0) return;
  if (TYPEOF(x) != REALSXP) {
    const int *from = integers_of(x) + first;
    vg_tensor wide = vg_is_half(to->dtype) ? vg_tensor_new(VG_CPU, VG_F32, &to->shape) : *to;
    void *data = vg_host_data(&wide);
    for (int64_t i = 0; i < count; i++) {
      double value = from[i] == NA_INTEGER ? NAN : (double)from[i];
      if (wide.dtype == VG_F32) ((float *)data)[i] = (float)value;
      if (wide.dtype == VG_F64) ((double *)data)[i] = value;
    }
    if (vg_is_half(to->dtype)) copy_on_host(to, &wide);
  } else if (to->dtype == VG_F64) {
    const double *from = REAL_RO(x) + first;
    double *data = vg_host_data(to);
    for (int64_t i = 0; i < count; i++) data[i] = isnan(from[i]) ? NAN : from[i];
  } else {
    vg_storage borrowed;
    vg_tensor from = numbers_of(&borrowed, x, first, &to->shape);
    copy_on_host(to, &from);
  }
}

// Below this many elements, an upload is quicker from a copy on the host.
#define LEAST_STAGED 4096

// Converts straight into the memory that the device will copy from. False for integers with NA.
static bool stage_numbers(const vg_tensor *to, SEXP x, int64_t first) {
  vg_storage borrowed;
  vg_tensor from = numbers_of(&borrowed, x, first, &to->shape);
  const vg_id_range ids = vg_scan_ids(&from);
  if (from.dtype == VG_I32 && !ids.known) return false;
  to->storage->ids = vg_ids_as(ids, to->dtype);
  for (int64_t done = 0, count = 0; done < vg_count(to); done += count) {
    vg_storage staged = {.device = VG_CPU,
                         .host = vg_backends[vg_device_of(to)]->stage(to, done, &count),
                         .is_outbound = true,
                         .is_cold = true};
    const vg_shape shape = vg_matrix_shape(count, 1);
    const vg_tensor part = vg_tensor_over(&staged, to->dtype, &shape);
    from = numbers_of(&borrowed, x, first + done, &shape);
    copy_on_host(&part, &from);
  }
  return true;
}

static vg_tensor host_side(const vg_tensor *to) {
  return vg_device_of(to) == VG_CPU ? *to : vg_tensor_new(VG_CPU, to->dtype, &to->shape);
}

static void send_to_device(const vg_tensor *to, const vg_tensor *host) {
  vg_tensor operand[2] = {*to, *host};
  if (vg_device_of(to) != VG_CPU) vg_execute(&(vg_node){.primitive = VG_TRANSFER, 1, 2, operand});
}

void r_upload_floats(const vg_tensor *to, SEXP x, int64_t first) {
  if (vg_device_of(to) != VG_CPU && vg_count(to) >= LEAST_STAGED && stage_numbers(to, x, first))
    return;
  vg_tensor host = host_side(to);
  write_floats(&host, x, first);
  send_to_device(to, &host);
}

void r_upload_into(const vg_tensor *to, SEXP x, const vg_id_rule *rule, const char *name) {
  int64_t count = vg_count(to);
  if (rule && rule->role != VG_PROBABILITIES &&
      has_integers_within(x, count, vg_max(rule->base, -INT32_MAX), rule->base + rule->count))
    rule = NULL;
  for (int64_t i = 0; rule && i < count; i++) vg_check_id(r_array_element(x, i), rule);
  if (to->dtype != VG_I32) {
    r_upload_floats(to, x, 0);
    return;
  }
  vg_tensor host = host_side(to);
  write_integers(vg_host_data(&host), x, count, name);
  send_to_device(to, &host);
}

// Converts straight from the memory that the device has copied to.
static void fetch_into(const vg_tensor *to, const vg_tensor *x) {
  const vg_backend *backend = vg_backends[vg_device_of(x)];
  const vg_tensor dense = vg_dense(x);
  for (int64_t done = 0, count = 0; done < vg_count(x); done += count) {
    const char *fetched = backend->fetch(&dense, done, &count);
    if (done == 0) vg_warm_up(vg_host_data(to), vg_bytes(to));
    backend->synchronize();
    vg_storage staged = {.device = VG_CPU, .host = (char *)fetched};
    const vg_shape shape = vg_matrix_shape(count, 1);
    const vg_tensor from = vg_tensor_over(&staged, x->dtype, &shape);
    vg_tensor part = vg_tensor_over(to->storage, to->dtype, &shape);
    part.offset = done;
    copy_on_host(&part, &from);
  }
}

SEXP r_joined_doubles(SEXP arrays) {
  R_xlen_t count = 0;
  for (R_xlen_t i = 0; i < XLENGTH(arrays); i++) count += XLENGTH(VECTOR_ELT(arrays, i));
  SEXP joined = PROTECT(Rf_allocVector(REALSXP, count));
  vg_prefer_huge_pages(REAL(joined), count * sizeof(double));
  for (R_xlen_t i = 0, done = 0; i < XLENGTH(arrays); done += XLENGTH(VECTOR_ELT(arrays, i++))) {
    const vg_shape shape = vg_matrix_shape(XLENGTH(VECTOR_ELT(arrays, i)), 1);
    vg_storage borrowed[2];
    const vg_tensor to = numbers_of(borrowed, joined, done, &shape),
                    from = numbers_of(borrowed + 1, VECTOR_ELT(arrays, i), 0, &shape);
    copy_on_host(&to, &from);
  }
  UNPROTECT(1);
  return joined;
}

SEXP r_download(const vg_tensor *x) {
  bool integer = x->dtype == VG_I32;
  SEXP array = PROTECT(Rf_allocVector(integer ? INTSXP : REALSXP, (R_xlen_t)vg_count(x)));
  vg_storage borrowed = {.device = VG_CPU,
                         .host = integer ? (char *)INTEGER(array) : (char *)REAL(array),
                         .is_cold = true};
  vg_tensor to = vg_tensor_over(&borrowed, integer ? VG_I32 : VG_F64, &x->shape);
  vg_prefer_huge_pages(borrowed.host, vg_bytes(&to));
  if (vg_device_of(x) == VG_CPU) {
    copy_on_host(&to, x);
  } else {
    fetch_into(&to, x);
  }
  SEXP extents = PROTECT(r_extents(&x->shape));
  Rf_setAttrib(array, R_DimSymbol, extents);
  UNPROTECT(2);
  return array;
}
