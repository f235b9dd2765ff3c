// The table of the Vulkan driver. A batch is a command buffer, and a recording a secondary one.
#include <stdio.h>
#include <stdlib.h>

#include "vulkan/capabilities.h"
#include "vulkan/commands.h"
#include "vulkan/memory.h"
#include "vulkan/pipeline.h"
#include "vulkan/quirks.h"
#include "vulkan/tensor_cores.h"

static VkCommandPool pool;
static vk_commands batches[GPU_BATCHES];
static VkFence fences[GPU_BATCHES];

static VkResult create_buffer(vk_commands *commands) {
  VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool,
                                      commands->is_recording ? VK_COMMAND_BUFFER_LEVEL_SECONDARY
                                                             : VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                      1};
  return VK_CREATING(vk.AllocateCommandBuffers(vk_device.handle, &info, &commands->buffer));
}

static VkResult open_batches(void) {
  VkCommandPoolCreateInfo info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                  VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  vk_device.adapter->queue_family};
  VkResult result = VK_CREATING(vk.CreateCommandPool(vk_device.handle, &info, NULL, &pool));
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkQueryPoolCreateInfo timer = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                 .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                 .queryCount = GPU_MAX_STAMPS};
  for (int i = 0; i < GPU_BATCHES && result == VK_SUCCESS; i++) {
    result = create_buffer(&batches[i]);
    if (result == VK_SUCCESS)
      result = VK_CREATING(vk.CreateFence(vk_device.handle, &fence, NULL, &fences[i]));
    if (result == VK_SUCCESS && vk_device.adapter->timestamp_bits > 0)
      result = VK_CREATING(vk.CreateQueryPool(vk_device.handle, &timer, NULL, &batches[i].timer));
  }
  return result;
}

static void describe(const vk_adapter *adapter, gpu_traits *has) {
  const VkPhysicalDeviceLimits *limits = &adapter->core.limits;
  *has = (gpu_traits){.most_threads = limits->maxComputeWorkGroupInvocations,
                      .shared_bytes = limits->maxComputeSharedMemorySize,
                      .most_bindings = limits->maxPerStageDescriptorStorageBuffers,
                      .subgroup_size = adapter->v11.subgroupSize,
                      .least_subgroup_size = adapter->least_subgroup_size,
                      .largest_buffer = adapter->v11.maxMemoryAllocationSize,
                      .largest_binding = limits->maxStorageBufferRange,
                      .has_timer = adapter->timestamp_bits > 0,
                      .keeps_nan = adapter->v12.shaderSignedZeroInfNanPreserveFloat32,
                      .checks_bounds = vk_checks_bounds(),
                      .is_validating = vk_is_validating(),
                      .lacks_fences = vk_is_over_metal(adapter) || adapter->is_minimal,
                      .staging = vk_staging.mapped,
                      .staging_address = vk_staging.address};
  for (int axis = 0; axis < 3; axis++) {
    has->largest_group[axis] = limits->maxComputeWorkGroupSize[axis];
    has->most_groups[axis] = limits->maxComputeWorkGroupCount[axis];
  }
  if (vk_is_over_metal(adapter)) has->why_no_binaries = "Metal has a cache of its own";
  for (size_t i = 0; i < VK_UUID_SIZE; i++)
    snprintf(has->compiler + 2 * i, 3, "%02x", adapter->core.pipelineCacheUUID[i]);
}

static gpu_status open_device(int index, gpu_traits *traits) {
  VkResult result = vk_device_open(vk_adapter_at(index));
  if (result == VK_SUCCESS) result = vk_memory_open();
  if (result == VK_SUCCESS) result = open_batches();
  if (result == VK_SUCCESS) describe(vk_device.adapter, traits);
  return vk_status(result);
}

