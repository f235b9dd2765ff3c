// How halo.glsl runs a convolution: its geometry, and its tiles.
#ifndef VG_GPU_HALO_H
#define VG_GPU_HALO_H

#include "gpu/window.h"

typedef struct {
  bool of_weights, by_warpgroups;
  gpu_axis axis[2];
  int64_t channels, columns, groups, samples, result_count; // the columns count phases too
  // As tiled. Each tile's sum has so many chunks, and is cut into parts.
  int64_t tile_m, tile_n, tile_k, span, resident, tiles, chunks, parts;
} gpu_halo;

enum { HALO_GROUP_SIZE = 128, HALO_FRAGMENT = 16, HALO_BLOCK_ROWS = 64 };

// Fills in what is tiled. False if the convolution is too large for the shader's 32 bits.
bool gpu_tile_halo(gpu_halo *h);

// The octets of a staged line of the second factor.
static inline int64_t gpu_halo_pitch(const gpu_halo *h) {
  return h->tile_n / 8 | !h->by_warpgroups;
}

#endif
