// A file of a tag, a length and a checksum, then bytes for a driver. Drivers trust those bytes, so
// a file that fails the check is ignored. Nothing here fails.
#ifndef VG_GPU_CACHE_FILE_H
#define VG_GPU_CACHE_FILE_H

#include "core/base.h"

#define GPU_MAX_CACHE_BYTES ((size_t)32 << 20)

// `seed` may be the checksum of what came before.
uint64_t gpu_checksum(uint64_t seed, const void *data, size_t bytes);
// The caller frees the result, which is NULL if there is no sound file.
void *gpu_cache_file_read(const char *path, size_t *bytes);
void gpu_cache_file_write(const char *path, const void *data, size_t bytes);

#endif
