// Descriptor sets, which only users' kernels need. A set is reused once its work has finished.
#ifndef VG_VULKAN_BINDINGS_H
#define VG_VULKAN_BINDINGS_H

#include "vulkan/device.h"

typedef struct vk_bindings {
  VkDescriptorPool pool; // in the one set that stands for its pool
  VkDescriptorSet set;
  VkPipelineLayout layout;
  int64_t last_batch;
  bool held;                // by a recording
  struct vk_bindings *next; // in a ring
} vk_bindings;

// For storage buffers 0 to `count` - 1, and the usual push constants.
VkPipelineLayout vk_layout_for_buffers(int count);
// The tensors are dense and start where their storage does. The caller sets `last_batch`, or holds
// the set.
vk_bindings *vk_bind_buffers(const vg_tensor *buffers, int count);
void vk_bindings_close(void);

#endif
