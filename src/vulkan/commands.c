#include "vulkan/commands.h"

#include "vulkan/memory.h"
#include "vulkan/pipeline.h"

// A recording has only kernels.
static void write_barrier(const vk_commands *to) {
  VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT, reads = VK_ACCESS_SHADER_READ_BIT;
  if (!to->is_recording) {
    stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    writes |= VK_ACCESS_TRANSFER_WRITE_BIT;
    reads |= VK_ACCESS_TRANSFER_READ_BIT;
  }
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, reads | writes};
  vk.CmdPipelineBarrier(to->buffer, stages, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static VkDescriptorBufferInfo place_of(const gpu_range *range) {
  const vk_buffer *buffer = range->buffer->handle;
  return (VkDescriptorBufferInfo){buffer->handle, range->address - buffer->address, range->bytes};
}

static VkResult write_bindings(const vk_commands *to, const gpu_command *command) {
  const vk_pipeline *pipeline = command->launch.kernel->handle;
  const uint32_t count = command->launch.kernel->binding_count;
  VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                      to->sets, 1, &pipeline->set_layout};
  VkDescriptorSet set;
  const VkResult result = vk.AllocateDescriptorSets(vk_device.handle, &info, &set);
  if (result != VK_SUCCESS) return result;
  VkDescriptorBufferInfo places[VG_MAX_BINDINGS];
  for (uint32_t i = 0; i < count; i++) places[i] = place_of(&command->launch.bindings[i]);
  // A write goes on into the bindings that follow its first.
  VkWriteDescriptorSet write = {
      VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = set, .descriptorCount = count,
      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = places};
  vk.UpdateDescriptorSets(vk_device.handle, 1, &write, 0, NULL);
  vk.CmdBindDescriptorSets(to->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set,
                           0, NULL);
  return VK_SUCCESS;
}

static VkResult write_launch(const vk_commands *to, const gpu_command *command) {
  const vk_pipeline *pipeline = command->launch.kernel->handle;
  const uint32_t *groups = command->launch.groups;
  vk.CmdBindPipeline(to->buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
  const VkResult result = pipeline->set_layout ? write_bindings(to, command) : VK_SUCCESS;
  if (result != VK_SUCCESS) return result;
  vk.CmdPushConstants(to->buffer, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                      sizeof command->launch.words, command->launch.words);
  vk.CmdDispatch(to->buffer, groups[0], groups[1], groups[2]);
  return VK_SUCCESS;
}

static void write_copy(VkCommandBuffer buffer, const gpu_command *command) {
  const VkDescriptorBufferInfo device = place_of(&command->copy.device);
  const VkDeviceSize staged = command->copy.host - vk_staging.mapped;
  if (command->kind == GPU_UPLOAD) {
    vk.CmdCopyBuffer(buffer, vk_staging.handle, device.buffer, 1,
                     &(VkBufferCopy){staged, device.offset, device.range});
    return;
  }
  vk.CmdCopyBuffer(buffer, device.buffer, vk_staging.handle, 1,
                   &(VkBufferCopy){device.offset, staged, device.range});
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                             VK_ACCESS_HOST_READ_BIT};
  vk.CmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                        &barrier, 0, NULL, 0, NULL);
}

// Begins the buffer, with descriptor sets and timestamps enough for these commands.
static VkResult begin(vk_commands *to, const gpu_command *commands, int count) {
  uint32_t sets = 0, bindings = 0, stamps = 0;
  for (const gpu_command *command = commands; command < commands + count; command++) {
    stamps += command->kind == GPU_STAMP;
    if (command->kind != GPU_LAUNCH) continue;
    sets += command->launch.kernel->binding_count > 0;
    bindings += command->launch.kernel->binding_count;
  }
  VkCommandBufferInheritanceInfo nothing = {.sType =
                                                VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
  VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                   to->is_recording ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                    : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
                                   &nothing};
  const VkResult result = vk.BeginCommandBuffer(to->buffer, &info);
  if (result != VK_SUCCESS) return result;
  if (stamps > 0) vk.CmdResetQueryPool(to->buffer, to->timer, 0, stamps);
  if (to->sets) vk.DestroyDescriptorPool(vk_device.handle, to->sets, NULL);
  to->sets = VK_NULL_HANDLE;
  if (sets == 0) return VK_SUCCESS;
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, bindings};
  VkDescriptorPoolCreateInfo pool = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, sets, 1, &size};
  return vk.CreateDescriptorPool(vk_device.handle, &pool, NULL, &to->sets);
}

VkResult vk_write_commands(vk_commands *to, const gpu_command *commands, int count) {
  VkResult result = begin(to, commands, count);
  uint32_t stamps = 0;
  for (const gpu_command *c = commands; c < commands + count && result == VK_SUCCESS; c++) {
    if (c->waits) write_barrier(to);
    if (c->kind == GPU_LAUNCH) {
      result = write_launch(to, c);
    } else if (c->kind == GPU_REPLAY) {
      vk.CmdExecuteCommands(to->buffer, 1, &((const vk_commands *)c->recording)->buffer);
    } else if (c->kind == GPU_STAMP) {
      vk.CmdWriteTimestamp(to->buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, to->timer, stamps++);
    } else {
      write_copy(to->buffer, c);
    }
  }
  return result == VK_SUCCESS ? vk.EndCommandBuffer(to->buffer) : result;
}
