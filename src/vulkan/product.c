#include "vulkan/product.h"

#include "vulkan/matrix_units.h"

// About the number of workgroups that fill a large GPU; Vulkan has no query for it.
#define GROUPS_TO_FILL 128L
// At the least, over f32 arithmetic.
#define MATRIX_UNITS_SPEEDUP 4

static int64_t tile_count(const vk_product *p, int64_t tile_m, int64_t tile_n) {
  return vg_ceil_div(p->m, tile_m) * vg_ceil_div(p->n, tile_n) * p->batch;
}

typedef enum { SLICED, SMALL_TILES, LARGE_TILES, ON_MATRIX_UNITS } kernel_kind;

// A long sum with few tiles is cut into parts, none too short, to make more groups.
static int64_t part_count(const vk_product *p, int64_t tiles, kernel_kind kind) {
  if (!p->may_cut) return 1;
  const int64_t most = vg_max(1, p->k / (p->is_convolution ? 256 : kind == SLICED ? 1024 : 512));
  const int64_t groups = (p->is_convolution ? 4 : 2) * GROUPS_TO_FILL;
  if (tiles <= GROUPS_TO_FILL / 2) return vg_min(most, groups / tiles);
  // Only the slow arithmetic of f32 pays for joining many tiles.
  const int64_t few = kind == SMALL_TILES   ? 3 * GROUPS_TO_FILL / 2
                      : kind == LARGE_TILES ? GROUPS_TO_FILL
                                            : 0;
  return tiles <= few ? vg_min(most, 2) : 1;
}

// Whether these tiles are mostly full, and make nearly this many groups.
static bool fills(const vk_product *p, int64_t tile_m, int64_t tile_n, kernel_kind kind,
                  int64_t groups) {
  int64_t tiles = tile_count(p, tile_m, tile_n);
  return p->m > tile_m / 2 && p->n > tile_n / 2 &&
         4 * tiles * part_count(p, tiles, kind) >= 3 * groups;
}

static vk_variant tiled(const vk_product *p, uint32_t side, uint32_t blocks_m, uint32_t blocks_n) {
  vk_variant variant =
      vk_variant_of(p->is_convolution ? VK_SHADER_convolution_tiled : VK_SHADER_gemm_tiled);
  uint32_t *c = variant.constant;
  c[0] = side * side / (16 * blocks_m * blocks_n);
  c[TILE_M] = c[TILE_N] = side;
  c[TILE_K] = side == 128 && !p->is_convolution ? 8 : 16;
  c[BLOCKS_M] = blocks_m;
  c[BLOCKS_N] = blocks_n;
  return variant;
}

static uint32_t extent_up_to(int64_t extent, uint32_t most) {
  uint32_t tile = 4;
  while (tile < extent && tile < most) tile *= 2;
  return tile;
}

static vk_variant sliced(const vk_product *p) {
  vk_variant variant = vk_variant_of(VK_SHADER_gemm_sliced);
  uint32_t side = tile_count(p, 32, 32) >= GROUPS_TO_FILL ? 32 : 16;
  uint32_t tile_m = extent_up_to(p->m, side), tile_n = extent_up_to(p->n, side);
  uint32_t slice_size = tile_m * tile_n / 16, slices = 1;
  while (slices < 32 && 4L * slices < p->k && 2 * slices * slice_size <= gpu.group_size)
    slices *= 2;
  variant.constant[0] = slices * slice_size;
  variant.constant[TILE_M] = tile_m;
  variant.constant[TILE_N] = tile_n;
  return variant;
}

// Whether the sum is long, and the tiles fill rounds of this many groups with little waste.
static bool keeps_busy(const vk_product *p, int64_t tile_m, int64_t tile_n, int64_t groups) {
  const int64_t slots = vg_round_up(tile_count(p, tile_m, tile_n), groups);
  return !p->is_convolution && p->k >= 1024 &&
         8 * slots * tile_m * tile_n <= 9 * p->m * p->n * p->batch;
}

// A tile of twice the rows moves a quarter less through shared memory. But its group has a
// multiprocessor to itself, which idles at the sum's start and end, and in a ragged last round.
static bool suits_tall_tiles(const vk_product *p, int64_t tile_m, int64_t tile_n) {
  const bool fits = 8 * gpu.adapter->v11.subgroupSize <= gpu.group_size &&
                    (tile_m + 4) * tile_n <= gpu.shared_bytes;
  return fits && keeps_busy(p, tile_m, tile_n, GROUPS_TO_FILL);
}

// Half the threads with twice the sums read less shared memory, but are slower at all else. A
// driver offers narrow subgroups when it has too few registers for wide ones.
static bool suits_many_sums(const vk_product *p) {
  return gpu.adapter->least_subgroup_size >= 32 && (p->m | p->n | p->k) % 4 == 0 &&
         keeps_busy(p, 128, 128, 2 * GROUPS_TO_FILL);
}

