#include "opencl/memory.h"

#include <stdlib.h>

// A queue of its own, so that allocating does not wait for kernels.
static cl_object queue, staging_buffer;
static void *staging_memory, **declared;
static gpu_buffer *buffers;
static size_t buffer_count;
static uint64_t current_edition = 1;

// Memory that is mapped from a buffer is pinned, so copies of it do not hold up the host.
cl_result cl_open_memory(char **staging) {
  cl_result result = 0;
  queue = cl.CreateCommandQueue(cl.context, cl.device, 0, &result);
  if (result) return result;
  staging_buffer = cl.CreateBuffer(cl.context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                   GPU_STAGING_BYTES, NULL, &result);
  if (result) return result;
  *staging = staging_memory = cl.EnqueueMapBuffer(queue, staging_buffer, true, CL_MAP_READ_WRITE, 0,
                                                  GPU_STAGING_BYTES, 0, NULL, NULL, &result);
  return result;
}

void cl_close_memory(void) {
  if (staging_memory)
    cl.EnqueueUnmapMemObject(queue, staging_buffer, staging_memory, 0, NULL, NULL);
  if (queue) cl.Finish(queue);
  if (staging_buffer) cl.ReleaseMemObject(staging_buffer);
  if (queue) cl.ReleaseCommandQueue(queue);
  free(buffers);
  free(declared);
  queue = staging_buffer = staging_memory = declared = NULL;
  buffers = NULL;
  buffer_count = 0;
}

static bool make_room(void) {
  gpu_buffer *more_buffers = realloc(buffers, (buffer_count + 1) * sizeof *buffers);
  if (more_buffers) buffers = more_buffers;
  void **more_declared = realloc(declared, (buffer_count + 1) * sizeof *declared);
  if (more_declared) declared = more_declared;
  return more_buffers && more_declared;
}

gpu_status cl_allocate(size_t bytes, gpu_buffer *buffer) {
  if (!make_room()) return cl_status(CL_OUT_OF_HOST_MEMORY);
  void *memory = cl.SVMAlloc(cl.context, CL_MEM_READ_WRITE, bytes + CL_BUFFER_ALIGNMENT, 0);
  if (!memory) return cl_status(CL_MEM_OBJECT_ALLOCATION_FAILURE);
  // A driver may find the memory only at its first use, when a failure would lose the device.
  const uint32_t zero = 0;
  const cl_result result =
      cl.EnqueueSVMMemcpy(queue, true, memory, &zero, sizeof zero, 0, NULL, NULL);
  if (result) {
    cl.SVMFree(cl.context, memory);
    return cl_status(result);
  }
  const uint64_t address = (uintptr_t)memory;
  *buffer = buffers[buffer_count++] = (gpu_buffer){memory, address + -address % CL_BUFFER_ALIGNMENT,
                                                   (uint64_t)1 << current_edition++ % 64};
  return GPU_SUCCESS;
}

void cl_release(gpu_buffer *buffer) {
  for (size_t i = 0; i < buffer_count; i++) {
    if (buffers[i].handle == buffer->handle) buffers[i] = buffers[--buffer_count];
  }
  current_edition++;
  cl.SVMFree(cl.context, buffer->handle);
}

// On NVIDIA's driver, each buffer that is declared adds microseconds to a launch.
cl_result cl_declare_buffers(cl_object kernel, uint64_t marks, cl_declaration *last) {
  if (last->marks == marks && last->edition == current_edition) return 0;
  *last = (cl_declaration){marks, current_edition};
  size_t count = 0;
  for (size_t i = 0; i < buffer_count; i++) {
    if (buffers[i].mark & marks) declared[count++] = buffers[i].handle;
  }
  if (count == 0) return 0;
  return cl.SetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof *declared,
                              declared);
}
