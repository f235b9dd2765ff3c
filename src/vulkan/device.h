// The open device.
#ifndef VG_VULKAN_DEVICE_H
#define VG_VULKAN_DEVICE_H

#include "core/faults.h"
#include "vulkan/instance.h"

// For a call that creates something on the host's thread. Tests can make it fail.
#define VK_CREATING(call)                                                                          \
  (vg_fault_strikes(VG_AT_ALLOCATION) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : (call))

typedef struct {
  VkDevice handle;
  VkQueue queue;
  const vk_adapter *adapter;
  bool has_memory_budget;
} vk_open_device;

extern vk_open_device vk_device;

VkResult vk_device_open(const vk_adapter *adapter);
void vk_device_close(void);

#endif
