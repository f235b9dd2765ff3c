// Device memory: a few large blocks, each one buffer, cut up first-fit.
#ifndef VG_VULKAN_MEMORY_H
#define VG_VULKAN_MEMORY_H

#include "vulkan/device.h"

typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
  uint64_t address; // of a device buffer
  char *mapped;     // of a staging buffer
} vk_buffer;

VkResult vk_buffer_create(vk_buffer *buffer, size_t bytes, bool staging);
void vk_buffer_destroy(vk_buffer *buffer);
const vk_buffer *vk_buffer_of(const vg_storage *storage);

bool vk_allocate(vg_storage *storage);
void vk_release(vg_storage *storage);
bool vk_has_empty_blocks(void);
// No queued work may still use them.
void vk_free_empty_blocks(void);
void vk_capacity(double *total, double *available);
void vk_memory_close(void);

#endif
