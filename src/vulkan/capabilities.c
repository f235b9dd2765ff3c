#include "vulkan/capabilities.h"

static VkPhysicalDeviceFeatures core;
static VkPhysicalDeviceVulkan11Features v11_features;
static VkPhysicalDeviceVulkan12Features v12_features;
static VkSubgroupFeatureFlags subgroups;
static bool keeps_nan;

void vk_request_kernel_features(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                                VkPhysicalDeviceVulkan12Features *v12) {
  VkPhysicalDeviceVulkan12Features has12 = {.sType = v12->sType};
  VkPhysicalDeviceVulkan11Features has11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                            .pNext = &has12};
  VkPhysicalDeviceFeatures2 has = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &has11};
  if (!adapter->is_minimal) vk.GetPhysicalDeviceFeatures2(adapter->handle, &has);
  // Our own shaders reach memory by address, so they do not pay for the bounds checks.
  core = (VkPhysicalDeviceFeatures){.robustBufferAccess = has.features.robustBufferAccess,
                                    .shaderFloat64 = has.features.shaderFloat64,
                                    .shaderInt64 = has.features.shaderInt64,
                                    .shaderInt16 = has.features.shaderInt16};
  v11_features = (VkPhysicalDeviceVulkan11Features){
      has11.sType, (void *)info->pNext, .storageBuffer16BitAccess = has11.storageBuffer16BitAccess};
  v12->shaderFloat16 = has12.shaderFloat16;
  v12->shaderInt8 = has12.shaderInt8;
  v12->storageBuffer8BitAccess = has12.storageBuffer8BitAccess;
  v12->scalarBlockLayout = has12.scalarBlockLayout;
  v12->shaderSubgroupExtendedTypes = has12.shaderSubgroupExtendedTypes;
  v12_features = *v12;
  subgroups = adapter->v11.subgroupSupportedOperations;
  keeps_nan = adapter->v12.shaderSignedZeroInfNanPreserveFloat32;
  info->pNext = &v11_features;
  info->pEnabledFeatures = &core;
}

bool vk_checks_bounds(void) { return core.robustBufferAccess; }

bool vk_has_capability(int number) {
  // The kinds of subgroup operation have their bits in the order of their capabilities.
  if (number >= 61 && number <= 68) return subgroups >> (number - 61) & 1;
  switch (number) {
  case 0:
  case 1: return true;
  case 9: return v12_features.shaderFloat16;
  case 10: return core.shaderFloat64;
  case 11: return core.shaderInt64;
  case 22: return core.shaderInt16;
  case 39: return v12_features.shaderInt8;
  case 4433: return v11_features.storageBuffer16BitAccess;
  case 4448: return v12_features.storageBuffer8BitAccess;
  case 4466: return keeps_nan;
  default: return false;
  }
}
