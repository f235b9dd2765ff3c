// The Vulkan instance and the devices that it lists.
#ifndef VG_VULKAN_INSTANCE_H
#define VG_VULKAN_INSTANCE_H

#include "vulkan/api.h"

typedef struct {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties core;
  VkPhysicalDeviceVulkan11Properties v11;
  VkPhysicalDeviceVulkan12Properties v12;
  VkPhysicalDeviceMemoryProperties memory;
  uint32_t queue_family, timestamp_bits;
  uint32_t least_subgroup_size, most_subgroup_size; // 0 if the driver does not say
  bool is_minimal;               // treated as having no more than Vulkan 1.2 guarantees
  uint32_t heaps[2], heap_count; // those that hold tensors, the better first
  VkDeviceSize heap_bytes;
} vk_adapter;

const char *vk_list(gpu_listing *listings, int *count);
// `index` is a position in that list.
const vk_adapter *vk_adapter_at(int index);
bool vk_adapter_has_extension(const vk_adapter *adapter, const char *name);
// VULKGRAD_VALIDATE turns on the Khronos validation layer, with its synchronization checks.
bool vk_is_validating(void);
const char *vk_validation_messages(void);
void vk_instance_close(void);

#endif
