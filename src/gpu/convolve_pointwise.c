// A window of one pixel makes a plain product for each sample, which needs no packing.
#include "gpu/window.h"

// Smaller planes would leave most of each tile empty.
#define FEWEST_PIXELS 96

static bool suits(const vg_window *w, const gpu_convolution *c, int64_t pixels) {
  for (int i = 0; i < 2; i++) {
    if (w->size[i] > 1 || w->stride[i] > 1 || w->padding[i] > 0 || w->more_after[i]) return false;
  }
  // Each sample has a gradient of the weights, and those must be small beside the images.
  const bool is_light =
      c->form != TO_WEIGHT || 2 * c->inputs * c->outputs <= pixels * (c->inputs + c->outputs);
  return w->groups == 1 && pixels >= FEWEST_PIXELS && is_light &&
         (size_t)vg_max(vg_count(c->x), vg_count(c->y)) < gpu.buffer_limit / 8;
}

static vg_tensor as_matrices(const vg_tensor *x, int64_t rows, int64_t columns, int64_t count) {
  return vg_reshaped(x, &(vg_shape){3, {rows, columns, count, 1, 1, 1}});
}

bool gpu_convolve_pointwise(gpu_work *work, const vg_node *node, const gpu_convolution *c) {
  const int64_t pixels = c->x->shape.dim[0] * c->x->shape.dim[1], samples = c->x->shape.dim[3];
  if (!suits(&node->window, c, pixels)) return false;
  const vg_tensor x = as_matrices(c->x, pixels, c->inputs, samples);
  const vg_tensor y = as_matrices(c->y, pixels, c->outputs, samples);
  vg_tensor weight = as_matrices(c->weight, c->inputs, c->outputs, samples);
  weight.stride[2] = 0;
  vg_tensor operand[4] = {y, x, weight, y};
  if (c->form == TO_INPUT) {
    operand[0] = x;
    operand[1] = y;
    operand[2] = vg_swapped(&weight, 0, 1);
  } else if (c->form == TO_WEIGHT) {
    operand[0] = gpu_scratch(work, VG_F32, weight.shape);
    operand[1] = vg_swapped(&x, 0, 1);
    operand[2] = y;
  } else if (node->operand_count > 3) {
    operand[3] = as_matrices(node->operand + 3, 1, c->outputs, 1);
    operand[3] = vg_expanded(&operand[3], &y.shape);
  }
  gpu_lower_gemm(work,
                 &(vg_node){VG_GEMM, 1, node->operand_count, operand, .program = node->program});
  if (c->form != TO_WEIGHT) return true;
  gpu_lower_reduce(work, &(vg_node){VG_REDUCE, 1, 2, (vg_tensor[]){*c->weight, operand[0]},
                                    .split = {vg_count(c->weight), samples, 1},
                                    .reduce = {VG_SUM, 1, 0}});
  return true;
}
