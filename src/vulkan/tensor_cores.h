// Tensor cores, through VK_KHR_cooperative_matrix and, for attention, VK_NV_cooperative_matrix2.
#ifndef VG_VULKAN_TENSOR_CORES_H
#define VG_VULKAN_TENSOR_CORES_H

#include "vulkan/instance.h"

// Adds the features that they need to the device's request, if it has them.
// `extensions` has room for four more.
void vk_request_tensor_cores(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                             VkPhysicalDeviceVulkan12Features *features, const char **extensions);
// Asks the open device for the sizes of its matrices.
void vk_find_tensor_cores(const vk_adapter *adapter, gpu_traits *traits);

#endif
