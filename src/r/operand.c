#include "r/operand.h"

#include "core/ops.h"
#include "r/array.h"
#include "r/recorder.h"

r_placement r_defaults = {VG_CPU, VG_F32};
bool r_reference_mode;

r_placement r_promote(const SEXP *operands, int count) {
  if (r_reference_mode) return (r_placement){VG_CPU, VG_F64};
  r_placement placement = r_defaults;
  bool any_tensor = false, any_float = false;
  for (int i = 0; i < count; i++) {
    if (r_is_array(operands[i])) continue;
    vg_tensor x = r_value(operands[i]);
    if (!any_tensor || vg_device_of(&x) == VG_GPU) placement.device = vg_device_of(&x);
    any_tensor = true;
    if (x.dtype == VG_I32) continue;
    if (!any_float || x.dtype == VG_F64) placement.dtype = x.dtype;
    if (x.dtype != placement.dtype) placement.dtype = vg_widened(placement.dtype);
    any_float = true;
  }
  return placement;
}

vg_tensor r_upload(SEXP x, r_placement placement, const vg_id_rule *rule, const char *name) {
  if (r_is_fed(x)) return r_feed(x, placement, rule, name);
  vg_shape shape = r_array_shape(x, name);
  vg_tensor value = vg_tensor_new(placement.device, placement.dtype, &shape);
  r_upload_into(&value, x, rule, name);
  if (r_recording) r_note_constant(&value, x);
  return value;
}

vg_tensor r_operand(SEXP x, r_placement placement, const char *name) {
  if (r_is_array(x)) return r_upload(x, placement, NULL, name);
  vg_tensor value = r_value(x);
  return vg_convert(&value, placement.device, placement.dtype);
}

vg_tensor r_float_operand(SEXP x, const char *name) { return r_operand(x, r_promote(&x, 1), name); }

vg_tensor r_any_operand(SEXP x, const char *name) {
  return r_is_tensor(x) ? r_value(x) : r_float_operand(x, name);
}

void *r_scratch(size_t count, size_t size) { return vg_storage_new(VG_CPU, count * size)->host; }

const SEXP *r_elements(SEXP list) {
  SEXP *elements = r_scratch(XLENGTH(list), sizeof(SEXP));
  for (R_xlen_t i = 0; i < XLENGTH(list); i++) elements[i] = VECTOR_ELT(list, i);
  return elements;
}
