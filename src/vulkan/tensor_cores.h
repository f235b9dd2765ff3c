// Tensor cores, through VK_KHR_cooperative_matrix and, for attention, VK_NV_cooperative_matrix2.
#ifndef VG_VULKAN_TENSOR_CORES_H
#define VG_VULKAN_TENSOR_CORES_H

#include "vulkan/instance.h"

// Finds what the device has for each half dtype, and adds what that needs to the device's request.
// `extensions` has room for four more.
void vk_request_tensor_cores(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                             VkPhysicalDeviceVulkan12Features *features, const char **extensions);
void vk_find_tensor_cores(gpu_traits *traits);

#endif
