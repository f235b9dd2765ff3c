#include "vulkan/pipeline.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/thread.h"
#include "vulkan/cache_file.h"
#include "vulkan/spirv.h"

typedef struct {
  const uint32_t *words;
  size_t bytes;
} shader_code;

// Defines `shaders`, in the order of the names.
#include "vulkan/generated/code.h"

#define BUCKETS 1024
#define MAX_COMPILERS 8
#define COMPILER_STACK_BYTES ((size_t)16 << 20)

struct vk_pipeline {
  vk_variant variant;
  VkShaderModule module; // kept until it has been compiled
  VkPipeline handle;
  pthread_t compiler;
  bool has_compiler; // a thread that has not been joined
  vk_pipeline *next;
};

VkPipelineLayout vk_layout;
static vk_pipeline *buckets[BUCKETS];
static vk_pipeline *latest[MAX_COMPILERS]; // in a ring; no others have threads
static unsigned turn;
static atomic_int busy_compilers;
static VkPipelineCache cache;
static char cache_path[4096];
static uint64_t loaded_checksum;

bool vk_has_shader(uint32_t shader) { return shaders[shader].bytes > 0; }

bool vk_pipelines_are_saved(void) { return cache_path[0] != '\0'; }

VkResult vk_pipelines_open(const char *cache_folder) {
  VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   VG_ARGUMENT_WORDS * sizeof(uint32_t)};
  VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &arguments};
  VkResult result = VK_CREATING(vk.CreatePipelineLayout(gpu.handle, &layout, NULL, &vk_layout));
  if (result != VK_SUCCESS) return result;
  vk_cache_file_path(cache_path, sizeof cache_path, cache_folder, gpu.adapter->core.vendorID,
                     gpu.adapter->core.deviceID);
  VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  void *saved = vk_cache_file_read(cache_path, &info.initialDataSize);
  info.pInitialData = saved;
  loaded_checksum = vk_checksum(saved, info.initialDataSize);
  result = VK_CREATING(vk.CreatePipelineCache(gpu.handle, &info, NULL, &cache));
  free(saved);
  return result;
}

static void save_cache(void) {
  size_t bytes = 0;
  if (!cache || gpu.lost || !vk_pipelines_are_saved()) return;
  if (vk.GetPipelineCacheData(gpu.handle, cache, &bytes, NULL) != VK_SUCCESS || bytes == 0) return;
  void *data = malloc(bytes);
  if (data && vk.GetPipelineCacheData(gpu.handle, cache, &bytes, data) == VK_SUCCESS &&
      vk_checksum(data, bytes) != loaded_checksum) {
    vk_cache_file_write(cache_path, data, bytes);
  }
  free(data);
}

static void join_compiler(vk_pipeline *p) {
  if (!p || !p->has_compiler) return;
  pthread_join(p->compiler, NULL);
  p->has_compiler = false;
}

void vk_pipelines_close(void) {
  for (int i = 0; i < MAX_COMPILERS; i++) {
    join_compiler(latest[i]);
    latest[i] = NULL;
  }
  save_cache();
  for (int i = 0; i < BUCKETS; i++) {
    while (buckets[i]) {
      vk_pipeline *p = buckets[i];
      buckets[i] = p->next;
      vk.DestroyShaderModule(gpu.handle, p->module, NULL);
      vk.DestroyPipeline(gpu.handle, p->handle, NULL);
      free(p);
    }
  }
  vk.DestroyPipelineCache(gpu.handle, cache, NULL);
  vk.DestroyPipelineLayout(gpu.handle, vk_layout, NULL);
  cache = VK_NULL_HANDLE;
  vk_layout = VK_NULL_HANDLE;
}

static VkShaderModule create_module(const vk_variant *variant) {
  const shader_code *code = &shaders[variant->shader];
  uint32_t *words = vg_calloc(code->bytes, 1);
  size_t count = code->bytes / sizeof *words;
  memcpy(words, code->words, code->bytes);
  vk_bind_steps(words, count, variant->constant + VK_FIRST_STEP_CONSTANT);
  if (!gpu.adapter->v12.shaderSignedZeroInfNanPreserveFloat32)
    count = vk_strip_nan_preservation(words, count);
  VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = count * sizeof *words, .pCode = words};
  VkShaderModule module;
  VkResult result = VK_CREATING(vk.CreateShaderModule(gpu.handle, &info, NULL, &module));
  free(words);
  vk_check(result, "loading a shader");
  return module;
}

