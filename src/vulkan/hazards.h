// Places barriers in the stream: only where a command touches bytes that an earlier one, since the
// last barrier, wrote, or writes bytes that it read.
#ifndef VG_VULKAN_HAZARDS_H
#define VG_VULKAN_HAZARDS_H

#include "vulkan/device.h"

bool vk_conflicts(const vg_tensor *x, bool writes);
void vk_note_access(const vg_tensor *x, bool writes);
// Makes the next command wait, whatever it touches.
void vk_note_unknown_accesses(void);
// A barrier has two halves, which vk_order_all() joins.
void vk_record_full_barrier(VkCommandBuffer commands);
void vk_forget_accesses(void);
void vk_order_all(VkCommandBuffer commands);
// Prepares for a copy to or from these bytes.
void vk_order_copy(VkCommandBuffer commands, uint64_t address, size_t bytes, bool writes);

// Orders kernels alone, and leaves the noted accesses as they are.
void vk_record_kernel_barrier(VkCommandBuffer commands);
// Makes what was copied to the staging buffer visible to the host.
void vk_record_host_barrier(VkCommandBuffer commands);

#endif
