// Whether the half dtypes can use tensor cores: the device, the build and the user must agree.
#ifndef VG_GPU_TENSOR_CORES_H
#define VG_GPU_TENSOR_CORES_H

#include "gpu/driver.h"

const gpu_tensor_cores *gpu_tensor_cores_for(vg_dtype half);
// NULL if attention can use them.
const char *gpu_why_no_tensor_core_attention(vg_dtype half);

#endif
