#include "cuda/kernel.h"

#include <stdlib.h>
#include <string.h>

void cu_unload_kernel(cu_kernel *kernel) {
  if (kernel->module) cu.ModuleUnload(kernel->module);
  *kernel = (cu_kernel){0};
}

cu_result cu_load_kernel(const void *image, const char *name, cu_kernel *kernel) {
  *kernel = (cu_kernel){0};
  cu_module module;
  cu_result result = cu.ModuleLoadData(&module, image);
  if (result) return result;
  kernel->module = module;
  result = cu.ModuleGetFunction(&kernel->function, module, name);
  if (result) cu_unload_kernel(kernel);
  return result;
}

static gpu_status load(gpu_bytes image, cu_kernel *kernel) {
  const cu_result result = cu_enter();
  return result ? cu_status(result) : cu_leave(cu_load_kernel(image.data, SPV_KERNEL_NAME, kernel));
}

// CUDA is not told an image's size: it reads an ELF file's header, or text up to a zero.
static bool is_image(const cu_compiler *compiler, gpu_bytes bytes) {
  const char *data = bytes.data;
  if (bytes.size < 64) return false;
  return compiler->makes_ptx ? data[bytes.size - 1] == '\0' : memcmp(data, "\177ELF", 4) == 0;
}

gpu_status cu_compile(const cu_compiler *compiler, const char *text, gpu_compilation *compilation,
                      gpu_kernel *kernel) {
  cu_kernel *loaded = malloc(sizeof *loaded);
  if (!loaded) return cu_status(CU_OUT_OF_MEMORY);
  gpu_status status = {GPU_FAILED, 0, ""};
  if (is_image(compiler, compilation->cached)) status = load(compilation->cached, loaded);
  if (status.kind == GPU_FAILED) {
    status = cu_run_compiler(compiler, text, compilation);
    if (status.kind == GPU_OK) status = load(compilation->binary, loaded);
  }
  if (status.kind == GPU_OK) {
    kernel->handle = loaded;
    return status;
  }
  free(loaded);
  free(compilation->binary.data);
  compilation->binary = (gpu_bytes){NULL, 0};
  return status;
}

cu_launch cu_launch_of(const gpu_command *command, cu_parameters *parameters) {
  const gpu_kernel *kernel = command->launch.kernel;
  for (int i = 0; i < kernel->binding_count; i++) {
    const gpu_range *range = &command->launch.bindings[i];
    parameters->bindings[i] = (spv_binding){range->address, range->bytes};
  }
  parameters->pointers[0] = (void *)command->launch.words;
  parameters->pointers[1] = parameters->bindings;
  cu_launch launch = {((const cu_kernel *)kernel->handle)->function,
                      .parameters = parameters->pointers};
  memcpy(launch.groups, command->launch.groups, sizeof launch.groups);
  memcpy(launch.group_size, kernel->group_size, sizeof launch.group_size);
  return launch;
}
