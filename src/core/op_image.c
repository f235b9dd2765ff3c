// Convolutions and pooling, of [width, height, channels, batch] tensors.
#include "core/ops.h"

static void require_image(const vg_shape *shape, const char *name, const char *layout) {
  if (shape->dim[4] * shape->dim[5] == 1) return;
  vg_fail(VG_SHAPE_ERROR, "`%s` is %s, but it must be [%s].", name, vg_format_shape(shape).text,
          layout);
}

// The shape of the windows' places in `x`.
static vg_shape grid_shape(const vg_shape *x, const vg_window *window, const char *what) {
  require_image(x, "x", "width, height, channels, batch");
  vg_shape grid = *x;
  int64_t reach[2], padded[2];
  for (int axis = 0; axis < 2; axis++) {
    reach[axis] = (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
    padded[axis] = x->dim[axis] + 2 * (int64_t)window->padding[axis] + window->more_after[axis];
    grid.dim[axis] = (padded[axis] - reach[axis]) / window->stride[axis] + 1;
  }
  if (reach[0] > padded[0] || reach[1] > padded[1] || x->dim[0] * x->dim[1] == 0) {
    vg_fail(VG_SHAPE_ERROR,
            "The %s covers %.0f x %.0f, which does not fit in `x`: it is %s, with %d x %d of "
            "padding on each side.",
            what, (double)reach[0], (double)reach[1], vg_format_shape(x).text, window->padding[0],
            window->padding[1]);
  }
  vg_shape whole = vg_matrix_shape(padded[0], padded[1]);
  vg_shape_admit(&whole);
  return grid;
}

static vg_shape convolved_shape(const vg_shape *x, const vg_shape *weight,
                                const vg_window *window) {
  require_image(weight, "weight", "width, height, channels in / groups, channels out");
  if (weight->dim[0] * weight->dim[1] == 0) {
    vg_fail(VG_SHAPE_ERROR, "`weight` is %s, so its kernel is empty.",
            vg_format_shape(weight).text);
  }
  vg_shape shape = grid_shape(x, window, "kernel");
  if (x->dim[2] != weight->dim[2] * window->groups) {
    vg_fail(VG_SHAPE_ERROR,
            "`x` is %s, with %.0f channels, but `weight` is %s and with `groups = %d` needs %.0f.",
            vg_format_shape(x).text, (double)x->dim[2], vg_format_shape(weight).text,
            window->groups, (double)(weight->dim[2] * window->groups));
  }
  if (weight->dim[3] % window->groups != 0) {
    vg_fail(VG_SHAPE_ERROR,
            "`weight` is %s, and `groups = %d` does not divide its %.0f output channels.",
            vg_format_shape(weight).text, window->groups, (double)weight->dim[3]);
  }
  shape.rank = 4;
  shape.dim[2] = weight->dim[3];
  return shape;
}

static vg_tensor run_convolution(vg_node node, const vg_shape *shape, vg_dtype dtype,
                                 const vg_tensor *a, const vg_tensor *b, const vg_tensor *bias) {
  vg_device device = vg_device_of(a);
  if (vg_count(a) == 0 || vg_count(b) == 0) {
    vg_tensor inputs[2] = {vg_filled(device, dtype, shape, 0), bias ? *bias : *a};
    return vg_map(&node.program, inputs, bias ? 2 : 1, device, dtype, shape);
  }
  vg_tensor operand[4] = {vg_tensor_new(device, dtype, shape)};
  operand[1] = vg_dense(a);
  operand[2] = vg_dense(b);
  if (bias) operand[3] = *bias;
  node.operand = operand;
  node.output_count = 1;
  node.operand_count = bias ? 4 : 3;
  vg_run(&node);
  return operand[0];
}

vg_tensor vg_convolve(const vg_tensor *x, const vg_tensor *weight, const vg_tensor *bias,
                      const vg_window *window, const vg_program *program) {
  vg_shape shape = convolved_shape(&x->shape, &weight->shape, window);
  vg_shape channels = {4, {1, 1, shape.dim[2], 1, 1, 1}};
  vg_tensor by_channel;
  if (bias) {
    if (vg_count(bias) != shape.dim[2]) {
      vg_fail(VG_SHAPE_ERROR, "`bias` is %s, but `weight` is %s and has %.0f output channels.",
              vg_format_shape(&bias->shape).text, vg_format_shape(&weight->shape).text,
              (double)shape.dim[2]);
    }
    by_channel = vg_dense(bias);
    by_channel = vg_reshaped(&by_channel, &channels);
  }
  vg_node node = {VG_CONVOLVE, .window = *window, .program = *program};
  return run_convolution(node, &shape, x->dtype, x, weight, bias ? &by_channel : NULL);
}

vg_tensor vg_convolve_to_input(const vg_tensor *g, const vg_tensor *weight, const vg_window *window,
                               const vg_shape *shape) {
  return run_convolution((vg_node){VG_CONVOLVE_TO_INPUT, .window = *window}, shape, g->dtype, g,
                         weight, NULL);
}

vg_tensor vg_convolve_to_weight(const vg_tensor *x, const vg_tensor *g, const vg_window *window,
                                const vg_shape *shape) {
  return run_convolution((vg_node){VG_CONVOLVE_TO_WEIGHT, .window = *window}, shape,
                         vg_widened(g->dtype), x, g, NULL);
}

vg_tensor vg_pool(const vg_tensor *x, const vg_window *window, double divisor, vg_tensor *winners) {
  vg_shape shape = grid_shape(&x->shape, window, "window");
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(x), x->dtype, &shape)};
  int outputs = 1;
  if (winners) operand[outputs++] = vg_tensor_new(vg_device_of(x), VG_I32, &shape);
  operand[outputs] = vg_dense(x);
  vg_run(&(vg_node){VG_POOL, outputs, outputs + 1, operand, .window = *window,
                    .pool_divisor = divisor});
  if (winners) *winners = operand[1];
  return operand[0];
}

vg_tensor vg_spread(const vg_tensor *x, const vg_window *window, double divisor,
                    const vg_tensor *winners, const vg_shape *shape) {
  require_image(&x->shape, "x", "width, height, channels, batch");
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(x), x->dtype, shape)};
  operand[1] = vg_dense(x);
  if (winners) operand[2] = *winners;
  vg_run(&(vg_node){VG_SPREAD, 1, winners ? 3 : 2, operand, .window = *window,
                    .pool_divisor = divisor});
  return operand[0];
}
