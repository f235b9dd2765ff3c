#include "gpu/product.h"
#include "gpu/tensor_cores.h"
#include "gpu/window.h"

#define MOST_PHASES_OF_AXIS 4

gpu_axis gpu_axis_of(const vg_window *w, const gpu_convolution *c, int i) {
  const int64_t stride = w->stride[i], padding = w->padding[i], x = c->x->shape.dim[i];
  gpu_axis a = {w->size[i], stride, w->dilation[i], x, padding, .grid = c->y->shape.dim[i]};
  if (c->form == TO_INPUT) {
    a.size = vg_ceil_div(a.size, stride);
    a.step = 1;
    a.image = a.grid;
    a.before = (a.size - 1) * a.dilation - padding / stride;
    a.grid = (x - 1 + padding) / stride - padding / stride + 1;
  }
  a.padded = (a.grid - 1) * a.step + (a.size - 1) * a.dilation + 1;
  return a;
}

bool gpu_suits_tensor_cores(const vg_window *w, const gpu_convolution *c) {
  for (int i = 0; i < 2 && c->form == TO_INPUT; i++) {
    if (w->stride[i] > 1 && (w->dilation[i] > 1 || w->stride[i] > MOST_PHASES_OF_AXIS))
      return false;
  }
  return vg_is_half(c->y->dtype) && !gpu_tensor_cores_for(c->y->dtype)->why_not;
}

void gpu_reorder_weights(gpu_work *work, const gpu_convolution *c, const vg_tensor *product,
                         int64_t channels) {
  const int64_t *extent = c->weight->shape.dim;
  const vg_shape padded = {3, {channels, extent[0] * extent[1], extent[3], 1, 1, 1}};
  vg_tensor operand[2] = {[1] = vg_reshaped(product, &padded)};
  operand[1].shape.dim[0] = c->inputs;
  operand[1] = vg_swapped(&operand[1], 0, 1);
  operand[0] = vg_reshaped(c->weight, &operand[1].shape);
  gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

static void convolve_unfolded(gpu_work *work, const vg_node *node) {
  enum { FORM = GPU_FIRST_LATE_CONSTANT, WINDOW };
  const vg_window *window = &node->window;
  const vg_tensor *out = node->operand, *image = out + 1, *b = out + 2;
  const bool to_weight = node->primitive == VG_CONVOLVE_TO_WEIGHT;
  const int64_t *grid = (to_weight ? b : out)->shape.dim, area = grid[0] * grid[1];
  const int64_t channels = image->shape.dim[2] / window->groups, pixels = area * grid[3];
  const int64_t taps = channels * window->size[0] * window->size[1];
  gpu_product product = {to_weight ? taps : pixels,
                         grid[2] / window->groups,
                         to_weight ? pixels : taps,
                         window->groups,
                         image->dtype,
                         GPU_OF_IMAGE,
                         .may_cut = true};
  struct {
    uint64_t out, image, b, bias;
    gpu_pair image_size, padding, dilation, grid_width, grid_area;
    uint32_t m, n, k, k_part, group_count, groups, image_channels;
    float constants[VG_MAX_GEMM_CONSTANTS];
  } p = {0,
         vg_address(image),
         vg_address(b),
         vg_address(&node->operand[node->operand_count - 1]),
         size_of(image),
         pair_of(window->padding),
         pair_of(window->dilation),
         gpu_divisor(grid[0]),
         gpu_divisor(area),
         product.m,
         product.n,
         product.k,
         .groups = window->groups,
         .image_channels = channels};
  GPU_LEAVES_ROOM_FOR_FIRST_GROUP(sizeof p);
  gpu_product_launch launch = gpu_prepare_product(work, node, &product, p.constants);
  uint32_t *c = launch.variant.constant;
  c[FORM] = node->primitive - VG_CONVOLVE;
  set_window(c + WINDOW, window);
  c[A_ALONG_K] = to_weight;
  c[B_ALONG_K] = true;
  c[A_RUN] = 1;
  c[B_RUN] =
      node->primitive == VG_CONVOLVE_TO_INPUT ? 1 : gpu_run_length(b, to_weight ? area : taps);
  c[OUT_ALIGNED] = gpu_run_length(&launch.target, to_weight ? taps : area) >= 4;
  p.out = vg_address(&launch.target);
  p.k_part = launch.k_part;
  p.group_count = launch.group_count;
  gpu_launch_product(work, node, &launch, &p, sizeof p);
}

void gpu_lower_convolution(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand;
  gpu_convolution c = {node->primitive - VG_CONVOLVE, .x = out + 1, .weight = out + 2, .y = out};
  if (c.form == TO_INPUT) c.x = out, c.y = out + 1;
  if (c.form == TO_WEIGHT) c.weight = out, c.y = out + 2;
  c.inputs = c.weight->shape.dim[2];
  c.outputs = c.weight->shape.dim[3] / node->window.groups;
  if (gpu_convolve_directly(work, node, &c)) return;
  // One sum over all samples is quicker than a product for each.
  if (c.form == TO_WEIGHT && gpu_convolve_with_halo(work, node, &c)) return;
  if (gpu_convolve_pointwise(work, node, &c)) return;
  if (c.form != TO_WEIGHT && gpu_convolve_with_halo(work, node, &c)) return;
  if (!gpu_convolve_packed(work, node, &c)) convolve_unfolded(work, node);
}
