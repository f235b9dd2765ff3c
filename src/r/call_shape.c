// Entry points that rearrange or select elements. They keep the dtype, i32 too.
#include <stdio.h>

#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/operand.h"

static vg_tensor reshaped(vg_tensor value, SEXP extents) {
  vg_shape shape = r_shape(extents);
  if (vg_shape_count(&shape) != vg_count(&value)) {
    vg_fail(VG_SHAPE_ERROR, "Cannot reshape %s (%.0f elements) to %s (%.0f elements).",
            vg_format_shape(&value.shape).text, (double)vg_count(&value),
            vg_format_shape(&shape).text, (double)vg_shape_count(&shape));
  }
  value = vg_dense(&value);
  return vg_reshaped(&value, &shape);
}

static vg_tensor permuted(vg_tensor value, SEXP permutation) {
  int order[VG_MAX_RANK], rank = (int)vg_min(XLENGTH(permutation), VG_MAX_RANK);
  for (int i = 0; i < rank; i++) order[i] = INTEGER_ELT(permutation, i) - 1;
  return vg_permuted(&value, rank, order);
}

SEXP call_reshape(SEXP x, SEXP extents) {
  return r_finish(reshaped(r_any_operand(x, "x"), extents));
}

// As call_reshape(), but a tensor that stands for an array still does.
SEXP call_reshape_operand(SEXP x, SEXP extents) {
  SEXP out = call_reshape(x, extents);
  if (r_is_fed(x)) r_cell_of(out)->source = r_cell_of(x)->source;
  return out;
}

SEXP call_expand(SEXP x, SEXP extents) {
  vg_shape shape = r_shape(extents);
  vg_tensor value = r_value(x);
  return r_finish(vg_expanded(&value, &shape));
}

SEXP call_permute(SEXP x, SEXP permutation) {
  return r_finish(permuted(r_any_operand(x, "x"), permutation));
}

// Reshapes and then permutes a tensor that no user has seen, which spares making another. Either
// may be NULL.
SEXP call_rearrange(SEXP x, SEXP extents, SEXP permutation) {
  vg_tensor value = r_value(x);
  if (extents != R_NilValue) value = reshaped(value, extents);
  if (permutation != R_NilValue) value = permuted(value, permutation);
  r_assign(x, &value);
  vg_scope_release();
  return x;
}

SEXP call_slice(SEXP x, SEXP axis, SEXP first, SEXP length) {
  vg_tensor value = r_any_operand(x, "x");
  int64_t start = (int64_t)Rf_asInteger(first) - 1, count = Rf_asInteger(length);
  r_require_within(start, count, value.shape.dim[r_axis(axis)]);
  return r_finish(vg_sliced(&value, r_axis(axis), start, count));
}

// Makes each tensor in the list `views` a slice, along the last axis, of its like in `wholes`.
SEXP call_view_samples(SEXP views, SEXP wholes, SEXP first, SEXP length) {
  int64_t start = (int64_t)Rf_asInteger(first) - 1, count = Rf_asInteger(length);
  for (R_xlen_t i = 0; i < XLENGTH(wholes); i++) {
    if (VECTOR_ELT(wholes, i) == R_NilValue) continue;
    vg_tensor whole = r_value(VECTOR_ELT(wholes, i));
    r_require_within(start, count, whole.shape.dim[whole.shape.rank - 1]);
    vg_tensor view = vg_sliced(&whole, whole.shape.rank - 1, start, count);
    r_assign(VECTOR_ELT(views, i), &view);
  }
  return R_NilValue;
}

SEXP call_pad(SEXP x, SEXP axis, SEXP first, SEXP extent) {
  vg_tensor value = r_any_operand(x, "x");
  int64_t start = (int64_t)Rf_asInteger(first) - 1;
  r_require_within(start, value.shape.dim[r_axis(axis)], Rf_asInteger(extent));
  return r_finish(vg_pad(&value, r_axis(axis), start, Rf_asInteger(extent)));
}

SEXP call_concatenate(SEXP tensors, SEXP axis) {
  int count = LENGTH(tensors);
  const SEXP *given = r_elements(tensors);
  r_placement placement = r_promote(given, count);
  int integers = 0;
  for (int i = 0; i < count; i++)
    integers += r_is_tensor(given[i]) && r_value(given[i]).dtype == VG_I32;
  if (integers == count) placement.dtype = VG_I32;
  vg_tensor *parts = r_scratch(count, sizeof *parts);
  for (int i = 0; i < count; i++) parts[i] = r_operand(given[i], placement, "tensors");
  return r_finish(vg_concatenate(parts, count, r_axis(axis)));
}

// `range` is the base and the number of ids; with no `name` they are an index's positions. The
// result is i32, on the device where an op on `x` and `partner` would run.
SEXP call_checked_ids(SEXP x, SEXP partner, SEXP range, SEXP ignored, SEXP name) {
  vg_id_rule rule = {(int64_t)r_array_element(range, 0), (int64_t)r_array_element(range, 1),
                     Rf_asReal(ignored), name == R_NilValue ? VG_POSITIONS : VG_IDS, "index"};
  if (name != R_NilValue) snprintf(rule.name, sizeof rule.name, "%s", CHAR(Rf_asChar(name)));
  vg_device device = r_promote((SEXP[]){x, partner}, 2).device;
  if (!r_is_array(x)) {
    vg_tensor ids = r_value(x);
    ids = vg_checked_ids(&ids, &rule);
    return r_finish(vg_convert(&ids, device, VG_I32));
  }
  return r_finish(r_upload(x, (r_placement){device, VG_I32}, &rule, rule.name));
}

// `index` has a row of positions for each element of `x` to pick.
SEXP call_element_positions(SEXP index, SEXP x) {
  const vg_device device = r_promote((SEXP[]){index, x}, 2).device;
  const vg_tensor whole = r_value(x),
                  rows = r_operand(index, (r_placement){device, VG_I32}, "index");
  return r_finish(vg_element_positions(&rows, &whole.shape));
}

// Axis 0 stands for all the elements in order.
SEXP call_gather(SEXP x, SEXP axis, SEXP ids, SEXP base) {
  r_placement placement = r_promote((SEXP[]){x, ids}, 2);
  if (r_is_tensor(x) && r_value(x).dtype == VG_I32) placement.dtype = VG_I32;
  const vg_tensor values = r_operand(x, placement, "x");
  const vg_tensor id_values = r_operand(ids, (r_placement){placement.device, VG_I32}, "ids");
  const int along = Rf_asInteger(axis) == 0 ? VG_ELEMENTS : r_axis(axis);
  return r_finish(vg_gather(&values, along, &id_values, Rf_asInteger(base)));
}

SEXP call_last_position(SEXP ids, SEXP extent) {
  vg_tensor values = r_value(ids);
  return r_finish(vg_last_position(&values, Rf_asInteger(extent)));
}
