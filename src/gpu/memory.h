// Device memory: a few large blocks, each one buffer, cut up first-fit.
#ifndef VG_GPU_MEMORY_H
#define VG_GPU_MEMORY_H

#include "gpu/device.h"

// So many bytes of a dense tensor, from an offset in bytes.
gpu_range gpu_range_of(const vg_tensor *x, size_t offset, size_t bytes);

bool gpu_allocate(vg_storage *storage);
void gpu_release(vg_storage *storage);
bool gpu_has_empty_blocks(void);
// No queued work may still use them.
void gpu_free_empty_blocks(void);
void gpu_capacity(double *total, double *available);
void gpu_memory_close(void);
uint64_t gpu_marks_of(const vg_tensor *tensors, int count);

#endif
