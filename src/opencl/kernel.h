// Compiling and launching kernels.
#ifndef VG_OPENCL_KERNEL_H
#define VG_OPENCL_KERNEL_H

#include "opencl/api.h"

typedef struct {
  const char *options;
  bool gives_binaries, takes_turns;
} cl_compiler;

gpu_status cl_compile(cl_compiler compiler, const char *text, gpu_compilation *compilation,
                      gpu_kernel *kernel);
void cl_unload(gpu_kernel *kernel);
cl_result cl_launch(cl_object queue, const gpu_command *command);

#endif
