#include "vulkan/quirks.h"

// MoltenVK's driverVersion is decimal.
enum { MOLTENVK_1_3_0 = 10300, VENDOR_INTEL = 0x8086 };

_Static_assert(GPU_MAX_STAMPS <= 4096 / GPU_BATCHES, "Metal has 4,096 timestamps");

bool vk_is_over_metal(const vk_adapter *adapter) {
  return adapter->v12.driverID == VK_DRIVER_ID_MOLTENVK;
}

// An older MoltenVK does not size arrays by specialization constants.
const char *vk_why_driver_is_unfit(const vk_adapter *adapter) {
  if (!vk_is_over_metal(adapter) || adapter->core.driverVersion >= MOLTENVK_1_3_0) return NULL;
  return "its MoltenVK is older than 1.3.0. Run `brew upgrade molten-vk`, or install a current "
         "Vulkan SDK";
}

// No property names the generation. RDNA brought subgroups of 32, and RDNA 3 a dot product of
// signed with unsigned bytes.
static bool is_rdna_3_or_later(const vk_adapter *adapter) {
#ifdef VK_KHR_shader_integer_dot_product
  VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dot = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
  VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &dot};
  if (vk_adapter_has_extension(adapter, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
    vk.GetPhysicalDeviceProperties2(adapter->handle, &properties);
  if (dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated)
    return adapter->least_subgroup_size == 32;
#endif
  (void)adapter;
  return false;
}

const char *vk_why_tensor_cores_are_unsound(const vk_adapter *adapter) {
  const VkDriverId driver = adapter->v12.driverID;
  if ((driver == VK_DRIVER_ID_AMD_PROPRIETARY || driver == VK_DRIVER_ID_AMD_OPEN_SOURCE) &&
      !is_rdna_3_or_later(adapter)) {
    return "AMD's driver reports them on GPUs that lack them, so they need RDNA 3 or later";
  }
  // Xe2 is the first to have no subgroups of 8.
  if (adapter->core.vendorID == VENDOR_INTEL && adapter->least_subgroup_size < 16)
    return "they can make an Intel GPU from before Xe2 fail";
  return NULL;
}
