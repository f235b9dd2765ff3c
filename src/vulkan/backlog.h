// Launches that wait for their pipelines. The host goes on meanwhile and asks for more, so that a
// first step's pipelines compile side by side. The stream records the backlog before anything else.
#ifndef VG_VULKAN_BACKLOG_H
#define VG_VULKAN_BACKLOG_H

#include "vulkan/work.h"

// Whether this work should join the backlog, and can.
bool vk_backlog_takes(const vk_work *work);
void vk_backlog_add(const vk_launch *launch, bool after_barrier);
bool vk_has_backlog(void);
// Records the oldest launch, and gives its cost. On a failure that launch is lost.
VkResult vk_backlog_record_one(VkCommandBuffer commands, double *cost);
void vk_backlog_clear(void);

#endif
