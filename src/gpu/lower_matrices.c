// Factorizations and triangular solves. Each copies its input, and then works in place.
#include "core/matrices.h"
#include "gpu/work.h"

// The rows or columns of a step. A panel of the largest matrix stays within a thread's iterations.
#define BLOCK 16L
// These shaders take about as long over a multiply-add as a product does over this many.
#define SLOWNESS 16

enum { BLOCK_SIZE = 1, IS_SMALL };

typedef struct {
  uint32_t extent[VG_MAX_RANK - 2];
} batch_extents;

typedef struct {
  uint32_t stride[VG_MAX_RANK];
} layout;

static batch_extents batch_of(const vg_tensor *x) {
  batch_extents batch;
  for (int axis = 2; axis < VG_MAX_RANK; axis++)
    batch.extent[axis - 2] = (uint32_t)x->shape.dim[axis];
  return batch;
}

static layout layout_of(const vg_tensor *x) {
  layout view;
  for (int axis = 0; axis < VG_MAX_RANK; axis++) view.stride[axis] = (uint32_t)x->stride[axis];
  return view;
}

static gpu_variant blocked(uint32_t shader) {
  gpu_variant variant = gpu_variant_of(shader);
  variant.constant[BLOCK_SIZE] = BLOCK;
  return variant;
}

static void copy(gpu_work *work, const vg_tensor *to, const vg_tensor *from) {
  vg_tensor operand[2] = {*to, *from};
  if (vg_count(to) > 0) gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

static int64_t blocks_of(const vg_tensor *x) { return vg_ceil_div(x->shape.dim[0], BLOCK); }

// One for each block of each column.
static int64_t threads_for(const vg_tensor *x) {
  return blocks_of(x) * x->shape.dim[1] * vg_matrix_count(x);
}

static double cost_of_round(const vg_tensor *x) { return SLOWNESS * BLOCK * (double)vg_count(x); }

void gpu_lower_cholesky(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand;
  const struct {
    uint64_t x;
    uint32_t size, count;
  } p = {vg_address(out), (uint32_t)out->shape.dim[0], (uint32_t)threads_for(out)};
  const gpu_variant variant = blocked(GPU_SHADER_cholesky);
  copy(work, out, vg_inputs(node));
  gpu_add_long_launch(work, &variant, gpu_groups_for(p.count), cost_of_round(out) / 3, &p,
                      sizeof p);
  gpu_repeat_launch(work, 3 * blocks_of(out) - 2);
}

void gpu_lower_lu(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand;
  const vg_tensor swaps = gpu_scratch(work, VG_I32, vg_matrix_shape(vg_count(out + 1) + 1, 1));
  const struct {
    uint64_t x, order, swaps, signs;
    uint32_t size, matrices;
  } p = {vg_address(out),     vg_address(out + 1),         vg_address(&swaps),
         vg_address(out + 2), (uint32_t)out->shape.dim[0], (uint32_t)vg_matrix_count(out)};
  gpu_variant variant = blocked(GPU_SHADER_lu);
  const bool is_small = p.size <= BLOCK;
  variant.constant[IS_SMALL] = is_small;
  const int64_t groups =
      is_small ? gpu_groups_for(p.matrices) : vg_max(p.matrices, gpu_groups_for(threads_for(out)));
  copy(work, out, vg_inputs(node));
  gpu_add_long_launch(work, &variant, groups, cost_of_round(out), &p, sizeof p);
  if (!is_small) gpu_repeat_launch(work, 3 * blocks_of(out));
}

void gpu_lower_substitution(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand, *t = vg_inputs(node);
  const struct {
    uint64_t x, t;
    uint32_t size, columns, count, is_upper, has_unit_diagonal, is_identity;
    batch_extents batch;
    layout view;
  } p = {vg_address(out),
         vg_address(t),
         (uint32_t)out->shape.dim[0],
         (uint32_t)out->shape.dim[1],
         (uint32_t)threads_for(out),
         node->setting[VG_IS_UPPER] != 0,
         node->setting[VG_HAS_UNIT_DIAGONAL] != 0,
         vg_input_count(node) == 1,
         batch_of(out),
         layout_of(t)};
  const gpu_variant variant = blocked(GPU_SHADER_substitution);
  if (!p.is_identity) copy(work, out, t + 1);
  gpu_add_long_launch(work, &variant, gpu_groups_for(p.count), cost_of_round(out), &p, sizeof p);
  gpu_repeat_launch(work, blocks_of(out));
}

void gpu_lower_permute_rows(gpu_work *work, const vg_node *node) {
  const vg_tensor *out = node->operand, *x = out + 1, *order = out + 2;
  const struct {
    uint64_t result, x, order;
    uint32_t rows, columns, count, is_undone;
    batch_extents batch;
    layout x_view, order_view;
  } p = {vg_address(out),
         vg_address(x),
         vg_address(order),
         (uint32_t)out->shape.dim[0],
         (uint32_t)out->shape.dim[1],
         (uint32_t)vg_count(out),
         node->setting[0] != 0,
         batch_of(out),
         layout_of(x),
         layout_of(order)};
  const gpu_variant variant = blocked(GPU_SHADER_permute_rows);
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}
