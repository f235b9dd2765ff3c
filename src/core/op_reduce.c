// Operations that combine the elements along an axis.
#include <math.h>

#include "core/ops.h"

// Reduces the axes from `first` to `last` in one node.
static vg_tensor reduce_run(const vg_tensor *x, int first, int last, vg_node node, vg_dtype dtype) {
  vg_shape shape = x->shape;
  node.split =
      (vg_axis_split){vg_split_at(&shape, first).inner, 1, vg_split_at(&shape, last).outer};
  for (int axis = first; axis <= last; axis++) {
    node.split.length *= shape.dim[axis];
    shape.dim[axis] = 1;
  }
  vg_tensor operand[2] = {vg_tensor_new(vg_device_of(x), dtype, &shape)};
  operand[1] = vg_dense(x);
  node.operand = operand;
  vg_run(&node);
  return operand[0];
}

vg_tensor vg_reduce(const vg_tensor *x, vg_reduction kind, unsigned axes, double divisor,
                    vg_dtype dtype) {
  vg_tensor out = *x;
  unsigned left = 0;
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    if (x->shape.dim[axis] != 1) left |= axes & (1U << axis);
  }
  if (!left && divisor != 1) {
    vg_node node = {VG_REDUCE, 1, 2, .reduce = {kind, divisor, 0}};
    vg_shape column = vg_matrix_shape(1, vg_count(x));
    out = vg_dense(x);
    out = vg_reshaped(&out, &column);
    out = reduce_run(&out, 0, 0, node, dtype);
    return vg_reshaped(&out, &x->shape);
  }
  while (left) {
    int first = __builtin_ctz(left), last = first;
    while (last + 1 < VG_MAX_RANK && (left >> (last + 1) & 1 || x->shape.dim[last + 1] == 1))
      last++;
    left &= ~0U << (last + 1);
    vg_node node = {VG_REDUCE, 1, 2, .reduce = {kind, left ? 1 : divisor, 0}};
    out = reduce_run(&out, first, last, node, left ? vg_widened(dtype) : dtype);
  }
  return vg_convert(&out, vg_device_of(x), dtype);
}

vg_tensor vg_argmax(const vg_tensor *x, int axis, int base) {
  if (x->shape.dim[axis] == 0) {
    vg_fail(VG_SHAPE_ERROR, "`x` is %s, so dimension %d has no largest element.",
            vg_format_shape(&x->shape).text, axis + 1);
  }
  return reduce_run(x, axis, axis, (vg_node){VG_REDUCE, 1, 2, .reduce = {VG_ARGMAX, 1, base}},
                    VG_I32);
}

vg_tensor vg_sum_to(const vg_tensor *x, const vg_shape *shape, vg_device device, vg_dtype dtype) {
  unsigned axes = 0;
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    if (x->shape.dim[axis] == shape->dim[axis]) continue;
    if (shape->dim[axis] == 1) {
      axes |= 1U << axis;
    } else if (x->shape.dim[axis] != 1) {
      vg_fail(VG_SHAPE_ERROR, "A %s gradient does not fit a %s input.",
              vg_format_shape(&x->shape).text, vg_format_shape(shape).text);
    }
  }
  vg_tensor sum =
      axes ? vg_reduce(x, VG_SUM, axes, 1, x->dtype == dtype ? dtype : vg_widened(x->dtype)) : *x;
  sum = vg_convert(&sum, device, dtype);
  return vg_expanded(&sum, shape);
}

vg_tensor vg_softmax(const vg_tensor *x, int axis, bool take_log) {
  vg_tensor turned = vg_swapped(x, 0, axis);
  vg_tensor operand[2] = {vg_tensor_new(vg_device_of(x), x->dtype, &turned.shape)};
  operand[1] = vg_dense(&turned);
  vg_run(&(vg_node){VG_SOFTMAX, 1, 2, operand, .split = vg_split_at(&turned.shape, 0),
                    .take_log = take_log});
  return vg_swapped(&operand[0], 0, axis);
}

void vg_cross_entropy(const vg_tensor *logits, const vg_tensor *target, const vg_id_rule *rule,
                      vg_tensor *loss, vg_tensor *gradient) {
  vg_shape positions = logits->shape;
  positions.dim[0] = 1;
  vg_tensor operand[4];
  operand[0] = vg_tensor_new(vg_device_of(logits), vg_widened(logits->dtype), &positions);
  operand[1] = vg_tensor_new(vg_device_of(logits), vg_widened(logits->dtype), &logits->shape);
  operand[2] = vg_dense(logits);
  operand[3] = vg_dense(target);
  vg_run(&(vg_node){VG_CROSS_ENTROPY, 2, 4, operand, .split = vg_split_at(&logits->shape, 0),
                    .ids = *rule});
  *loss = operand[0];
  *gradient = operand[1];
}

void vg_norm(vg_tensor *operands, int count, double max_norm) {
  vg_shape scalar = vg_matrix_shape(1, 1);
  const vg_tensor *first = &operands[2];
  for (int i = 0; i < 2; i++)
    operands[i] = vg_tensor_new(vg_device_of(first), first->dtype, &scalar);
  for (int i = 2; i < 2 + count; i++) operands[i] = vg_dense(&operands[i]);
  vg_run(&(vg_node){VG_NORM, 2, 2 + count, operands, .max_norm = max_norm});
}

void vg_layer_norm(const vg_tensor *inputs, double eps, vg_tensor *results) {
  vg_shape columns = inputs->shape;
  columns.dim[0] = 1;
  for (int i = 1; i < 3; i++) {
    if (vg_count(&inputs[i]) == inputs->shape.dim[0]) continue;
    vg_fail(VG_SHAPE_ERROR,
            "`x` is %s, but this layer's `%s` is %s and needs %.0f rows. Samples are columns.",
            vg_format_shape(&inputs->shape).text, i == 1 ? "gamma" : "beta",
            vg_format_shape(&inputs[i].shape).text, (double)vg_count(&inputs[i]));
  }
  vg_tensor operand[6] = {vg_tensor_new(vg_device_of(inputs), inputs->dtype, &inputs->shape)};
  for (int i = 1; i < 3; i++)
    operand[i] = vg_tensor_new(vg_device_of(inputs), vg_widened(inputs->dtype), &columns);
  for (int i = 0; i < 3; i++) operand[3 + i] = vg_dense(&inputs[i]);
  vg_run(&(vg_node){VG_LAYER_NORM, 3, 6, operand, .split = vg_split_at(&inputs->shape, 0),
                    .eps = eps});
  for (int i = 0; i < 3; i++) results[i] = operand[i];
}

vg_tensor vg_layer_norm_gradient(const vg_tensor *inputs) {
  vg_tensor operand[6] = {vg_tensor_new(vg_device_of(inputs), inputs->dtype, &inputs->shape)};
  for (int i = 0; i < 5; i++) operand[1 + i] = vg_dense(&inputs[i]);
  vg_run(
      &(vg_node){VG_LAYER_NORM_GRADIENT, 1, 6, operand, .split = vg_split_at(&inputs->shape, 0)});
  return operand[0];
}
