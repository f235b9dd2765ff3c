// The sums of the norms. Settings 0 and 1 are the first and the last axis, from 1, of those
// that tell channels apart. The results have the widened dtype, and broadcast against `x`.
#include "core/ops.h"

// `operand` has room for the results, followed by the inputs, of which the first is `x`.
static int run(vg_primitive primitive, const vg_request *request, vg_tensor *operand,
               int result_count, int input_count, vg_tensor *results) {
  const vg_tensor *x = request->input;
  const double first = request->setting[0] - 1, last = request->setting[1] - 1;
  if (request->input_count != input_count || !(0 <= first && first <= last && last < VG_MAX_RANK) ||
      x->dtype == VG_I32 || vg_count(x) == 0)
    vg_fail(VG_VALUE_ERROR, "A norm needs floats, and at least one of them.");
  vg_shape channels = x->shape;
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    if (axis < first || axis > last) channels.dim[axis] = 1;
  }
  vg_shape statistics = primitive == VG_ROW_GRADIENTS ? x->shape : channels;
  if (primitive == VG_ROW_GRADIENTS) statistics.dim[0] = 1;
  for (int i = 0; i < input_count; i++) {
    const vg_shape *shape = i < 2 ? &x->shape : &statistics;
    vg_shape stretched = *shape;
    if (!vg_shape_broadcast(&stretched, &x[i].shape) || !vg_shape_equal(&stretched, shape))
      vg_fail(VG_SHAPE_ERROR, "The shapes of a norm's operands do not agree.");
    const vg_tensor whole = vg_expanded(&x[i], shape);
    operand[result_count + i] = vg_dense(&whole);
  }
  for (int i = 0; i < result_count; i++)
    operand[i] = vg_tensor_new(vg_device_of(x), vg_widened(x->dtype), &channels);
  const vg_axis_split split = {vg_split_at(&x->shape, (int)first).inner, vg_shape_count(&channels),
                               vg_split_at(&x->shape, (int)last).outer};
  vg_node node = {primitive, result_count,   result_count + input_count,
                  operand,   .split = split, .program = {0}};
  if (primitive == VG_MOMENTS) node.eps = request->setting[2];
  vg_run(&node);
  for (int i = 0; i < result_count; i++) results[i] = operand[i];
  return result_count;
}

int vg_op_moments(const vg_request *request, vg_tensor *results) {
  return run(VG_MOMENTS, request, (vg_tensor[4]){0}, 3, 1, results);
}

int vg_op_moment_gradients(const vg_request *request, vg_tensor *results) {
  return run(VG_MOMENT_GRADIENTS, request, (vg_tensor[6]){0}, 2, 4, results);
}

int vg_op_row_gradients(const vg_request *request, vg_tensor *results) {
  const vg_request by_rows = {request->input, request->input_count, {1, 1}};
  return run(VG_ROW_GRADIENTS, &by_rows, (vg_tensor[6]){0}, 2, 4, results);
}
