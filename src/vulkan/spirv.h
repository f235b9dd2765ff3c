// Edits of our own shaders' SPIR-V for particular devices, made in place.
#ifndef VG_VULKAN_SPIRV_H
#define VG_VULKAN_SPIRV_H

#include "core/base.h"

// Drops the request to preserve NaN and Inf, and returns the number of words left.
size_t vk_strip_nan_preservation(uint32_t *words, size_t count);

#endif