static VkResult compile(vk_pipeline *p) {
  VkSpecializationMapEntry places[VK_CONSTANT_COUNT];
  for (uint32_t i = 0; i < VK_CONSTANT_COUNT; i++)
    places[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
  VkSpecializationInfo constants = {VK_CONSTANT_COUNT, places, sizeof p->variant.constant,
                                    p->variant.constant};
  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                NULL, 0, VK_SHADER_STAGE_COMPUTE_BIT, p->module,
                                                "main", &constants},
                                      .layout = vk_layout};
  if (p->variant.full_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  VkPipeline handle;
  VkResult result = vk.CreateComputePipelines(gpu.handle, cache, 1, &info, NULL, &handle);
  if (result < VK_SUCCESS) return result;
  vk.DestroyShaderModule(gpu.handle, p->module, NULL);
  p->module = VK_NULL_HANDLE;
  p->handle = handle;
  return VK_SUCCESS;
}

static void *compile_in_thread(void *pipeline) {
  compile(pipeline);
  atomic_fetch_sub(&busy_compilers, 1);
  return NULL;
}

// If no thread starts, or its attempt fails, vk_await_pipeline() compiles.
static void start_compiler(vk_pipeline *p) {
  vk_pipeline **place = &latest[turn++ % MAX_COMPILERS];
  join_compiler(*place);
  *place = p;
  atomic_fetch_add(&busy_compilers, 1);
  p->has_compiler = vg_start_thread(&p->compiler, COMPILER_STACK_BYTES, compile_in_thread, p);
  if (!p->has_compiler) atomic_fetch_sub(&busy_compilers, 1);
}

vk_pipeline *vk_pipeline_for(const vk_variant *variant) {
  vk_pipeline **bucket = &buckets[vk_checksum(variant, sizeof *variant) % BUCKETS];
  for (vk_pipeline *p = *bucket; p; p = p->next) {
    if (memcmp(&p->variant, variant, sizeof *variant) == 0) return p;
  }
  if (variant->constant[0] > gpu.adapter->core.limits.maxComputeWorkGroupInvocations)
    vg_fail(VG_DEVICE_ERROR, "A kernel needs %u threads in a group, which this GPU lacks.",
            variant->constant[0]);
  VkShaderModule module = create_module(variant);
  vk_pipeline *p = malloc(sizeof *p);
  if (!p) {
    vk.DestroyShaderModule(gpu.handle, module, NULL);
    vk_fail(VK_ERROR_OUT_OF_HOST_MEMORY, "compiling a kernel");
  }
  *p = (vk_pipeline){*variant, module, .next = *bucket};
  *bucket = p;
  start_compiler(p);
  return p;
}

bool vk_is_compiling(void) { return atomic_load(&busy_compilers) > 0; }

VkResult vk_await_pipeline(vk_pipeline *pipeline) {
  join_compiler(pipeline);
  return pipeline->handle ? VK_SUCCESS : compile(pipeline);
}

VkPipeline vk_handle_of(vk_pipeline *pipeline) {
  vk_check(vk_await_pipeline(pipeline), "compiling a kernel");
  return pipeline->handle;
}

VkResult vk_compile_as_given(const uint32_t *code, size_t bytes, const char *entry_point,
                             VkPipelineLayout layout, VkPipeline *pipeline) {
  VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = bytes,
                                     .pCode = code};
  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .pName = entry_point},
                                      .layout = layout};
  VkResult result =
      VK_CREATING(vk.CreateShaderModule(gpu.handle, &module, NULL, &info.stage.module));
  if (result != VK_SUCCESS) return result;
  result = VK_CREATING(vk.CreateComputePipelines(gpu.handle, cache, 1, &info, NULL, pipeline));
  vk.DestroyShaderModule(gpu.handle, info.stage.module, NULL);
  return result;
}
