// Writes commands into a command buffer.
#ifndef VG_VULKAN_COMMANDS_H
#define VG_VULKAN_COMMANDS_H

#include "vulkan/device.h"

// A batch, or a recording's handle.
typedef struct {
  VkCommandBuffer buffer;
  VkDescriptorPool sets; // for the users' kernels among its commands
  VkQueryPool timer;     // of a batch
  bool is_recording;
} vk_commands;

// Replaces what it held, which must not be running.
VkResult vk_write_commands(vk_commands *to, const gpu_command *commands, int count);

#endif
