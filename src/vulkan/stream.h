// The device's one line of work. Commands gather in a batch, which is submitted when it has grown
// large enough; the host waits only for a result or for a free batch.
#ifndef VG_VULKAN_STREAM_H
#define VG_VULKAN_STREAM_H

#include "vulkan/device.h"

extern vg_perf_stats vk_stats;
extern VkCommandPool vk_command_pool;

VkResult vk_stream_open(void);
void vk_stream_close(void);

// The open batch's command buffer.
VkCommandBuffer vk_stream_commands(void);
// The work after which a batch is submitted, to keep it clear of the system's watchdog.
double vk_cost_per_batch(void);
// Counts what was just recorded, and submits if the batch is due. `cost` is in multiply-adds or
// their like.
void vk_stream_account(int launches, double cost);
// Batches are numbered from 1.
int64_t vk_stream_open_batch(void);
bool vk_stream_has_finished(int64_t number);
void vk_stream_start(void);
void vk_stream_start_if_idle(void);
// Submits, and waits for everything.
void vk_stream_finish(void);

char *vk_stage(const vg_tensor *to, int64_t first, int64_t *count);
void vk_upload(const vg_tensor *to, const void *from);
void vk_download(const vg_tensor *from, void *to);

// Of two timestamps.
double vk_seconds_between(uint64_t first_tick, uint64_t last_tick);

#endif
