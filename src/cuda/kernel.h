// Compiled kernels, and the parameters of their launches.
#ifndef VG_CUDA_KERNEL_H
#define VG_CUDA_KERNEL_H

#include "cuda/api.h"
#include "cuda/nvrtc.h"
#include "spirv/print.h"

// Ours, or else a product of cuBLASLt's.
typedef struct {
  cu_module module;
  cu_function function;
  struct cu_product *product;
} cu_kernel;

// The first two need the context. After a failure there is nothing to unload.
cu_result cu_load_kernel(const void *image, const char *name, cu_kernel *kernel);
void cu_unload_kernel(cu_kernel *kernel);

gpu_status cu_compile(const cu_compiler *compiler, const char *text, gpu_compilation *compilation,
                      gpu_kernel *kernel);

typedef struct {
  void *pointers[2];
  spv_binding bindings[VG_MAX_BINDINGS];
} cu_parameters;

// The result points into both arguments.
cu_launch cu_launch_of(const gpu_command *command, cu_parameters *parameters);

// CUDA refuses such a launch.
static inline bool cu_has_no_groups(const cu_launch *launch) {
  return !launch->groups[0] || !launch->groups[1] || !launch->groups[2];
}

#endif
