// Edits of our own shaders' SPIR-V for particular devices, made in place.
#ifndef VG_VULKAN_SPIRV_H
#define VG_VULKAN_SPIRV_H

#include "vulkan/instance.h"

// Drops the requests that the device cannot meet, and returns the number of words left.
size_t vk_adapt_shader(const vk_adapter *adapter, uint32_t *words, size_t count);

#endif