static void close_device(void) {
  if (!vk_device.handle) return;
  vk.DeviceWaitIdle(vk_device.handle);
  vk.DestroyCommandPool(vk_device.handle, pool, NULL);
  pool = VK_NULL_HANDLE;
  for (int i = 0; i < GPU_BATCHES; i++) {
    vk.DestroyFence(vk_device.handle, fences[i], NULL);
    vk.DestroyQueryPool(vk_device.handle, batches[i].timer, NULL);
    vk.DestroyDescriptorPool(vk_device.handle, batches[i].sets, NULL);
    fences[i] = VK_NULL_HANDLE;
    batches[i] = (vk_commands){0};
  }
  vk_memory_close();
  vk_device_close();
}

static gpu_status submit(int batch, const gpu_command *commands, int count) {
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                       .pCommandBuffers = &batches[batch].buffer};
  VkResult result = vk.ResetFences(vk_device.handle, 1, &fences[batch]);
  if (result == VK_SUCCESS) result = vk_write_commands(&batches[batch], commands, count);
  if (result == VK_SUCCESS) result = vk.QueueSubmit(vk_device.queue, 1, &info, fences[batch]);
  return vk_status(result);
}

static gpu_status wait_for(int batch, double seconds) {
  if (seconds == 0) return vk_status(vk.GetFenceStatus(vk_device.handle, fences[batch]));
  return vk_status(
      vk.WaitForFences(vk_device.handle, 1, &fences[batch], VK_TRUE, (uint64_t)(1e9 * seconds)));
}

static gpu_status read_stamps(int batch, double *seconds, int count) {
  uint64_t ticks[GPU_MAX_STAMPS];
  const VkResult result =
      vk.GetQueryPoolResults(vk_device.handle, batches[batch].timer, 0, count, sizeof ticks, ticks,
                             sizeof *ticks, VK_QUERY_RESULT_64_BIT);
  const uint64_t valid = UINT64_MAX >> (64 - vk_device.adapter->timestamp_bits);
  const double period = 1e-9 * vk_device.adapter->core.limits.timestampPeriod;
  for (int i = 0; i < count && result == VK_SUCCESS; i++)
    seconds[i] = (double)((ticks[i] - ticks[0]) & valid) * period;
  return vk_status(result);
}

static void discard(void *recording) {
  vk_commands *commands = recording;
  vk.FreeCommandBuffers(vk_device.handle, pool, 1, &commands->buffer);
  vk.DestroyDescriptorPool(vk_device.handle, commands->sets, NULL);
  free(commands);
}

static gpu_status record(const gpu_command *launches, int count, void **recording) {
  vk_commands *commands = *recording = calloc(1, sizeof *commands);
  if (!commands) return vk_status(VK_ERROR_OUT_OF_HOST_MEMORY);
  commands->is_recording = true;
  VkResult result = create_buffer(commands);
  if (result == VK_SUCCESS) result = vk_write_commands(commands, launches, count);
  if (result != VK_SUCCESS) discard(commands);
  return vk_status(result);
}

static const char *list(gpu_listing *listings, int *count) {
  const char *problem = vk_list(listings, count);
  for (int i = 0; !problem && i < *count; i++) {
    const char *unfit = vk_why_driver_is_unfit(vk_adapter_at(i));
    if (unfit) listings[i].unusable = unfit;
  }
  return problem;
}

static void find_tensor_cores(gpu_traits *traits) {
  vk_find_tensor_cores(vk_device.adapter, traits);
}

const gpu_driver vg_vulkan_driver = {
    .name = "vulkan",
    .language = GPU_SPIRV,
    .list = list,
    .open = open_device,
    .close = close_device,
    .has_capability = vk_has_capability,
    .allocate = vk_allocate,
    .release = vk_release,
    .free_memory = vk_free_memory,
    .compile = vk_compile,
    .unload = vk_unload,
    .submit = submit,
    .wait = wait_for,
    .read_stamps = read_stamps,
    .record = record,
    .discard = discard,
    .find_tensor_cores = find_tensor_cores,
    .complaints = vk_validation_messages,
    .shut_down = vk_instance_close,
};
