// Operations on each line along an axis: scans, sorting, and finding a line's elements. Setting 0
// of each request is the axis, from 1.
#include "core/ops.h"

static int axis_of(const vg_request *request) {
  const double axis = request->setting[0];
  if (!(axis >= 1 && axis <= VG_MAX_RANK)) vg_fail(VG_INDEX_ERROR, "There is no such dimension.");
  return (int)axis - 1;
}

// The kernels take no halves. The node gets the settings that follow the axis.
static vg_tensor run_on_lines(vg_primitive primitive, const vg_request *request, int input_count,
                              vg_dtype dtype) {
  const vg_tensor *x = request->input;
  const vg_axis_split split = vg_split_at(&x->shape, axis_of(request));
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(x), vg_widened(dtype), &x->shape)};
  for (int i = 0; i < input_count; i++) {
    operand[1 + i] = vg_convert(&x[i], vg_device_of(x), vg_widened(x[i].dtype));
    operand[1 + i] = vg_dense(&operand[1 + i]);
  }
  vg_run(&(vg_node){primitive, 1, 1 + input_count, operand, .split = split,
                    .setting = {request->setting[1], request->setting[2]}});
  return vg_convert(operand, vg_device_of(x), dtype);
}

static vg_tensor scan(vg_primitive primitive, const vg_request *request, int input_count) {
  for (int i = 0; i < input_count; i++) {
    if (request->input[i].dtype == VG_I32) vg_fail(VG_TYPE_ERROR, "A scan needs a float dtype.");
  }
  return run_on_lines(primitive, request, input_count, request->input->dtype);
}

int vg_op_cumsum(const vg_request *request, vg_tensor *results) {
  *results = scan(VG_CUMSUM, request, 1);
  return 1;
}

int vg_op_cumprod(const vg_request *request, vg_tensor *results) {
  *results = scan(VG_CUMPROD, request, 1);
  return 1;
}

int vg_op_recurrence(const vg_request *request, vg_tensor *results) {
  const int axis = axis_of(request);
  vg_shape links = request->input->shape;
  links.dim[axis] = vg_max(links.dim[axis] - 1, 0);
  if (request->input_count != 2 || !vg_shape_equal(&links, &request->input[1].shape))
    vg_fail(VG_SHAPE_ERROR, "A recurrence needs one link fewer than elements.");
  *results = scan(VG_RECURRENCE, request, 2);
  return 1;
}

int vg_op_running_best(const vg_request *request, vg_tensor *results) {
  *results = run_on_lines(VG_RUNNING_BEST, request, 1, VG_I32);
  return 1;
}

int vg_op_order(const vg_request *request, vg_tensor *results) {
  *results = run_on_lines(VG_ORDER, request, 1, VG_I32);
  return 1;
}

// The inputs are the index and the tensor that it points into, whose values are not read.
int vg_op_locate(const vg_request *request, vg_tensor *results) {
  const vg_tensor *index = request->input;
  const vg_shape *whole = &request->input[1].shape;
  const int along = axis_of(request);
  if (index->dtype != VG_I32) vg_fail(VG_TYPE_ERROR, "Positions must be i32.");
  vg_tensor operand[2];
  vg_node node = {VG_LOCATE, 1, 2, operand, .split = vg_split_at(whole, along)};
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    if (axis != along && index->shape.dim[axis] > whole->dim[axis]) {
      vg_fail(VG_SHAPE_ERROR,
              "`index` is %s and `x` is %s, but only along dimension %d may `index` be the larger.",
              vg_format_shape(&index->shape).text, vg_format_shape(whole).text, along + 1);
    }
  }
  const vg_tensor dense = vg_reshaped(index, whole);
  for (int axis = 0; axis < VG_MAX_RANK; axis++)
    node.setting[axis] = axis == along ? 0 : (double)dense.stride[axis];
  operand[0] = vg_tensor_new(vg_device_of(index), VG_I32, &index->shape);
  operand[1] = vg_dense(index);
  vg_run(&node);
  *results = operand[0];
  return 1;
}
