// For tests: known bytes on either side of what a kernel writes, which show an overrun.
#ifndef VG_VULKAN_GUARDS_H
#define VG_VULKAN_GUARDS_H

#include "vulkan/work.h"

// Both cover the node's outputs and the work's scratch. The check waits for the device.
void vk_place_guards(const vg_node *node, const vk_work *work);
void vk_check_guards(const vg_node *node, const vk_work *work);

#endif
