// Users' kernels: checked against the device, compiled once, and kept until it closes.
#ifndef VG_GPU_USER_KERNEL_H
#define VG_GPU_USER_KERNEL_H

#include "gpu/device.h"

const vg_kernel *gpu_load_kernel(const vg_kernel_source *source, const uint32_t *groups);
void gpu_user_kernels_close(void);

#endif
