// A list of nodes kept as secondary command buffers, with a barrier only between stages.
#ifndef VG_VULKAN_RECORDING_H
#define VG_VULKAN_RECORDING_H

#include "core/node.h"

void vk_record(void **recording, const vg_node *nodes, int count);
void vk_replay(void *recording);
void vk_discard(void *recording);

#endif
