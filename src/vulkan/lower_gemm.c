// Chooses a product's kernel and tiles. The choice depends on the extents alone, so the order of
// each sum, and with it every bit of the result, is the same for any layout or finishing program.
#include <string.h>

#include "vulkan/work.h"

enum {
  A_ALONG_K = 1,
  B_ALONG_K,
  A_ALIGNED,
  B_ALIGNED,
  OUT_ALIGNED,
  EXTRA_COUNT,
  TILE_M,
  TILE_N,
  TILE_K,
  BLOCKS_M,
  BLOCKS_N,
  BUFFERS
};

// About the number of workgroups that fill a large GPU; Vulkan has no query for it.
#define GROUPS_TO_FILL 128

typedef struct {
  uint64_t out, a, b, extra[VG_MAX_GEMM_EXTRAS];
  uint32_t extra_strides[VG_MAX_GEMM_EXTRAS][2], a_batch_strides[2], b_batch_strides[2];
  uint32_t m, n, k, a_lead, b_lead, inner_batch, batch, k_part, group_count;
  float constants[VG_MAX_GEMM_CONSTANTS];
} gemm_arguments;

// The structure is padded past its last member.
#define ARGUMENT_BYTES (offsetof(gemm_arguments, constants) + VG_MAX_GEMM_CONSTANTS * sizeof(float))
_Static_assert(ARGUMENT_BYTES <= VK_ARGUMENT_WORDS * sizeof(uint32_t), "too many arguments");

static int64_t tile_count(const gemm_arguments *p, int64_t tile_m, int64_t tile_n) {
  return vg_ceil_div(p->m, tile_m) * vg_ceil_div(p->n, tile_n) * p->batch;
}

static vk_variant tiled(uint32_t tile_m, uint32_t tile_n, uint32_t blocks_m, uint32_t blocks_n) {
  vk_variant variant = vk_variant_of(VK_SHADER_gemm_tiled);
  uint32_t *c = variant.constant;
  c[0] = tile_m * tile_n / (16 * blocks_m * blocks_n);
  c[TILE_M] = tile_m;
  c[TILE_N] = tile_n;
  c[BLOCKS_M] = blocks_m;
  c[BLOCKS_N] = blocks_n;
  uint32_t line_bytes = (tile_m + tile_n + 8) * sizeof(float);
  c[TILE_K] = 16 * line_bytes <= gpu.shared_bytes ? 16 : 8;
  c[BUFFERS] = 1;
  return variant;
}

static uint32_t extent_up_to(uint32_t extent, uint32_t most) {
  uint32_t tile = 4;
  while (tile < extent && tile < most) tile *= 2;
  return tile;
}

static vk_variant sliced(const gemm_arguments *p) {
  vk_variant variant = vk_variant_of(VK_SHADER_gemm_sliced);
  uint32_t side = tile_count(p, 32, 32) >= GROUPS_TO_FILL ? 32 : 16;
  uint32_t tile_m = extent_up_to(p->m, side), tile_n = extent_up_to(p->n, side);
  uint32_t slice_size = tile_m * tile_n / 16, slices = 1;
  while (slices < 32 && 4 * slices < p->k && 2 * slices * slice_size <= gpu.group_size) slices *= 2;
  variant.constant[0] = slices * slice_size;
  variant.constant[TILE_M] = tile_m;
  variant.constant[TILE_N] = tile_n;
  return variant;
}

static vk_variant choose_kernel(const gemm_arguments *p) {
  uint32_t narrowest = p->m < p->n ? p->m : p->n;
  // A long sum can be cut up to make more tiles.
  int64_t cuts = vg_max(1, p->k / 1024);
  if (gpu.group_size == 256 && narrowest > 64 &&
      tile_count(p, 128, 128) * cuts >= 2L * GROUPS_TO_FILL) {
    return tiled(128, 128, 2, 2);
  }
  if (narrowest > 32 && tile_count(p, 64, 64) * cuts >= GROUPS_TO_FILL) return tiled(64, 64, 2, 1);
  return sliced(p);
}

