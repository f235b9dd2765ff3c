// Timestamps round single kernels, for the profiler.
#ifndef VG_VULKAN_TIMER_H
#define VG_VULKAN_TIMER_H

#include "vulkan/device.h"

// Makes room for one more interval. It may wait, so call it before anything is recorded.
void vk_timer_reserve(void);
// The time between these two is added to `*seconds` when the times are next settled.
void vk_timer_begin(VkCommandBuffer commands, double *seconds);
void vk_timer_end(VkCommandBuffer commands);
// Waits for the intervals so far if they are `wanted`, and forgets them.
void vk_timer_settle(bool wanted);
void vk_timer_close(void);

#endif
