#include "gpu/product.h"

#include "gpu/tensor_cores.h"

// About the number of workgroups that fill a large GPU; Vulkan has no query for it.
#define GROUPS_TO_FILL 128L
// At the least, over f32 arithmetic.
#define TENSOR_CORES_SPEEDUP 4

static bool is_convolution(const gpu_product *p) { return p->operands != GPU_OF_MATRICES; }

static int64_t tile_count(const gpu_product *p, int64_t tile_m, int64_t tile_n) {
  return vg_ceil_div(p->m, tile_m) * vg_ceil_div(p->n, tile_n) * p->batch;
}

typedef enum { SLICED, SMALL_TILES, LARGE_TILES, ON_TENSOR_CORES } kernel_kind;

// A long sum with few tiles is cut into parts, none too short, to make more groups.
static int64_t part_count(const gpu_product *p, int64_t tiles, kernel_kind kind) {
  if (!p->may_cut) return 1;
  const int64_t most = vg_max(1, p->k / (is_convolution(p) ? 256 : kind == SLICED ? 1024 : 512));
  const int64_t groups = (is_convolution(p) ? 4 : 2) * GROUPS_TO_FILL;
  if (tiles <= (is_convolution(p) ? 2 * GROUPS_TO_FILL : GROUPS_TO_FILL / 2))
    return vg_min(most, groups / tiles);
  // Only the slow arithmetic of f32 pays for joining many tiles.
  const int64_t few = kind == SMALL_TILES   ? 3 * GROUPS_TO_FILL / 2
                      : kind == LARGE_TILES ? GROUPS_TO_FILL
                                            : 0;
  return tiles <= few ? vg_min(most, 2) : 1;
}

// Whether these tiles are mostly full, and make nearly this many groups.
static bool fills(const gpu_product *p, int64_t tile_m, int64_t tile_n, kernel_kind kind,
                  int64_t groups) {
  int64_t tiles = tile_count(p, tile_m, tile_n);
  return p->m > tile_m / 2 && p->n > tile_n / 2 &&
         4 * tiles * part_count(p, tiles, kind) >= 3 * groups;
}

static gpu_variant tiled(const gpu_product *p, uint32_t side, uint32_t blocks_m,
                         uint32_t blocks_n) {
  gpu_variant variant =
      gpu_variant_of(is_convolution(p) ? GPU_SHADER_convolution_tiled : GPU_SHADER_gemm_tiled);
  uint32_t *c = variant.constant;
  c[0] = side * side / (16 * blocks_m * blocks_n);
  c[TILE_M] = c[TILE_N] = side;
  c[TILE_K] = side == 128 && !is_convolution(p) ? 8 : 16;
  c[BLOCKS_M] = blocks_m;
  c[BLOCKS_N] = blocks_n;
  return variant;
}

static uint32_t extent_up_to(int64_t extent, uint32_t most) {
  uint32_t tile = 4;
  while (tile < extent && tile < most) tile *= 2;
  return tile;
}

