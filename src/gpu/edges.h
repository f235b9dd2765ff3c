// Finds which launches of a recording must wait for which, so that the rest can overlap.
#ifndef VG_GPU_EDGES_H
#define VG_GPU_EDGES_H

#include "gpu/driver.h"
#include "gpu/hazards.h"

// Launches go in runs of so many, and each run waits for the one before. That keeps the time
// linear.
#define GPU_EDGE_RUN 128

// All that one node's launches read and write.
typedef struct {
  gpu_access *accesses;
  int count;
} gpu_footprint;

// Sets each launch's edges, which come from malloc(). None is implied by the others.
void gpu_find_edges(gpu_command *launches, int count, const gpu_footprint *footprints);

#endif