// Fills in how the shader walks an operand; `summed` is its axis along k.
static void describe_operand(const vg_tensor *x, int summed, uint32_t *along_k, uint32_t *aligned,
                             uint32_t *lead, uint32_t *batch_strides) {
  *along_k = vg_runs_along(x, summed);
  int unit = *along_k ? summed : 1 - summed;
  for (int axis = 0; axis < 2; axis++)
    batch_strides[axis] = x->shape.dim[2 + axis] > 1 ? (uint32_t)x->stride[2 + axis] : 0;
  *lead = x->shape.dim[1 - unit] > 1 ? (uint32_t)x->stride[1 - unit] : 0;
  *aligned = vg_address(x) % 16 == 0 &&
             (x->shape.dim[unit] | *lead | batch_strides[0] | batch_strides[1]) % 4 == 0;
}

static void attach_program(vk_variant *variant, gemm_arguments *p, const vg_node *node) {
  vk_set_program(variant, &node->program);
  variant->constant[EXTRA_COUNT] = node->operand_count - 3;
  for (int i = 0; i < node->operand_count - 3; i++) {
    const vg_tensor *extra = &node->operand[3 + i];
    p->extra[i] = vg_address(extra);
    p->extra_strides[i][0] = (uint32_t)extra->stride[0];
    p->extra_strides[i][1] = (uint32_t)extra->stride[1];
  }
  for (int i = 0; i < node->program.constant_count; i++)
    p->constants[i] = (float)node->program.constant[i];
}

// Adds up the parts of a cut sum, then runs the program on the total.
static void join_parts(vk_work *work, const vg_node *node, const vg_tensor *parts) {
  vg_tensor operand[2 + VG_MAX_GEMM_EXTRAS] = {node->operand[0], *parts};
  vk_lower_reduce(work, &(vg_node){VG_REDUCE, 1, 2, operand, .split = vg_split_at(&parts->shape, 1),
                                   .reduce = {VG_SUM, 1, 0}});
  if (vg_program_copies(&node->program)) return;
  operand[1] = operand[0];
  memcpy(operand + 2, node->operand + 3, (node->operand_count - 3) * sizeof *operand);
  vk_lower_map(work,
               &(vg_node){VG_MAP, 1, node->operand_count - 1, operand, .program = node->program});
}

void vk_lower_gemm(vk_work *work, const vg_node *node) {
  vg_tensor operand[3] = {node->operand[0], node->operand[1], node->operand[2]};
  vg_collapse(operand, 3, 2);
  const int64_t *extent = operand[0].shape.dim;
  gemm_arguments p = {vg_address(&operand[0]),
                      vg_address(&operand[1]),
                      vg_address(&operand[2]),
                      .m = (uint32_t)extent[0],
                      .n = (uint32_t)extent[1],
                      .k = (uint32_t)operand[1].shape.dim[1],
                      .inner_batch = (uint32_t)extent[2],
                      .batch = (uint32_t)(extent[2] * extent[3])};
  work->cost += (double)vg_count(operand) * p.k;
  vk_variant variant = choose_kernel(&p);
  uint32_t *c = variant.constant;
  describe_operand(&operand[1], 1, &c[A_ALONG_K], &c[A_ALIGNED], &p.a_lead, p.a_batch_strides);
  describe_operand(&operand[2], 0, &c[B_ALONG_K], &c[B_ALIGNED], &p.b_lead, p.b_batch_strides);

  int64_t tiles = tile_count(&p, c[TILE_M], c[TILE_N]);
  int64_t parts = vg_max(1, vg_min(p.k / 1024, 2L * GROUPS_TO_FILL / tiles));
  p.k_part = (uint32_t)vg_round_up(vg_ceil_div(p.k, parts), 16);
  parts = vg_ceil_div(p.k, p.k_part);
  p.group_count = (uint32_t)(tiles * parts);
  vg_tensor partial = operand[0];
  if (parts > 1) {
    partial = vk_scratch(work, vg_matrix_shape(vg_count(operand), parts));
    p.out = vg_address(&partial);
  } else {
    attach_program(&variant, &p, node);
  }
  c[OUT_ALIGNED] = p.out % 16 == 0 && p.m % 4 == 0;
  vk_add_launch(work, &variant, p.group_count, &p, ARGUMENT_BYTES);
  if (parts > 1) join_parts(work, node, &partial);
}
