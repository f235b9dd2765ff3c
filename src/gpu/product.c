#include "gpu/product.h"

// At the least, over f32 arithmetic.
#define TENSOR_CORES_SPEEDUP 4

// An iteration takes a tile of the sum, or two blocks of four for each of two slices or more.
static int64_t longest_part(const gpu_variant *variant) {
  const bool is_sliced = variant->shader == GPU_SHADER_gemm_sliced;
  return GPU_MAX_ITERATIONS * (is_sliced ? 16 : variant->constant[TILE_K]);
}

void gpu_set_finish(gpu_variant *variant, const vg_node *node, float *constants) {
  uint32_t *c = variant->constant;
  gpu_set_program_with(variant, &node->program, constants);
  c[EXTRA_COUNT] = node->operand_count - 3;
  for (int i = 3; i < node->operand_count; i++) c[TYPES] |= node->operand[i].dtype << 3 * (i - 1);
}

void gpu_aim_product(gpu_work *work, const vg_node *node, vg_dtype factors,
                     gpu_product_launch *launch, float *constants) {
  const bool on_tensor_cores = launch->variant.full_subgroups;
  if (on_tensor_cores && gpu.listing->type == GPU_DISCRETE) launch->cost /= TENSOR_CORES_SPEEDUP;
  launch->target = node->operand[0];
  if (launch->parts > 1)
    launch->target =
        gpu_scratch(work, VG_F32, vg_matrix_shape(vg_count(node->operand), launch->parts));
  launch->variant.constant[TYPES] = launch->target.dtype | (on_tensor_cores ? VG_BF16 : factors)
                                                               << 3;
  if (launch->parts == 1) gpu_set_finish(&launch->variant, node, constants);
}

gpu_product_launch gpu_prepare_product(gpu_work *work, const vg_node *node, const gpu_product *p,
                                       float *constants) {
  const gpu_tiling tiling = gpu_choose_tiling(p);
  gpu_product_launch l = {tiling.variant, .cost = (double)vg_count(node->operand) * (double)p->k};
  const int64_t tiles = gpu_tile_count(p, l.variant.constant[TILE_M], l.variant.constant[TILE_N]);
  l.parts = vg_max(tiling.parts, vg_ceil_div(p->k, longest_part(&l.variant)));
  l.k_part = (uint32_t)vg_round_up(vg_ceil_div(p->k, l.parts), 32);
  l.parts = vg_ceil_div(p->k, l.k_part);
  l.group_count = (uint32_t)(tiles * l.parts);
  gpu_aim_product(work, node, p->dtype, &l, constants);
  return l;
}

// Adds up the parts of a cut sum, then runs the program on the total.
static void join_parts(gpu_work *work, const vg_node *node, const vg_tensor *parts) {
  bool plain = vg_program_copies(&node->program);
  vg_tensor total = plain ? node->operand[0] : gpu_scratch(work, VG_F32, node->operand->shape);
  vg_tensor operand[2 + VG_MAX_GEMM_EXTRAS] = {total, *parts};
  gpu_lower_reduce(work,
                   &(vg_node){VG_REDUCE, 1, 2, operand, .split = vg_split_at(&parts->shape, 1),
                              .reduce = {VG_SUM, 1, 0}});
  if (plain) return;
  operand[0] = node->operand[0];
  operand[1] = total;
  for (int i = 3; i < node->operand_count; i++)
    operand[i - 1] = vg_expanded(&node->operand[i], &total.shape);
  gpu_lower_map(work,
                &(vg_node){VG_MAP, 1, node->operand_count - 1, operand, .program = node->program});
}

void gpu_launch_product(gpu_work *work, const vg_node *node, const gpu_product_launch *launch,
                        const void *arguments, size_t bytes) {
  gpu_add_long_launch(work, &launch->variant, launch->group_count, launch->cost, arguments, bytes);
  if (launch->parts > 1) join_parts(work, node, &launch->target);
}
