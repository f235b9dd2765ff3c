#include "gpu/window.h"

// Values, and the address of their winners if there are such.
typedef struct {
  vg_tensor values;
  uint64_t winners;
} pooled;

static void pool_along(gpu_work *work, const vg_node *node, int axis, const pooled *out,
                       const pooled *in, double divisor) {
  enum { SPREADS = 1, LARGEST, TYPE, OUT_TYPE, ALONG_HEIGHT };
  const bool spreads = node->primitive == VG_SPREAD;
  const vg_axis_split split = vg_split_at(&in->values.shape, axis);
  struct {
    uint64_t result, x, out_winners, winners;
    uint32_t inner, extent, out_extent, count, size, stride, padding;
    gpu_pair plane;
    float divisor;
  } p = {vg_address(&out->values),
         vg_address(&in->values),
         out->winners,
         in->winners,
         split.inner,
         split.length,
         out->values.shape.dim[axis],
         vg_count(&out->values),
         node->window.size[axis],
         node->window.stride[axis],
         node->window.padding[axis],
         size_of(spreads ? node->operand : vg_inputs(node)),
         (float)divisor};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_pool_axis);
  variant.constant[SPREADS] = spreads;
  variant.constant[LARGEST] = node->operand_count == 3;
  variant.constant[TYPE] = in->values.dtype;
  variant.constant[OUT_TYPE] = out->values.dtype;
  variant.constant[ALONG_HEIGHT] = axis;
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}

// Pools the rows and then the columns, or spreads in the reverse order. Neither of a window's
// extents reaches GPU_MAX_ITERATIONS.
static void pool_by_axes(gpu_work *work, const vg_node *node) {
  const bool spreads = node->primitive == VG_SPREAD, largest = node->operand_count == 3;
  pooled out = {node->operand[0], 0}, in = {*vg_inputs(node), 0};
  const vg_tensor *cells = spreads ? vg_inputs(node) : node->operand;
  if (largest) (spreads ? &in : &out)->winners = vg_address(cells + 1);
  vg_shape shape = (spreads ? out : in).values.shape;
  shape.dim[0] = cells->shape.dim[0];
  pooled rows = {gpu_scratch(work, VG_F32, shape), 0};
  if (largest) {
    const vg_tensor winners = gpu_scratch(work, VG_I32, shape);
    rows.winners = vg_address(&winners);
  }
  pool_along(work, node, spreads, &rows, &in, 1);
  pool_along(work, node, !spreads, &out, &rows, largest ? 1 : node->pool_divisor);
}

// A thread of pool.comp has four outputs, and each loop takes one more iteration to end.
static int64_t pool_iterations(const vg_node *node) {
  int64_t iterations = 4;
  for (int axis = 0; axis < 2; axis++) {
    const int step = node->primitive == VG_SPREAD ? node->window.stride[axis] : 1;
    iterations *= vg_ceil_div(node->window.size[axis], step) + 2;
  }
  return iterations;
}

void gpu_lower_pool(gpu_work *work, const vg_node *node) {
  if (pool_iterations(node) > GPU_MAX_ITERATIONS) {
    pool_by_axes(work, node);
    return;
  }
  enum { SPREADS = 1, LARGEST, TYPE, WINDOW };
  const vg_tensor *out = node->operand, *x = vg_inputs(node);
  const bool spreads = node->primitive == VG_SPREAD;
  struct {
    uint64_t result, x, winners;
    gpu_pair out_width, out_area, in_size, padding;
    uint32_t count;
    float divisor;
  } p = {vg_address(out),
         vg_address(x),
         vg_address(spreads ? out + node->operand_count - 1 : out + 1),
         gpu_divisor(out->shape.dim[0]),
         gpu_divisor(out->shape.dim[0] * out->shape.dim[1]),
         size_of(x),
         pair_of(node->window.padding),
         vg_count(out),
         (float)node->pool_divisor};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_pool);
  variant.constant[SPREADS] = spreads;
  variant.constant[LARGEST] = node->operand_count == 3;
  variant.constant[TYPE] = out->dtype;
  set_window(variant.constant + WINDOW, &node->window);
  gpu_add_launch(work, &variant, gpu_groups_for(vg_ceil_div(p.count, 4)), &p, sizeof p);
}
