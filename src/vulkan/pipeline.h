// Compute pipelines. All take the same push constants, and a user's also takes storage buffers.
#ifndef VG_VULKAN_PIPELINE_H
#define VG_VULKAN_PIPELINE_H

#include "vulkan/device.h"

// A kernel's handle.
typedef struct {
  VkPipeline handle;
  VkPipelineLayout layout;
  VkDescriptorSetLayout set_layout; // null without bindings
} vk_pipeline;

gpu_status vk_compile(const gpu_source *source, gpu_compilation *compilation, gpu_kernel *kernel);
void vk_unload(gpu_kernel *kernel);

#endif
