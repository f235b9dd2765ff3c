// Tensor cores, through VK_KHR_cooperative_matrix and, for attention, VK_NV_cooperative_matrix2.
#ifndef VG_VULKAN_MATRIX_UNITS_H
#define VG_VULKAN_MATRIX_UNITS_H

#include "vulkan/instance.h"

typedef struct {
  const char *why_not; // NULL if they can be used
  uint32_t m, n, k;    // a fragment's extents
  // Attention also needs matrices with any multiple of m rows and columns.
  const char *why_no_attention;
} vk_matrix_units;

// Finds what the device has for each half dtype, and adds what that needs to the device's request.
// `extensions` has room for four more.
void vk_request_matrix_units(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                             VkPhysicalDeviceVulkan12Features *features, const char **extensions);
// For a half dtype.
const vk_matrix_units *vk_matrix_units_for(vg_dtype dtype);
// NULL if attention can use them.
const char *vk_why_no_matrix_attention(vg_dtype dtype);

#endif
