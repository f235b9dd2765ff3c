#include "vulkan/device.h"

#include <stdio.h>

#include "vulkan/bindings.h"
#include "vulkan/capabilities.h"
#include "vulkan/gpu.h"
#include "vulkan/matrix_units.h"
#include "vulkan/memory.h"
#include "vulkan/pipeline.h"
#include "vulkan/stream.h"
#include "vulkan/timer.h"
#include "vulkan/user_kernel.h"

vk_device gpu;
static int open_index = -1;

int vg_gpu_index(void) { return open_index; }
bool vg_gpu_is_lost(void) { return gpu.lost; }

static VkResult create_device(const vk_adapter *adapter) {
  const char *extensions[6];
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = adapter->queue_family, .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkPhysicalDeviceVulkan12Features features = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .bufferDeviceAddress = VK_TRUE};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                             .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                             .ppEnabledExtensionNames = extensions};
  if (vk_adapter_has_extension(adapter, "VK_KHR_portability_subset")) {
    extensions[info.enabledExtensionCount++] = "VK_KHR_portability_subset";
  }
  gpu.has_memory_budget = vk_adapter_has_extension(adapter, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (gpu.has_memory_budget)
    extensions[info.enabledExtensionCount++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
  vk_request_kernel_features(adapter, &info, &features);
  vk_request_matrix_units(adapter, &info, &features, extensions);
  VkDevice created;
  VkResult result = vk.CreateDevice(adapter->handle, &info, NULL, &created);
  if (result != VK_SUCCESS) return result;
  gpu.handle = created;
  vk_load_device_functions(gpu.handle);
  vk.GetDeviceQueue(gpu.handle, adapter->queue_family, 0, &gpu.queue);
  return VK_SUCCESS;
}

static void read_limits(const vk_adapter *adapter) {
  const VkPhysicalDeviceLimits *limits = &adapter->core.limits;
  bool wide =
      limits->maxComputeWorkGroupInvocations >= 256 && limits->maxComputeWorkGroupSize[0] >= 256;
  gpu.adapter = adapter;
  gpu.group_size = wide ? 256 : 128;
  gpu.shared_bytes = limits->maxComputeSharedMemorySize;
  gpu.guard_bytes = vg_is_switched_on("VULKGRAD_GUARD") ? VK_GUARD_BYTES : 0;
  // A shader's byte offsets may be computed in 32 bits.
  VkDeviceSize reach = SIZE_MAX > UINT32_MAX ? (VkDeviceSize)1 << 32 : (VkDeviceSize)1 << 30;
  VkDeviceSize largest = adapter->v11.maxMemoryAllocationSize;
  // A multiple of 256, as every size class is, so that what follows in a block stays aligned.
  gpu.buffer_limit = (size_t)(largest < reach ? largest : reach) / 256 * 256 - 2 * gpu.guard_bytes;
}

static void destroy_device(void) {
  if (gpu.handle) {
    vk.DeviceWaitIdle(gpu.handle);
    vk_user_kernels_close();
    vk_bindings_close();
    vk_timer_close();
    vk_pipelines_close();
    vk_stream_close();
    vk_memory_close();
    vk.DestroyDevice(gpu.handle, NULL);
  }
  gpu = (vk_device){0};
  open_index = -1;
}

const char *vg_gpu_open(int index, const char *cache_folder) {
  static char problem[256];
  read_limits(vk_adapter_at(index));
  VkResult result = create_device(gpu.adapter);
  if (result == VK_SUCCESS) result = vk_stream_open();
  if (result == VK_SUCCESS) result = vk_pipelines_open(cache_folder);
  if (result == VK_SUCCESS) {
    open_index = index;
    return NULL;
  }
  destroy_device();
  snprintf(problem, sizeof problem,
           "the driver could not open the device (%s). Close other programs that use it, or update "
           "the driver",
           vk_result_name(result));
  return problem;
}

void vg_gpu_close(void) {
  if (vg_in_forked_child()) return;
  destroy_device();
  vk_instance_close();
}

void vk_require_device(void) {
  if (vg_in_forked_child()) {
    vg_fail(VG_DEVICE_ERROR, "A forked process cannot use the GPU. Move tensors to the CPU before "
                             "the fork, or use separate R processes.");
  }
  if (!gpu.handle) vg_fail(VG_DEVICE_ERROR, "The GPU is not open. Call ag_device(\"gpu\") first.");
  if (gpu.lost) {
    vg_fail(VG_DEVICE_ERROR, "The GPU was lost, and its tensors with it. The CPU still works; "
                             "restart R to use the GPU again.");
  }
}

void vk_fail(VkResult result, const char *doing) {
  if (result == VK_ERROR_DEVICE_LOST) gpu.lost = true;
  bool memory = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  vg_fail(memory ? VG_MEMORY_ERROR : VG_DEVICE_ERROR,
          "The GPU failed while %s: %s (VkResult %d).%s", doing, vk_result_name(result),
          (int)result, gpu.lost ? " The CPU still works; restart R to use the GPU again." : "");
}

void vk_describe_device(const vg_reporter *report) {
  vk_require_device();
  const vk_adapter *adapter = gpu.adapter;
  report->text("name", adapter->core.deviceName);
  report->text("backend", "vulkan");
  report->limit("max_tensor_bytes", (double)gpu.buffer_limit);
  report->limit("max_group_size", adapter->core.limits.maxComputeWorkGroupInvocations);
  report->limit("max_group_count", adapter->core.limits.maxComputeWorkGroupCount[0]);
  report->limit(
      "max_kernel_buffers",
      (double)vg_min(VG_MAX_BINDINGS, adapter->core.limits.maxPerStageDescriptorStorageBuffers));
  report->limit("max_kernel_buffer_bytes", adapter->core.limits.maxStorageBufferRange);
  report->limit("shared_memory_bytes", gpu.shared_bytes);
  report->limit("subgroup_size", adapter->v11.subgroupSize);
  report->fast_path("large_tiles", vk_has_large_groups(),
                    "the device's workgroups hold under 256 threads or 32 KiB");
  const char *no_f16 = vk_matrix_units_for(VG_F16)->why_not,
             *no_bf16 = vk_matrix_units_for(VG_BF16)->why_not;
  report->fast_path("tensor_cores_f16", !no_f16, no_f16);
  report->fast_path("tensor_cores_bf16", !no_bf16, no_bf16);
  no_f16 = vk_why_no_matrix_attention(VG_F16);
  no_bf16 = vk_why_no_matrix_attention(VG_BF16);
  report->fast_path("tensor_core_attention_f16", !no_f16, no_f16);
  report->fast_path("tensor_core_attention_bf16", !no_bf16, no_bf16);
  report->fast_path("pipeline_cache", vk_pipelines_are_saved(), "the cache folder is not writable");
  report->fast_path("strict_nan", adapter->v12.shaderSignedZeroInfNanPreserveFloat32,
                    "the driver does not promise to keep NaN and Inf");
  report->fast_path("kernel_bounds_checks", vk_checks_bounds(),
                    "the driver lacks robustBufferAccess");
  report->fast_path("timestamps", adapter->timestamp_bits > 0, "the queue has no timer");
  report->fast_path("guard_bytes", gpu.guard_bytes > 0, "VULKGRAD_GUARD is not set");
  report->fast_path("validation", vk_is_validating(), "VULKGRAD_VALIDATE is not set");
}
