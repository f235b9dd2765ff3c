#include "gpu/tiling.h"

#include <math.h>

#include "gpu/tensor_cores.h"

#define MOST_GROUPS_OF_PARTS (4 * GPU_MULTIPROCESSORS)
#define SHORTEST_PART 64
// In microseconds: a launch that adds up the parts, and its time for each number.
#define JOIN_TIME 2.8
#define JOIN_TIME_EACH 1.5e-6

// A kernel and its times on an H100, in microseconds. `latency` is for 100 terms of a lone group's
// sum, and `throughput` is the same for each of many groups on one multiprocessor.
typedef struct {
  uint32_t blocks_m, blocks_n;
  int64_t resident; // groups that fit a multiprocessor
  double start, latency, throughput;
} candidate;

// The first is sliced, and the others have tiles of 32, 64 and 128.
static const candidate in_f32[] = {{0, 0, 2, 0.33, 0.52, 0.42},
                                   {1, 1, 8, 0.40, 2.74, 0.87},
                                   {2, 1, 4, 1.61, 3.09, 2.52},
                                   {2, 2, 2, 5.31, 6.36, 7.98}};
static const candidate on_tensor_cores[] = {
    {1, 1, 8, 0.10, 0.90, 0.31}, {2, 1, 6, 0.30, 1.11, 0.36}, {2, 2, 5, 0.36, 1.06, 0.64},
    {4, 1, 4, 0.48, 1.33, 0.60}, {4, 2, 4, 0.84, 1.04, 0.96}, {4, 3, 3, 1.33, 1.54, 1.01},
    {4, 4, 2, 1.86, 1.14, 1.64}};
// With the four subgroups one below another, a tile fits any number of channels more closely.
static const candidate in_one_column[] = {{2, 3, 5, 0.70, 1.10, 0.75},
                                          {2, 5, 4, 1.15, 1.40, 0.97},
                                          {2, 7, 3, 1.60, 1.50, 1.30},
                                          {2, 9, 2, 2.10, 1.50, 1.70}};

static bool is_convolution(const gpu_product *p) { return p->operands != GPU_OF_MATRICES; }

static uint32_t extent_up_to(int64_t extent, uint32_t most) {
  uint32_t tile = 4;
  while (tile < extent && tile < most) tile *= 2;
  return tile;
}

gpu_variant gpu_sliced_variant(const gpu_product *p, bool joins) {
  gpu_variant variant = gpu_variant_of(GPU_SHADER_gemm_sliced);
  // Where few threads would share a small tile, a group takes a larger one.
  const bool has_few_threads = joins || vg_min(p->m, p->n) <= 8;
  const int64_t share = joins ? 2 : 4;
  const uint32_t side =
      has_few_threads && gpu_tile_count(p, 32, 32) >= GPU_MULTIPROCESSORS ? 32 : 16;
  uint32_t tile_m = extent_up_to(p->m, side), tile_n = extent_up_to(p->n, side);
  uint32_t slice_size = tile_m * tile_n / 16, slices = 1;
  while (slices < 32 && share * slices < p->k && 2 * slices * slice_size <= gpu.group_size)
    slices *= 2;
  variant.constant[0] = slices * slice_size;
  variant.constant[TILE_M] = tile_m;
  variant.constant[TILE_N] = tile_n;
  return variant;
}

static gpu_variant tiled_variant(const gpu_product *p, uint32_t blocks_m, uint32_t blocks_n) {
  if (blocks_m == 0) return gpu_sliced_variant(p, false);
  gpu_variant variant =
      gpu_variant_of(is_convolution(p) ? GPU_SHADER_convolution_tiled : GPU_SHADER_gemm_tiled);
  const uint32_t side = blocks_n > 1 ? 128 : 32 * blocks_m;
  uint32_t *c = variant.constant;
  c[0] = side * side / (16 * blocks_m * blocks_n);
  c[TILE_M] = c[TILE_N] = side;
  c[TILE_K] = side == 128 && !is_convolution(p) ? 8 : 16;
  c[BLOCKS_M] = blocks_m;
  c[BLOCKS_N] = blocks_n;
  return variant;
}

// Two by two subgroups, each with a few fragments of sums.
static gpu_variant matrix_variant(const gpu_product *p, const gpu_tensor_cores *cores,
                                  uint32_t blocks_m, uint32_t blocks_n) {
  static const uint32_t shaders[3][2] = {
      {GPU_SHADER_gemm_matrix_f16, GPU_SHADER_gemm_matrix_bf16},
      {GPU_SHADER_convolution_matrix_f16, GPU_SHADER_convolution_matrix_bf16},
      {GPU_SHADER_packed_matrix_f16, GPU_SHADER_packed_matrix_bf16}};
  gpu_variant variant = gpu_variant_of(shaders[p->operands][p->dtype == VG_BF16]);
  variant.full_subgroups = true;
  uint32_t *c = variant.constant;
  c[0] = 4 * gpu.has.subgroup_size;
  c[BLOCKS_M] = blocks_m;
  c[BLOCKS_N] = blocks_n;
  c[FRAGMENT_M] = cores->m;
  c[FRAGMENT_N] = cores->n;
  c[FRAGMENT_K] = cores->k;
  c[TILE_M] = 2 * blocks_m * cores->m;
  c[TILE_N] = 2 * blocks_n * cores->n;
  c[TILE_K] = 2 * cores->k;
  return variant;
}

