// The device's one line of work. Commands gather in a batch, which is submitted when it has grown
// large enough; the host waits only for a result or for a free batch.
#ifndef VG_VULKAN_STREAM_H
#define VG_VULKAN_STREAM_H

#include "vulkan/device.h"

extern vg_perf_stats vk_stats;

VkResult vk_stream_open(void);
void vk_stream_close(void);

// The open batch's command buffer.
VkCommandBuffer vk_stream_commands(void);
// Counts what was just recorded, and submits if the batch is due. `cost` is in multiply-adds or
// their like.
void vk_stream_account(int launches, double cost);
// Submits, and waits for everything.
void vk_stream_finish(void);

void vk_upload(const vg_tensor *to, const void *from);
void vk_download(const vg_tensor *from, void *to);

#endif
