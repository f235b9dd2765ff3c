#include "vulkan/user_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vulkan/capabilities.h"
#include "vulkan/work.h"

typedef struct loaded_kernel {
  vg_kernel kernel;
  VkPipeline pipeline;
  struct loaded_kernel *next;
  size_t code_bytes;
  uint32_t code[];
} loaded_kernel;

static loaded_kernel *loaded;

static void require_within(double wanted, uint32_t limit, const char *what) {
  if (wanted <= limit) return;
  vg_fail(VG_VALUE_ERROR, "The kernel asks for %.0f %s, but this GPU's limit is %u.", wanted, what,
          limit);
}

static void check_needs(const vg_kernel_source *source) {
  static const char *const sides[] = {"threads along x", "threads along y", "threads along z"};
  const VkPhysicalDeviceLimits *limits = &gpu.adapter->core.limits;
  const double *size = source->group_size;
  for (int i = 0; i < 3; i++) require_within(size[i], limits->maxComputeWorkGroupSize[i], sides[i]);
  require_within(size[0] * size[1] * size[2], limits->maxComputeWorkGroupInvocations,
                 "threads in a group");
  require_within(source->shared_bytes, gpu.shared_bytes, "bytes of shared memory");
  require_within(source->binding_count, limits->maxPerStageDescriptorStorageBuffers, "buffers");
  for (int i = 0; i < source->capability_count; i++) vk_require_capability(source->capabilities[i]);
}

static loaded_kernel *compile(const vg_kernel_source *source, const vg_kernel *kernel) {
  check_needs(source);
  VkPipelineLayout layout = vk_layout_for_buffers(source->binding_count);
  loaded_kernel *k = vg_calloc(1, sizeof *k + source->code_bytes);
  k->kernel = *kernel;
  k->next = loaded;
  k->code_bytes = source->code_bytes;
  memcpy(k->code, source->code, source->code_bytes);
  VkResult result =
      vk_compile_as_given(k->code, k->code_bytes, source->entry_point, layout, &k->pipeline);
  if (result < VK_SUCCESS) {
    free(k);
    vk_fail(result, "compiling this kernel");
  }
  return loaded = k;
}

const vg_kernel *vk_load_kernel(const vg_kernel_source *source, const uint32_t *groups) {
  vk_require_device();
  const uint32_t *most = gpu.adapter->core.limits.maxComputeWorkGroupCount;
  for (int i = 0; i < 3; i++) {
    if (groups[i] <= most[i]) continue;
    vg_fail(VG_VALUE_ERROR, "`groups` has %u along %c, but this GPU's limit is %u.", groups[i],
            "xyz"[i], most[i]);
  }
  vg_kernel kernel;
  snprintf(kernel.name, sizeof kernel.name, "%s", source->name);
  for (const loaded_kernel *k = loaded; k; k = k->next) {
    if (k->code_bytes == source->code_bytes && strcmp(k->kernel.name, kernel.name) == 0 &&
        memcmp(k->code, source->code, k->code_bytes) == 0)
      return &k->kernel;
  }
  return &compile(source, &kernel)->kernel;
}

void vk_lower_launch(vk_work *work, const vg_node *node) {
  const vg_launch *wished = &node->launch;
  vk_launch *launch = &work->launch[work->launch_count++];
  *launch = (vk_launch){NULL, ((const loaded_kernel *)wished->kernel)->pipeline,
                        vk_bind_buffers(vg_inputs(node), vg_input_count(node)), .pieces = 1};
  memcpy(launch->groups, wished->groups, sizeof launch->groups);
  memcpy(launch->words, wished->arguments, sizeof launch->words);
}

void vk_user_kernels_close(void) {
  while (loaded) {
    loaded_kernel *k = loaded;
    loaded = k->next;
    vk.DestroyPipeline(gpu.handle, k->pipeline, NULL);
    free(k);
  }
}
