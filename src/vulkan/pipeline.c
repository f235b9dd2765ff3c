#include "vulkan/pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "vulkan/quirks.h"
#include "vulkan/spirv.h"

#define MAX_CONSTANTS 64

static VkResult create_set_layout(vk_pipeline *p, uint32_t count) {
  VkDescriptorSetLayoutBinding bindings[VG_MAX_BINDINGS];
  for (uint32_t i = 0; i < count; i++) {
    bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  }
  VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                          .bindingCount = count, .pBindings = bindings};
  return vk.CreateDescriptorSetLayout(vk_device.handle, &info, NULL, &p->set_layout);
}

static VkResult create_layout(vk_pipeline *p, int binding_count) {
  const VkResult result = binding_count > 0 ? create_set_layout(p, binding_count) : VK_SUCCESS;
  if (result != VK_SUCCESS) return result;
  VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   VG_ARGUMENT_WORDS * sizeof(uint32_t)};
  VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                     NULL,
                                     0,
                                     binding_count > 0,
                                     &p->set_layout,
                                     1,
                                     &arguments};
  return vk.CreatePipelineLayout(vk_device.handle, &info, NULL, &p->layout);
}

static VkResult create_module(const gpu_source *source, VkShaderModule *module) {
  size_t count = source->word_count;
  uint32_t *words = malloc(count * sizeof *words);
  if (!words) return VK_ERROR_OUT_OF_HOST_MEMORY;
  memcpy(words, source->words, count * sizeof *words);
  if (!source->is_users) count = vk_adapt_shader(vk_device.adapter, words, count);
  VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = count * sizeof *words, .pCode = words};
  const VkResult result = vk.CreateShaderModule(vk_device.handle, &info, NULL, module);
  free(words);
  return result;
}

static VkResult create_pipeline(vk_pipeline *p, const gpu_source *source, VkPipelineCache cache) {
  VkSpecializationMapEntry places[MAX_CONSTANTS];
  const uint32_t count = (uint32_t)vg_min(source->constant_count, MAX_CONSTANTS);
  for (uint32_t i = 0; i < count; i++) places[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
  VkSpecializationInfo constants = {count, places, count * sizeof(uint32_t), source->constants};
  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .pName = source->entry_point,
                                                .pSpecializationInfo = &constants},
                                      .layout = p->layout};
  if (source->needs_full_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  VkResult result = create_module(source, &info.stage.module);
  if (result != VK_SUCCESS) return result;
  result = vk.CreateComputePipelines(vk_device.handle, cache, 1, &info, NULL, &p->handle);
  vk.DestroyShaderModule(vk_device.handle, info.stage.module, NULL);
  return result;
}

static gpu_bytes contents_of(VkPipelineCache cache) {
  gpu_bytes bytes = {0};
  if (vk.GetPipelineCacheData(vk_device.handle, cache, &bytes.size, NULL) == VK_SUCCESS)
    bytes.data = malloc(bytes.size);
  if (bytes.data &&
      vk.GetPipelineCacheData(vk_device.handle, cache, &bytes.size, bytes.data) == VK_SUCCESS)
    return bytes;
  free(bytes.data);
  return (gpu_bytes){0};
}

// Each pipeline has a cache of its own, whose contents are its binary.
static VkResult create_cached(vk_pipeline *p, const gpu_source *source, gpu_compilation *c) {
  // MoltenVK compiles a cache's contents all over again, and Metal has a cache of its own.
  if (vk_is_over_metal(vk_device.adapter)) return create_pipeline(p, source, VK_NULL_HANDLE);
  VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                    .initialDataSize = c->cached.size,
                                    .pInitialData = c->cached.data};
  VkPipelineCache cache;
  VkResult result = vk.CreatePipelineCache(vk_device.handle, &info, NULL, &cache);
  if (result != VK_SUCCESS) return result;
  result = create_pipeline(p, source, cache);
  if (result == VK_SUCCESS && c->cached.size == 0) c->binary = contents_of(cache);
  vk.DestroyPipelineCache(vk_device.handle, cache, NULL);
  return result;
}

gpu_status vk_compile(const gpu_source *source, gpu_compilation *compilation, gpu_kernel *kernel) {
  vk_pipeline *p = kernel->handle = calloc(1, sizeof *p);
  if (!p) return vk_status(VK_ERROR_OUT_OF_HOST_MEMORY);
  VkResult result = create_layout(p, kernel->binding_count);
  if (result == VK_SUCCESS) result = create_cached(p, source, compilation);
  if (result < VK_SUCCESS) vk_unload(kernel);
  return vk_status(result);
}

void vk_unload(gpu_kernel *kernel) {
  vk_pipeline *p = kernel->handle;
  vk.DestroyPipeline(vk_device.handle, p->handle, NULL);
  vk.DestroyPipelineLayout(vk_device.handle, p->layout, NULL);
  vk.DestroyDescriptorSetLayout(vk_device.handle, p->set_layout, NULL);
  free(p);
}
