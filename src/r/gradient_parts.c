#include "r/gradient_parts.h"

#include "core/ops.h"
#include "r/array.h"
#include "r/gradient.h"

// A part with more than one in this many of the elements gains nothing by waiting.
#define LARGE_PART 8

enum { VALUES, AXIS, FIRST, IDS };
// A pile is a list of its parts, as a pairlist with the newest first, and a `summary`.
enum { PARTS, SUMMARY, PILE_FIELDS };

typedef struct {
  r_placement placement;
  vg_shape shape;
  int64_t elements; // of the parts
} summary;

static summary *summary_of(SEXP pile) { return (summary *)RAW(VECTOR_ELT(pile, SUMMARY)); }
static vg_tensor values_of(SEXP part) { return r_value(VECTOR_ELT(part, VALUES)); }
static int axis_of(SEXP part) { return Rf_asInteger(VECTOR_ELT(part, AXIS)) - 1; }
static int first_of(SEXP part) { return Rf_asInteger(VECTOR_ELT(part, FIRST)); }
static bool has_tensor_ids(SEXP part) { return r_is_tensor(VECTOR_ELT(part, IDS)); }
static bool is_slice(SEXP part) { return VECTOR_ELT(part, IDS) == R_NilValue; }
static int base_of(SEXP part) { return is_slice(part) ? 1 : first_of(part); }

// Whether one scatter can take both.
static bool are_alike(SEXP a, SEXP b) {
  return axis_of(a) == axis_of(b) && base_of(a) == base_of(b) &&
         has_tensor_ids(a) == has_tensor_ids(b);
}

static vg_tensor joined(const vg_tensor *tensors, int count, int axis) {
  return count == 1 ? *tensors : vg_concatenate(tensors, count, axis);
}

static vg_tensor joined_tensor_ids(const SEXP *parts, int count, r_placement placement) {
  vg_tensor *ids = r_scratch(count, sizeof *ids);
  for (int i = 0; i < count; i++) {
    ids[i] = r_operand(VECTOR_ELT(parts[i], IDS), placement, "ids");
    ids[i] = vg_dense(&ids[i]);
    const vg_shape column = vg_matrix_shape(vg_count(&ids[i]), 1);
    ids[i] = vg_reshaped(&ids[i], &column);
  }
  return joined(ids, count, 0);
}

// Those of slices and of R's vectors, `length` in all, go to the device together.
static vg_tensor uploaded_ids(const SEXP *parts, int count, int64_t length, r_placement placement) {
  SEXP all = PROTECT(Rf_allocVector(INTSXP, length));
  int *next = INTEGER(all);
  for (int i = 0; i < count; i++) {
    SEXP ids = VECTOR_ELT(parts[i], IDS);
    if (is_slice(parts[i])) {
      const int64_t extent = values_of(parts[i]).shape.dim[axis_of(parts[i])];
      for (int j = 0, first = first_of(parts[i]); j < extent; j++) *next++ = first + j;
    } else {
      for (R_xlen_t j = 0; j < XLENGTH(ids); j++) *next++ = (int)r_array_element(ids, j);
    }
  }
  const vg_tensor ids = r_upload(all, placement, NULL, "ids");
  UNPROTECT(1);
  return ids;
}

// The whole gradient that some parts, all alike, stand for.
static vg_tensor spread_out(const SEXP *parts, int count, const summary *whole) {
  const bool by_element = axis_of(*parts) == VG_ELEMENTS;
  const int axis = by_element ? 0 : axis_of(*parts);
  const int64_t extent = by_element ? vg_shape_count(&whole->shape) : whole->shape.dim[axis];
  vg_tensor *values = r_scratch(count, sizeof *values);
  for (int i = 0; i < count; i++) {
    values[i] = values_of(parts[i]);
    if (vg_device_of(&values[i]) != whole->placement.device)
      values[i] = vg_convert(&values[i], whole->placement.device, whole->placement.dtype);
  }
  if (count == 1 && is_slice(*parts)) return vg_pad(values, axis, first_of(*parts) - 1, extent);
  const vg_tensor all = joined(values, count, axis);
  const r_placement placement = {whole->placement.device, VG_I32};
  const vg_tensor ids = has_tensor_ids(*parts)
                            ? joined_tensor_ids(parts, count, placement)
                            : uploaded_ids(parts, count, all.shape.dim[axis], placement);
  const vg_tensor sums = vg_scatter_add(&all, axis, &ids, base_of(*parts), extent);
  return by_element ? vg_reshaped(&sums, &whole->shape) : sums;
}

static void add_alike(SEXP total, const SEXP *parts, int count, const summary *whole) {
  SEXP sums = PROTECT(r_finish_private(spread_out(parts, count, whole)));
  r_accumulate(total, sums, whole->placement, &whole->shape);
  r_recycle(sums);
  UNPROTECT(1);
}

void r_settle_parts(SEXP total, SEXP pile) {
  SEXP list = VECTOR_ELT(pile, PARTS);
  int left = Rf_length(list);
  SEXP *parts = (SEXP *)R_alloc(left, sizeof(SEXP)), *alike = (SEXP *)R_alloc(left, sizeof(SEXP));
  for (int i = 0; i < left; i++, list = CDR(list)) parts[i] = CAR(list);
  while (left > 0) {
    int count = 1, others = 0;
    alike[0] = parts[0];
    for (int i = 1; i < left; i++)
      *(are_alike(alike[0], parts[i]) ? &alike[count++] : &parts[others++]) = parts[i];
    add_alike(total, alike, count, summary_of(pile));
    for (int i = 0; i < count; i++) {
      r_recycle(VECTOR_ELT(alike[i], VALUES));
      r_recycle(VECTOR_ELT(alike[i], IDS));
    }
    left = others;
  }
  SET_VECTOR_ELT(pile, PARTS, R_NilValue);
  summary_of(pile)->elements = 0;
}

// The walk frees what a rule was given, so a part that waits needs tensors of its own.
static SEXP kept(SEXP part) {
  SEXP copy = PROTECT(Rf_shallow_duplicate(part));
  for (R_xlen_t i = 0; i < XLENGTH(copy); i++) {
    if (!r_is_tensor(VECTOR_ELT(copy, i))) continue;
    const vg_tensor value = r_value(VECTOR_ELT(copy, i));
    SET_VECTOR_ELT(copy, i, r_wrap_private(&value));
  }
  UNPROTECT(1);
  return copy;
}

SEXP r_accumulate_part(SEXP total, SEXP pile, SEXP part, r_placement placement,
                       const vg_shape *shape) {
  const vg_tensor values = values_of(part);
  const int64_t elements = vg_count(&values), room = vg_shape_count(shape);
  const summary whole = {placement, *shape, 0};
  if (LARGE_PART * elements >= room) {
    add_alike(total, &part, 1, &whole);
    return pile;
  }
  if (pile == R_NilValue) {
    pile = PROTECT(Rf_allocVector(VECSXP, PILE_FIELDS));
    SET_VECTOR_ELT(pile, SUMMARY, Rf_allocVector(RAWSXP, sizeof(summary)));
    *summary_of(pile) = whole;
  } else {
    PROTECT(pile);
  }
  // A pile never holds more than the whole gradient would, and has by then paid for a pass over it.
  if (summary_of(pile)->elements + elements > room) r_settle_parts(total, pile);
  SEXP waiting = PROTECT(kept(part));
  SET_VECTOR_ELT(pile, PARTS, Rf_cons(waiting, VECTOR_ELT(pile, PARTS)));
  summary_of(pile)->elements += elements;
  UNPROTECT(2);
  return pile;
}
