// The pipeline cache on disk: a tag, a length and a checksum, then the driver's bytes. Drivers
// trust those bytes, so a file that fails the check is ignored. Nothing here fails.
#ifndef VG_VULKAN_CACHE_FILE_H
#define VG_VULKAN_CACHE_FILE_H

#include "core/base.h"

uint64_t vk_checksum(const void *data, size_t bytes);
// Empty if the folder is.
void vk_cache_file_path(char *path, size_t room, const char *folder, uint32_t vendor,
                        uint32_t device);
// The caller frees the result, which is NULL if there is no sound file.
void *vk_cache_file_read(const char *path, size_t *bytes);
void vk_cache_file_write(const char *path, const void *data, size_t bytes);

#endif
