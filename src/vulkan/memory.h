// Buffers, each with an allocation of its own.
#ifndef VG_VULKAN_MEMORY_H
#define VG_VULKAN_MEMORY_H

#include "vulkan/device.h"

typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
  uint64_t address;
  char *mapped; // of the staging buffer
} vk_buffer;

extern vk_buffer vk_staging;

VkResult vk_memory_open(void);
void vk_memory_close(void);

gpu_status vk_allocate(size_t bytes, gpu_buffer *buffer);
void vk_release(gpu_buffer *buffer);
double vk_free_memory(void);

#endif
