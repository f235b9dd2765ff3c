// The entry point of every primitive that has an op in core/primitives.def.
#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/operand.h"

int vg_op_none(const vg_request *request, vg_tensor *results) {
  (void)request, (void)results;
  vg_fail(VG_VALUE_ERROR, "This primitive has an entry point of its own.");
}

// `operands` is a list that is named for messages. Those in `wide` follow them, and stay f32
// beside halves. Gives a list of tensors.
SEXP call_primitive(SEXP name, SEXP operands, SEXP settings, SEXP wide) {
  static int (*const ops[])(const vg_request *, vg_tensor *) = {
#define PRIMITIVE(NAME, name, op, cpu, gpu) vg_op_##op,
#include "core/primitives.def"
#undef PRIMITIVE
  };
  const int primitive =
      r_position_of(name, vg_primitive_names, sizeof ops / sizeof *ops, "primitive");
  const int count = LENGTH(operands);
  const SEXP *given = r_elements(operands);
  SEXP labels = Rf_getAttrib(operands, R_NamesSymbol);
  const r_placement common = r_promote(given, count);
  vg_tensor *inputs = r_scratch(count + Rf_length(wide), sizeof *inputs), results[VG_MAX_RESULTS];
  for (int i = 0; i < count; i++) {
    const bool is_ids = !r_is_array(given[i]) && r_value(given[i]).dtype == VG_I32;
    inputs[i] = r_operand(given[i], (r_placement){common.device, is_ids ? VG_I32 : common.dtype},
                          labels == R_NilValue ? "x" : CHAR(STRING_ELT(labels, i)));
  }
  vg_request request = {inputs, count, {0}};
  for (int i = 0; i < Rf_length(wide); i++) {
    inputs[request.input_count++] =
        r_operand(VECTOR_ELT(wide, i), (r_placement){common.device, vg_widened(common.dtype)}, "x");
  }
  for (int i = 0; i < vg_min(Rf_xlength(settings), VG_SETTINGS); i++)
    request.setting[i] = r_array_element(settings, i);
  return r_finish_list(results, ops[primitive](&request, results));
}
