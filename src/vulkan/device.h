// The open device.
#ifndef VG_VULKAN_DEVICE_H
#define VG_VULKAN_DEVICE_H

#include "core/backend.h"
#include "core/faults.h"
#include "vulkan/instance.h"

#define VK_GUARD_BYTES 256
// For a call that creates something. Tests can make it fail.
#define VK_CREATING(call)                                                                          \
  (vg_fault_strikes(VG_AT_ALLOCATION) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : (call))

typedef struct {
  VkDevice handle;
  VkQueue queue;
  const vk_adapter *adapter;
  uint32_t group_size;   // threads in a workgroup: 256, or 128 where that is the limit
  uint32_t shared_bytes; // per workgroup
  size_t buffer_limit;
  size_t guard_bytes; // kept free on either side of each tensor
  bool has_memory_budget, lost;
} vk_device;

extern vk_device gpu;

// Fails unless this process may use the device now.
void vk_require_device(void);
void vk_describe_device(const vg_reporter *report);
// `doing` completes "The GPU failed while ...".
__attribute__((noreturn)) void vk_fail(VkResult result, const char *doing);

static inline bool vk_has_large_groups(void) {
  return gpu.group_size == 256 && gpu.shared_bytes >= 32768;
}

static inline void vk_check(VkResult result, const char *doing) {
  if (result < VK_SUCCESS) vk_fail(result, doing);
}

#endif
