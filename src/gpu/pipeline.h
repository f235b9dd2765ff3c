// Pipelines: one of our shaders with its specialization constants, compiled on first use.
#ifndef VG_GPU_PIPELINE_H
#define VG_GPU_PIPELINE_H

#include "gpu/device.h"

// configure writes this list of GPU_SHADER_ names from the files in inst/shaders.
#include "gpu/generated/names.h"

// program.glsl's constants: three counts, then the steps.
#define GPU_FIRST_PROGRAM_CONSTANT 16
#define GPU_FIRST_STEP_CONSTANT (GPU_FIRST_PROGRAM_CONSTANT + 3)
#define GPU_FIRST_LATE_CONSTANT (GPU_FIRST_STEP_CONSTANT + VG_MAX_STEPS)
#define GPU_BY_WARPGROUPS GPU_FIRST_LATE_CONSTANT // of warpgroups.glsl
#define GPU_CONSTANT_COUNT (GPU_FIRST_LATE_CONSTANT + 14)

typedef struct {
  uint32_t shader;
  uint32_t constant[GPU_CONSTANT_COUNT]; // by constant_id; 0 is the workgroup's size
  uint32_t full_subgroups;
} gpu_variant;

// False for one that the SDK could not compile.
bool gpu_has_shader(uint32_t shader);
// Starts to compile a new one, and does not wait. Fails for one that is known not to compile.
const gpu_kernel *gpu_kernel_for(const gpu_variant *variant);
void gpu_pipelines_close(void);

#endif