static gpu_variant sliced(const gpu_product *p) {
  gpu_variant variant = gpu_variant_of(GPU_SHADER_gemm_sliced);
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
static bool keeps_busy(const gpu_product *p, int64_t tile_m, int64_t tile_n, int64_t groups) {
  const int64_t slots = vg_round_up(tile_count(p, tile_m, tile_n), groups);
  return !is_convolution(p) && p->k >= 1024 &&
         8 * slots * tile_m * tile_n <= 9 * p->m * p->n * p->batch;
}

// A tile of twice the rows moves a quarter less through shared memory. But its group has a
// multiprocessor to itself, which idles at the sum's start and end, and in a ragged last round.
static bool suits_tall_tiles(const gpu_product *p, int64_t tile_m, int64_t tile_n) {
  const bool fits =
      8 * gpu.has.subgroup_size <= gpu.group_size && (tile_m + 4) * tile_n <= gpu.has.shared_bytes;
  return fits && keeps_busy(p, tile_m, tile_n, GROUPS_TO_FILL);
}

// Half the threads with twice the sums read less shared memory, but are slower at all else. A
// driver offers narrow subgroups when it has too few registers for wide ones.
static bool suits_many_sums(const gpu_product *p) {
  return gpu.has.least_subgroup_size >= 32 && (p->m | p->n | p->k) % 4 == 0 &&
         keeps_busy(p, 128, 128, 2 * GROUPS_TO_FILL);
}

// A tile costs its columns, and about one block more for reading the other factor again.
static int64_t least_wasteful_blocks(int64_t columns, int64_t block) {
  int64_t best = 4;
  for (int64_t blocks = 3; blocks > 0; blocks--) {
    if (vg_ceil_div(columns, blocks * block) * (blocks + 1) <
        vg_ceil_div(columns, best * block) * (best + 1))
      best = blocks;
  }
  return best;
}

// Two by two subgroups, or four by two, each with a few fragments of sums.
static gpu_variant on_tensor_cores(const gpu_product *p, const gpu_tensor_cores *cores) {
  static const uint32_t shaders[3][2] = {
      {GPU_SHADER_gemm_matrix_f16, GPU_SHADER_gemm_matrix_bf16},
      {GPU_SHADER_convolution_matrix_f16, GPU_SHADER_convolution_matrix_bf16},
      {GPU_SHADER_packed_matrix_f16, GPU_SHADER_packed_matrix_bf16}};
  gpu_variant variant = gpu_variant_of(shaders[p->operands][p->dtype == VG_BF16]);
  variant.full_subgroups = true;
  uint32_t *c = variant.constant;
  const int64_t large_m = 8L * cores->m, large_n = 8L * cores->n;
  c[0] = 4 * gpu.has.subgroup_size;
  c[BLOCKS_M] = p->m > 2L * cores->m ? 2 : 1;
  c[BLOCKS_N] = p->n > 2L * cores->n ? 2 : 1;
  const int64_t wide = gpu_has_large_groups() ? least_wasteful_blocks(p->n, 2L * cores->n) : 1;
  if (fills(p, large_m, 2L * c[BLOCKS_N] * cores->n, ON_TENSOR_CORES, GROUPS_TO_FILL) ||
      (p->n <= cores->n && tile_count(p, large_m, p->n) >= GROUPS_TO_FILL))
    c[BLOCKS_M] = 4;
  if (wide > 2 && fills(p, large_m, 2 * wide * cores->n, ON_TENSOR_CORES, 2 * GROUPS_TO_FILL)) {
    c[BLOCKS_M] = 4;
    c[BLOCKS_N] = wide;
  }
  c[FRAGMENT_M] = cores->m;
  c[FRAGMENT_N] = cores->n;
  c[FRAGMENT_K] = cores->k;
  c[TILE_M] = 2 * c[BLOCKS_M] * cores->m;
  c[TILE_N] = 2 * c[BLOCKS_N] * cores->n;
  c[TILE_K] = 2 * cores->k;
  if (c[BLOCKS_N] == 4 && suits_tall_tiles(p, 2 * large_m, large_n)) {
    c[0] *= 2;
    c[TILE_M] *= 2;
  }
  return variant;
}

static gpu_variant choose_kernel(const gpu_product *p) {
  const gpu_tensor_cores *cores = vg_is_half(p->dtype) ? gpu_tensor_cores_for(p->dtype) : NULL;
  // A sliced product has less to wait for, where there is little to do.
  bool is_small =
      !is_convolution(p) &&
      (vg_min(p->m, p->n) < 8 || (double)p->m * (double)(p->n * p->batch) * (double)p->k < 2e6);
  if (cores && !cores->why_not && !is_small) return on_tensor_cores(p, cores);
  if (gpu_has_large_groups() && fills(p, 128, 128, LARGE_TILES, 2 * GROUPS_TO_FILL))
    return tiled(p, 128, 2, suits_many_sums(p) ? 4 : 2);
  if (fills(p, 64, 64, SMALL_TILES, GROUPS_TO_FILL)) return tiled(p, 64, 2, 1);
  return is_convolution(p) ? tiled(p, 32, 1, 1) : sliced(p);
}

static kernel_kind kind_of(const gpu_variant *variant) {
  if (variant->full_subgroups) return ON_TENSOR_CORES;
  if (variant->shader == GPU_SHADER_gemm_sliced) return SLICED;
  return variant->constant[TILE_M] > 64 ? LARGE_TILES : SMALL_TILES;
}

// An iteration takes a tile of the sum, or two blocks of four for each of two slices or more.
static int64_t longest_part(const gpu_variant *variant) {
  return GPU_MAX_ITERATIONS * (kind_of(variant) == SLICED ? 16 : variant->constant[TILE_K]);
}

gpu_product_launch gpu_prepare_product(gpu_work *work, const vg_node *node, const gpu_product *p,
                                       float *constants) {
  gpu_product_launch l = {choose_kernel(p), .target = node->operand[0],
                          .cost = (double)vg_count(node->operand) * (double)p->k};
  uint32_t *c = l.variant.constant;
  if (l.variant.full_subgroups && gpu.listing->type == GPU_DISCRETE) l.cost /= TENSOR_CORES_SPEEDUP;
  int64_t tiles = tile_count(p, c[TILE_M], c[TILE_N]);
  l.parts = vg_max(part_count(p, tiles, kind_of(&l.variant)),
                   vg_ceil_div(p->k, longest_part(&l.variant)));
  l.k_part = (uint32_t)vg_round_up(vg_ceil_div(p->k, l.parts), 32);
  l.parts = vg_ceil_div(p->k, l.k_part);
  l.group_count = (uint32_t)(tiles * l.parts);
  if (l.parts > 1)
    l.target = gpu_scratch(work, VG_F32, vg_matrix_shape(vg_count(node->operand), l.parts));
  c[TYPES] = l.target.dtype | (l.variant.full_subgroups ? VG_BF16 : p->dtype) << 3;
  if (l.parts > 1) return l;
  gpu_set_program(&l.variant, &node->program);
  c[EXTRA_COUNT] = node->operand_count - 3;
  for (int i = 3; i < node->operand_count; i++) c[TYPES] |= node->operand[i].dtype << 3 * (i - 1);
  for (int i = 0; i < node->program.constant_count; i++)
    constants[i] = (float)node->program.constant[i];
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
