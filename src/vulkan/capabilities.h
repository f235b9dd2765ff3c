// The optional features that only users' kernels need.
#ifndef VG_VULKAN_CAPABILITIES_H
#define VG_VULKAN_CAPABILITIES_H

#include "vulkan/instance.h"

// Adds those that the device has to the request. `v12` is already in its chain.
void vk_request_kernel_features(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                                VkPhysicalDeviceVulkan12Features *v12);
// Whether a kernel may declare this SPIR-V capability.
bool vk_has_capability(int number);
// Whether an index past the end of a kernel's buffer is harmless.
bool vk_checks_bounds(void);

#endif
