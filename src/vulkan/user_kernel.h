// Users' kernels: checked against the device, compiled once, and kept until it closes.
#ifndef VG_VULKAN_USER_KERNEL_H
#define VG_VULKAN_USER_KERNEL_H

#include "vulkan/device.h"

const vg_kernel *vk_load_kernel(const vg_kernel_source *source, const uint32_t *groups);
void vk_user_kernels_close(void);

#endif
