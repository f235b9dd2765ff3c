#include "r/saved.h"

#include <string.h>

#include "core/backend.h"
#include "core/ops.h"
#include "r/recorder.h"

#define FORMAT_VERSION 1

enum { VERSION, REQUIRES_GRAD, DEVICE, DTYPE, EXTENTS, BYTES, FIELD_COUNT };

typedef struct {
  char magic[3];
  uint8_t version, requires_grad, device, dtype, rank;
  int32_t extents[VG_MAX_RANK];
} header;

static const char magic[3] = {'A', 'G', 'T'};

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

static void download(const vg_tensor *x, Rbyte *bytes) {
  const int mark = vg_scope_mark();
  vg_tensor dense = vg_dense(x);
  if (vg_bytes(x) > 0) vg_backends[vg_device_of(x)]->download(&dense, bytes);
  swap_if_big_endian(bytes, vg_bytes(x), vg_dtype_size(x->dtype));
  vg_scope_release_to(mark);
}

// The tape is not saved, so a recorded result comes back as a constant.
static bool is_parameter(const r_cell *cell) { return cell->requires_grad && !cell->entry; }

SEXP r_saved_state(const r_cell *cell) {
  const vg_tensor *x = &cell->value;
  r_refuse_read();
  SEXP state = PROTECT(Rf_allocVector(VECSXP, x->storage ? FIELD_COUNT : DEVICE));
  SET_VECTOR_ELT(state, VERSION, Rf_ScalarInteger(FORMAT_VERSION));
  SET_VECTOR_ELT(state, REQUIRES_GRAD, Rf_ScalarLogical(is_parameter(cell)));
  if (x->storage) {
    SET_VECTOR_ELT(state, DEVICE, Rf_mkString(vg_device_names[vg_device_of(x)]));
    SET_VECTOR_ELT(state, DTYPE, Rf_mkString(vg_dtype_names[x->dtype]));
    SET_VECTOR_ELT(state, EXTENTS, r_extents(&x->shape));
    SEXP bytes = SET_VECTOR_ELT(state, BYTES, Rf_allocVector(RAWSXP, (R_xlen_t)vg_bytes(x)));
    download(x, RAW(bytes));
  }
  UNPROTECT(1);
  return state;
}

size_t r_saved_size(const r_cell *cell) {
  return sizeof(header) + (cell->value.storage ? vg_bytes(&cell->value) : 0);
}

void *r_saved_bytes(r_cell *cell) {
  const vg_tensor *x = &cell->value;
  if (!cell->is_fetched) {
    r_refuse_read();
    if (!cell->saved) cell->saved = vg_calloc(r_saved_size(cell), 1);
    if (x->storage) download(x, cell->saved + sizeof(header));
    cell->is_fetched = true;
  }
  header start = {.version = FORMAT_VERSION, .requires_grad = is_parameter(cell)};
  memcpy(start.magic, magic, sizeof magic);
  if (x->storage) {
    start.device = vg_device_of(x);
    start.dtype = x->dtype;
    start.rank = (uint8_t)x->shape.rank;
    for (int i = 0; i < start.rank; i++) start.extents[i] = (int32_t)x->shape.dim[i];
    swap_if_big_endian((Rbyte *)start.extents, sizeof start.extents, sizeof *start.extents);
  }
  return memcpy(cell->saved, &start, sizeof start);
}

static bool has(SEXP state, int field, int type) {
  return field < XLENGTH(state) && TYPEOF(VECTOR_ELT(state, field)) == type;
}

static __attribute__((noreturn)) void fail_damaged(void) {
  vg_fail(VG_FILE_ERROR, "A saved tensor is damaged.");
}

static void check_version(int version) {
  if (version == FORMAT_VERSION) return;
  vg_fail(VG_FILE_ERROR,
          "This tensor was saved in format %d, but this vulkgrad reads format %d. Update vulkgrad.",
          version, FORMAT_VERSION);
}

static SEXP restore(bool requires_grad, SEXP device_name, vg_dtype dtype, SEXP extents,
                    const Rbyte *bytes, size_t count) {
  vg_shape shape = r_shape(extents);
  if (count != vg_shape_count(&shape) * vg_dtype_size(dtype)) fail_damaged();
  vg_device device = r_device(r_call("device_for_restored", device_name));
  const int mark = vg_scope_mark();
  vg_tensor host = vg_tensor_new(VG_CPU, dtype, &shape), value = host;
  if (count > 0) memcpy(vg_host_data(&host), bytes, count);
  swap_if_big_endian(vg_host_data(&host), count, vg_dtype_size(dtype));
  if (device != VG_CPU) {
    // A recording must not see this, as it does not see the making of any other outside tensor.
    value = vg_tensor_new(device, dtype, &shape);
    vg_execute(&(vg_node){.primitive = VG_TRANSFER, 1, 2, (vg_tensor[]){value, host}});
  }
  SEXP handle = r_new_handle(&value, requires_grad);
  vg_scope_release_to(mark);
  return handle;
}

SEXP r_restore_state(SEXP state) {
  r_refuse_read();
  if (TYPEOF(state) != VECSXP || !has(state, VERSION, INTSXP)) fail_damaged();
  check_version(Rf_asInteger(VECTOR_ELT(state, VERSION)));
  if (!has(state, REQUIRES_GRAD, LGLSXP)) fail_damaged();
  bool requires_grad = Rf_asLogical(VECTOR_ELT(state, REQUIRES_GRAD)) == TRUE;
  if (XLENGTH(state) == DEVICE) return r_new_handle(NULL, requires_grad);
  if (!has(state, DEVICE, STRSXP) || !has(state, DTYPE, STRSXP) || !has(state, EXTENTS, INTSXP) ||
      !has(state, BYTES, RAWSXP)) {
    fail_damaged();
  }
  SEXP bytes = VECTOR_ELT(state, BYTES);
  return restore(requires_grad, VECTOR_ELT(state, DEVICE), r_dtype(VECTOR_ELT(state, DTYPE)),
                 VECTOR_ELT(state, EXTENTS), RAW(bytes), XLENGTH(bytes));
}

SEXP r_restore_bytes(SEXP bytes) {
  header start;
  if ((size_t)XLENGTH(bytes) < sizeof start) fail_damaged();
  memcpy(&start, RAW(bytes), sizeof start);
  if (memcmp(start.magic, magic, sizeof magic) != 0) fail_damaged();
  check_version(start.version);
  const size_t count = XLENGTH(bytes) - sizeof start;
  if (start.rank == 0 && count == 0) return r_new_handle(NULL, start.requires_grad);
  if (start.rank < 2 || start.rank > VG_MAX_RANK || start.device >= VG_DEVICE_COUNT ||
      start.dtype >= VG_DTYPE_COUNT) {
    fail_damaged();
  }
  swap_if_big_endian((Rbyte *)start.extents, sizeof start.extents, sizeof *start.extents);
  SEXP extents = PROTECT(Rf_allocVector(INTSXP, start.rank));
  memcpy(INTEGER(extents), start.extents, start.rank * sizeof *start.extents);
  SEXP device = PROTECT(Rf_mkString(vg_device_names[start.device]));
  SEXP handle =
      restore(start.requires_grad, device, start.dtype, extents, RAW(bytes) + sizeof start, count);
  UNPROTECT(2);
  return handle;
}
