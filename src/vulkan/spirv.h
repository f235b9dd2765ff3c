// Two small edits of our own shaders' SPIR-V, made in place before a driver sees it.
#ifndef VG_VULKAN_SPIRV_H
#define VG_VULKAN_SPIRV_H

#include "core/program.h"

// Points the i-th call of any_op() in program.glsl at the function of step i's op. This changes
// no result, and compiles many times faster.
void vk_bind_steps(uint32_t *words, size_t count, const uint32_t *steps);
// Drops the request to preserve NaN and Inf, and returns the number of words left.
size_t vk_strip_nan_preservation(uint32_t *words, size_t count);

#endif
