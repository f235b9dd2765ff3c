#include "opencl/kernel.h"

#include <stdio.h>
#include <stdlib.h>

#include "opencl/memory.h"
#include "spirv/print.h"

typedef struct {
  cl_object kernel;
  cl_declaration buffers;
  bool takes_turns;
} loaded_kernel;

static cl_result build(cl_object program, const char *options, cl_object *kernel) {
  cl_result result = cl.BuildProgram(program, 1, &cl.device, options, NULL, NULL);
  if (!result) *kernel = cl.CreateKernel(program, SPV_KERNEL_NAME, &result);
  return result;
}

static bool load_binary(gpu_bytes binary, const char *options, cl_object *kernel) {
  cl_result result = 0;
  cl_object program = cl.CreateProgramWithBinary(cl.context, 1, &cl.device, &binary.size,
                                                 &binary.data, NULL, &result);
  if (result) return false;
  result = build(program, options, kernel);
  cl.ReleaseProgram(program);
  return !result;
}

static gpu_bytes binary_of(cl_object program) {
  gpu_bytes binary = {0};
  if (!cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof binary.size, &binary.size, NULL))
    binary.data = binary.size ? malloc(binary.size) : NULL;
  if (binary.data &&
      !cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary.data, &binary.data, NULL))
    return binary;
  free(binary.data);
  return (gpu_bytes){0};
}

static void copy_log(cl_object program, gpu_compilation *compilation) {
  size_t bytes = 0;
  cl.GetProgramBuildInfo(program, cl.device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
  char *log = calloc(bytes + 1, 1);
  if (log && !cl.GetProgramBuildInfo(program, cl.device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL))
    snprintf(compilation->log, sizeof compilation->log, "%s", log);
  free(log);
}

static cl_result compile_text(cl_compiler compiler, const char *text, gpu_compilation *compilation,
                              cl_object *kernel) {
  cl_result result = 0;
  cl_object program = cl.CreateProgramWithSource(cl.context, 1, &text, NULL, &result);
  if (result) return result;
  result = build(program, compiler.options, kernel);
  if (result) copy_log(program, compilation);
  if (!result && compiler.gives_binaries) compilation->binary = binary_of(program);
  cl.ReleaseProgram(program);
  return result;
}

gpu_status cl_compile(cl_compiler compiler, const char *text, gpu_compilation *compilation,
                      gpu_kernel *kernel) {
  loaded_kernel *loaded = calloc(1, sizeof *loaded);
  if (!loaded) return cl_status(CL_OUT_OF_HOST_MEMORY);
  loaded->takes_turns = compiler.takes_turns;
  const bool is_cached = compilation->cached.data &&
                         load_binary(compilation->cached, compiler.options, &loaded->kernel);
  const cl_result result =
      is_cached ? 0 : compile_text(compiler, text, compilation, &loaded->kernel);
  if (result) {
    free(loaded);
  } else {
    kernel->handle = loaded;
  }
  return cl_status(result);
}

void cl_unload(gpu_kernel *kernel) {
  cl.ReleaseKernel(((loaded_kernel *)kernel->handle)->kernel);
  free(kernel->handle);
}

cl_result cl_launch(cl_object queue, const gpu_command *command) {
  const gpu_kernel *kernel = command->launch.kernel;
  loaded_kernel *loaded = kernel->handle;
  size_t group[3], threads[3];
  for (int axis = 0; axis < 3; axis++) {
    group[axis] = loaded->takes_turns ? 1 : kernel->group_size[axis];
    threads[axis] = group[axis] * command->launch.groups[axis];
    if (threads[axis] == 0) return 0;
  }
  spv_binding bindings[VG_MAX_BINDINGS];
  for (int i = 0; i < kernel->binding_count; i++)
    bindings[i] =
        (spv_binding){command->launch.bindings[i].address, command->launch.bindings[i].bytes};
  cl_result result =
      cl.SetKernelArg(loaded->kernel, 0, sizeof command->launch.words, command->launch.words);
  if (!result && kernel->binding_count > 0)
    result = cl.SetKernelArg(loaded->kernel, 1, kernel->binding_count * sizeof *bindings, bindings);
  if (!result) result = cl_declare_buffers(loaded->kernel, command->launch.marks, &loaded->buffers);
  if (result) return result;
  return cl.EnqueueNDRangeKernel(queue, loaded->kernel, 3, NULL, threads, group, 0, NULL, NULL);
}
