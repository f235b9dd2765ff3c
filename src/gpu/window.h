// What the lowerings of convolutions and pooling share.
#ifndef VG_GPU_WINDOW_H
#define VG_GPU_WINDOW_H

#include "gpu/work.h"

static inline gpu_pair pair_of(const int *values) { return (gpu_pair){values[0], values[1]}; }

static inline gpu_pair size_of(const vg_tensor *x) {
  return (gpu_pair){x->shape.dim[0], x->shape.dim[1]};
}

static inline void set_window(uint32_t *constants, const vg_window *window) {
  for (int axis = 0; axis < 2; axis++) {
    constants[axis] = window->size[axis];
    constants[2 + axis] = window->stride[axis];
  }
}

// A convolution's three tensors, whichever of them the node writes.
typedef struct {
  enum { FORWARD, TO_INPUT, TO_WEIGHT } form;
  const vg_tensor *x, *weight, *y;
  int64_t inputs, outputs; // channels in each group
} gpu_convolution;

// One axis of the plain convolution that stands for a node. For the input's gradient that has no
// stride, but a result for each phase of it.
typedef struct {
  int64_t size, step, dilation; // of the window
  int64_t image, before, grid;  // the image's extent, the zeros before it, and the result's extent
  int64_t padded;               // the image's extent with its zeros
  int64_t taps, passes;         // of halo.glsl
} gpu_axis;

gpu_axis gpu_axis_of(const vg_window *w, const gpu_convolution *c, int i);
// Whether it is of halves on tensor cores, and any gradient of its input can go by phases.
bool gpu_suits_tensor_cores(const vg_window *w, const gpu_convolution *c);
// Writes the weights' gradient from a product of [channels, taps, outputs], with any padding that
// the channels have.
void gpu_reorder_weights(gpu_work *work, const gpu_convolution *c, const vg_tensor *product,
                         int64_t channels);

// Each lowers the node if it suits, and says whether it did.
bool gpu_convolve_directly(gpu_work *work, const vg_node *node, const gpu_convolution *c);
bool gpu_convolve_pointwise(gpu_work *work, const vg_node *node, const gpu_convolution *c);
bool gpu_convolve_with_halo(gpu_work *work, const vg_node *node, const gpu_convolution *c);
bool gpu_convolve_packed(gpu_work *work, const vg_node *node, const gpu_convolution *c);

#endif
