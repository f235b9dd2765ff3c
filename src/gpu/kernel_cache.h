// Compiled kernels, kept between processes in one file for each device and driver. Nothing here
// fails.
#ifndef VG_GPU_KERNEL_CACHE_H
#define VG_GPU_KERNEL_CACHE_H

#include "gpu/device.h"

// With an empty folder, nothing is saved.
void gpu_kernel_cache_open(const char *folder);
bool gpu_kernel_cache_is_saved(void);
// Saves what is new.
void gpu_kernel_cache_close(void);

// Any thread may call the rest. The key covers all that the compiled kernel depends on.
uint64_t gpu_kernel_key(const gpu_source *source);
// Empty if there is none. It lasts until the cache closes.
gpu_bytes gpu_cached_kernel(uint64_t key);
// Takes over the bytes.
void gpu_cache_kernel(uint64_t key, gpu_bytes binary);

#endif
