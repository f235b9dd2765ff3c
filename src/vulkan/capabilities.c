#include "vulkan/capabilities.h"

static VkPhysicalDeviceFeatures core;
static VkPhysicalDeviceVulkan11Features v11_features;
static VkPhysicalDeviceVulkan12Features v12_features;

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
  info->pNext = &v11_features;
  info->pEnabledFeatures = &core;
}

bool vk_checks_bounds(void) { return core.robustBufferAccess; }

void vk_require_capability(int number) {
  const VkSubgroupFeatureFlags subgroups = gpu.adapter->v11.subgroupSupportedOperations;
  const struct {
    const char *name;
    int number;
    bool offered;
  } capabilities[] = {
      {"matrices", 0, true},
      {"shaders", 1, true},
      {"16-bit float arithmetic", 9, v12_features.shaderFloat16},
      {"64-bit floats", 10, core.shaderFloat64},
      {"64-bit integers", 11, core.shaderInt64},
      {"16-bit integer arithmetic", 22, core.shaderInt16},
      {"8-bit integer arithmetic", 39, v12_features.shaderInt8},
      {"subgroups", 61, subgroups & VK_SUBGROUP_FEATURE_BASIC_BIT},
      {"subgroup votes", 62, subgroups & VK_SUBGROUP_FEATURE_VOTE_BIT},
      {"subgroup arithmetic", 63, subgroups & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT},
      {"subgroup ballots", 64, subgroups & VK_SUBGROUP_FEATURE_BALLOT_BIT},
      {"subgroup shuffles", 65, subgroups & VK_SUBGROUP_FEATURE_SHUFFLE_BIT},
      {"relative subgroup shuffles", 66, subgroups & VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT},
      {"clustered subgroup operations", 67, subgroups & VK_SUBGROUP_FEATURE_CLUSTERED_BIT},
      {"subgroup quads", 68, subgroups & VK_SUBGROUP_FEATURE_QUAD_BIT},
      {"buffers of 16-bit numbers", 4433, v11_features.storageBuffer16BitAccess},
      {"buffers of 8-bit numbers", 4448, v12_features.storageBuffer8BitAccess},
      {"strict NaN and Inf", 4466, gpu.adapter->v12.shaderSignedZeroInfNanPreserveFloat32},
  };
  for (size_t i = 0; i < sizeof capabilities / sizeof *capabilities; i++) {
    if (capabilities[i].number != number) continue;
    if (capabilities[i].offered) return;
    vg_fail(VG_DEVICE_ERROR, "The kernel needs %s, which this GPU lacks.", capabilities[i].name);
  }
  vg_fail(VG_DEVICE_ERROR,
          "The kernel needs the SPIR-V capability %d, which vulkgrad does not turn on. "
          "?ag_kernel lists what a kernel may use.",
          number);
}
