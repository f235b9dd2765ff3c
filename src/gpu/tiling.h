// How a product is shared among groups: the size of their tiles, and the parts of the sum.
#ifndef VG_GPU_TILING_H
#define VG_GPU_TILING_H

#include "gpu/work.h"

// Of a large GPU; Vulkan has no query for it.
#define GPU_MULTIPROCESSORS 132L

// product.glsl's constants.
enum {
  A_ALONG_K = 1,
  B_ALONG_K,
  A_RUN,
  B_RUN,
  OUT_ALIGNED,
  EXTRA_COUNT,
  TYPES,
  TILE_M,
  TILE_N,
  TILE_K,
  BLOCKS_M,
  BLOCKS_N,
  FRAGMENT_M,
  FRAGMENT_N,
  FRAGMENT_K
};

typedef struct {
  int64_t m, n, k, batch;
  vg_dtype dtype; // of the factors
  enum { GPU_OF_MATRICES, GPU_OF_IMAGE, GPU_OF_PACKED_IMAGE } operands;
  bool may_cut; // for speed; a sum too long for one thread is always cut
} gpu_product;

typedef struct {
  gpu_variant variant;
  int64_t parts;
} gpu_tiling;

gpu_tiling gpu_choose_tiling(const gpu_product *product);
// If it `joins` the parts of a cut sum, `k` counts them.
gpu_variant gpu_sliced_variant(const gpu_product *product, bool joins);

static inline int64_t gpu_tile_count(const gpu_product *p, int64_t tile_m, int64_t tile_n) {
  return vg_ceil_div(p->m, tile_m) * vg_ceil_div(p->n, tile_n) * p->batch;
}

#endif