// Two by two subgroups, or four by two, each with a few fragments of sums.
static vk_variant on_matrix_units(const vk_product *p, const vk_matrix_units *units) {
  static const uint32_t shaders[2][2] = {
      {VK_SHADER_gemm_matrix_f16, VK_SHADER_gemm_matrix_bf16},
      {VK_SHADER_convolution_matrix_f16, VK_SHADER_convolution_matrix_bf16}};
  vk_variant variant = vk_variant_of(shaders[p->is_convolution][p->dtype == VG_BF16]);
  variant.full_subgroups = true;
  uint32_t *c = variant.constant;
  const int64_t large_m = 8L * units->m, large_n = 8L * units->n;
  c[0] = 4 * gpu.adapter->v11.subgroupSize;
  c[BLOCKS_M] = p->m > 2L * units->m ? 2 : 1;
  c[BLOCKS_N] = p->n > 2L * units->n ? 2 : 1;
  if (fills(p, large_m, large_n / 2, ON_MATRIX_UNITS, GROUPS_TO_FILL)) c[BLOCKS_M] = 4;
  if (vk_has_large_groups() && fills(p, large_m, large_n, ON_MATRIX_UNITS, 2 * GROUPS_TO_FILL))
    c[BLOCKS_M] = c[BLOCKS_N] = 4;
  c[FRAGMENT_M] = units->m;
  c[FRAGMENT_N] = units->n;
  c[FRAGMENT_K] = units->k;
  c[TILE_M] = 2 * c[BLOCKS_M] * units->m;
  c[TILE_N] = 2 * c[BLOCKS_N] * units->n;
  c[TILE_K] = 2 * units->k;
  if (c[BLOCKS_N] == 4 && suits_tall_tiles(p, 2 * large_m, large_n)) {
    c[0] *= 2;
    c[TILE_M] *= 2;
  }
  return variant;
}

static vk_variant choose_kernel(const vk_product *p) {
  const vk_matrix_units *units = vg_is_half(p->dtype) ? vk_matrix_units_for(p->dtype) : NULL;
  // A sliced product has less to wait for, where there is little to do.
  bool is_small =
      !p->is_convolution &&
      (vg_min(p->m, p->n) < 8 || (double)p->m * (double)(p->n * p->batch) * (double)p->k < 2e6);
  if (units && !units->why_not && !is_small) return on_matrix_units(p, units);
  if (vk_has_large_groups() && fills(p, 128, 128, LARGE_TILES, 2 * GROUPS_TO_FILL))
    return tiled(p, 128, 2, suits_many_sums(p) ? 4 : 2);
  if (fills(p, 64, 64, SMALL_TILES, GROUPS_TO_FILL)) return tiled(p, 64, 2, 1);
  return p->is_convolution ? tiled(p, 32, 1, 1) : sliced(p);
}

static kernel_kind kind_of(const vk_variant *variant) {
  if (variant->full_subgroups) return ON_MATRIX_UNITS;
  if (variant->shader == VK_SHADER_gemm_sliced) return SLICED;
  return variant->constant[TILE_M] > 64 ? LARGE_TILES : SMALL_TILES;
}

// An iteration takes a tile of the sum, or two blocks of four for each of two slices or more.
static int64_t longest_part(const vk_variant *variant) {
  return VK_MAX_ITERATIONS * (kind_of(variant) == SLICED ? 16 : variant->constant[TILE_K]);
}

vk_product_launch vk_prepare_product(vk_work *work, const vg_node *node, const vk_product *p,
                                     float *constants) {
  vk_product_launch l = {choose_kernel(p), .target = node->operand[0],
                         .cost = (double)vg_count(node->operand) * (double)p->k};
  uint32_t *c = l.variant.constant;
  if (l.variant.full_subgroups &&
      gpu.adapter->core.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
    l.cost /= MATRIX_UNITS_SPEEDUP;
  int64_t tiles = tile_count(p, c[TILE_M], c[TILE_N]);
  l.parts = vg_max(part_count(p, tiles, kind_of(&l.variant)),
                   vg_ceil_div(p->k, longest_part(&l.variant)));
  l.k_part = (uint32_t)vg_round_up(vg_ceil_div(p->k, l.parts), 32);
  l.parts = vg_ceil_div(p->k, l.k_part);
  l.group_count = (uint32_t)(tiles * l.parts);
  if (l.parts > 1)
    l.target = vk_scratch(work, VG_F32, vg_matrix_shape(vg_count(node->operand), l.parts));
  c[TYPES] = l.target.dtype | (l.variant.full_subgroups ? VG_BF16 : p->dtype) << 3;
  if (l.parts > 1) return l;
  vk_set_program(&l.variant, &node->program);
  c[EXTRA_COUNT] = node->operand_count - 3;
  for (int i = 3; i < node->operand_count; i++) c[TYPES] |= node->operand[i].dtype << 3 * (i - 1);
  for (int i = 0; i < node->program.constant_count; i++)
    constants[i] = (float)node->program.constant[i];
  return l;
}

// Adds up the parts of a cut sum, then runs the program on the total.
static void join_parts(vk_work *work, const vg_node *node, const vg_tensor *parts) {
  bool plain = vg_program_copies(&node->program);
  vg_tensor total = plain ? node->operand[0] : vk_scratch(work, VG_F32, node->operand->shape);
  vg_tensor operand[2 + VG_MAX_GEMM_EXTRAS] = {total, *parts};
  vk_lower_reduce(work, &(vg_node){VG_REDUCE, 1, 2, operand, .split = vg_split_at(&parts->shape, 1),
                                   .reduce = {VG_SUM, 1, 0}});
  if (plain) return;
  operand[0] = node->operand[0];
  operand[1] = total;
  for (int i = 3; i < node->operand_count; i++)
    operand[i - 1] = vg_expanded(&node->operand[i], &total.shape);
  vk_lower_map(work,
               &(vg_node){VG_MAP, 1, node->operand_count - 1, operand, .program = node->program});
}

void vk_launch_product(vk_work *work, const vg_node *node, const vk_product_launch *launch,
                       const void *arguments, size_t bytes) {
  vk_add_long_launch(work, &launch->variant, launch->group_count, launch->cost, arguments, bytes);
  if (launch->parts > 1) join_parts(work, node, &launch->target);
}