// Whether the sum is long, and the tiles fill rounds of this many groups with little waste.
static bool keeps_busy(const gpu_product *p, int64_t tile_m, int64_t tile_n, int64_t groups) {
  const int64_t slots = vg_round_up(gpu_tile_count(p, tile_m, tile_n), groups);
  return !is_convolution(p) && p->k >= 1024 && gpu_has_large_groups() &&
         8 * slots * tile_m * tile_n <= 9 * p->m * p->n * p->batch;
}

// A tile of twice the rows moves a quarter less through shared memory. But its group has a
// multiprocessor to itself, which idles at the sum's start and end, and in a ragged last round.
static bool suits_tall_tiles(const gpu_product *p, int64_t tile_m, int64_t tile_n) {
  const bool fits =
      8 * gpu.has.subgroup_size <= gpu.group_size && (tile_m + 4) * tile_n <= gpu.has.shared_bytes;
  return fits && keeps_busy(p, tile_m, tile_n, GPU_MULTIPROCESSORS);
}

// Half the threads with twice the sums read less shared memory, but are slower at all else. A
// driver offers narrow subgroups when it has too few registers for wide ones.
static bool suits_many_sums(const gpu_product *p) {
  return gpu.has.least_subgroup_size >= 32 && (p->m | p->n | p->k) % 4 == 0 &&
         keeps_busy(p, 128, 128, 2 * GPU_MULTIPROCESSORS);
}

static double time_of_terms(const candidate *c, int64_t groups) {
  const double busy = c->throughput * (double)groups;
  return groups > 0 ? sqrt(c->latency * c->latency + busy * busy) / 100 : 0;
}

// The busiest multiprocessor takes its groups in rounds.
static double estimate(const gpu_product *p, const candidate *c, int64_t tiles, int64_t parts) {
  const int64_t groups = vg_ceil_div(tiles * parts, GPU_MULTIPROCESSORS),
                rounds = groups / c->resident;
  const double each =
      (double)rounds * time_of_terms(c, c->resident) + time_of_terms(c, groups % c->resident);
  const double join = JOIN_TIME + JOIN_TIME_EACH * (double)(parts * p->m * p->n * p->batch);
  return c->start * (double)groups + each * (double)vg_ceil_div(p->k, parts) +
         (parts > 1 ? join : 0);
}

// A long sum with few tiles may be cut into parts, to make more groups.
static void consider(const gpu_product *p, const candidate *c, gpu_variant variant,
                     gpu_tiling *best, double *least) {
  const int64_t tiles = gpu_tile_count(p, variant.constant[TILE_M], variant.constant[TILE_N]);
  const int64_t most = p->may_cut ? p->k / SHORTEST_PART : 1;
  for (int64_t groups = 0, tried = 0; groups <= MOST_GROUPS_OF_PARTS;
       groups += GPU_MULTIPROCESSORS) {
    const int64_t parts = vg_max(1, vg_min(most, groups / tiles));
    const double time = parts > tried ? estimate(p, c, tiles, parts) : INFINITY;
    tried = parts;
    if (time >= *least) continue;
    *least = time;
    *best = (gpu_tiling){variant, parts};
  }
}

gpu_tiling gpu_choose_tiling(const gpu_product *p) {
  const gpu_tensor_cores *cores = vg_is_half(p->dtype) ? gpu_tensor_cores_for(p->dtype) : NULL;
  // A sliced product has less to wait for, where there is little to do.
  const bool is_small =
      !is_convolution(p) &&
      (vg_min(p->m, p->n) < 8 || (double)p->m * (double)(p->n * p->batch) * (double)p->k < 2e6);
  gpu_tiling best = {.parts = 1};
  double least = INFINITY;
  if (!cores || cores->why_not || is_small) {
    if (suits_many_sums(p)) return (gpu_tiling){tiled_variant(p, 2, 4), 1};
    for (int i = is_convolution(p); i < (gpu_has_large_groups() ? 4 : 3); i++) {
      const candidate *c = &in_f32[i];
      consider(p, c, tiled_variant(p, c->blocks_m, c->blocks_n), &best, &least);
    }
  } else if (suits_tall_tiles(p, 16L * cores->m, 8L * cores->n)) {
    best.variant = matrix_variant(p, cores, 4, 4);
    best.variant.constant[0] *= 2;
    best.variant.constant[TILE_M] *= 2;
  } else {
    for (int i = 0; i < (gpu_has_large_groups() ? 7 : 5); i++) {
      const candidate *c = &on_tensor_cores[i];
      consider(p, c, matrix_variant(p, cores, c->blocks_m, c->blocks_n), &best, &least);
    }
    for (int i = 0; i < 4 && p->operands == GPU_OF_PACKED_IMAGE && gpu_has_large_groups(); i++) {
      const candidate *c = &in_one_column[i];
      gpu_variant variant = matrix_variant(p, cores, c->blocks_m, c->blocks_n);
      variant.constant[TILE_M] *= 2;
      variant.constant[TILE_N] /= 2;
      consider(p, c, variant, &best, &least);
    }
  }
  return best;
}
