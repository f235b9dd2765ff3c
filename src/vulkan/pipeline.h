// Pipelines: a shader and its specialization constants, compiled on first use by a thread.
#ifndef VG_VULKAN_PIPELINE_H
#define VG_VULKAN_PIPELINE_H

#include "vulkan/device.h"

// configure writes this list of VK_SHADER_ names from the files in inst/shaders.
#include "vulkan/generated/names.h"

// program.glsl's constants: three counts, then the steps.
#define VK_FIRST_PROGRAM_CONSTANT 16
#define VK_FIRST_STEP_CONSTANT (VK_FIRST_PROGRAM_CONSTANT + 3)
#define VK_FIRST_LATE_CONSTANT (VK_FIRST_STEP_CONSTANT + VG_MAX_STEPS)
#define VK_CONSTANT_COUNT (VK_FIRST_LATE_CONSTANT + 5)

typedef struct {
  uint32_t shader;
  uint32_t constant[VK_CONSTANT_COUNT]; // by constant_id; 0 is the workgroup's size
  uint32_t full_subgroups;
} vk_variant;

typedef struct vk_pipeline vk_pipeline;

extern VkPipelineLayout vk_layout;

VkResult vk_pipelines_open(const char *cache_folder);
void vk_pipelines_close(void);
// False for one that the SDK could not compile.
bool vk_has_shader(uint32_t shader);
// Starts to compile a new one, and does not wait.
vk_pipeline *vk_pipeline_for(const vk_variant *variant);
bool vk_is_compiling(void);
// After a failure, the next call tries again.
VkResult vk_await_pipeline(vk_pipeline *pipeline);
// Waits for it, and fails if it cannot be compiled.
VkPipeline vk_handle_of(vk_pipeline *pipeline);
// For a user's module. The caller owns the pipeline.
VkResult vk_compile_as_given(const uint32_t *code, size_t bytes, const char *entry_point,
                             VkPipelineLayout layout, VkPipeline *pipeline);
bool vk_pipelines_are_saved(void);

#endif
