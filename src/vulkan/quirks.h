// What particular drivers get wrong, and do not report.
#ifndef VG_VULKAN_QUIRKS_H
#define VG_VULKAN_QUIRKS_H

#include "vulkan/instance.h"

// MoltenVK, which translates each shader for Metal.
bool vk_is_over_metal(const vk_adapter *adapter);
// These give a reason, or NULL.
const char *vk_why_driver_is_unfit(const vk_adapter *adapter);
const char *vk_why_tensor_cores_are_unsound(const vk_adapter *adapter);

#endif
