// How a product is shared among groups: the size of their tiles, and the parts of the sum.
#ifndef VG_GPU_TILING_H
#define VG_GPU_TILING_H

#include "gpu/product.h"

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
