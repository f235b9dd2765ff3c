// Buffers of shared virtual memory, which kernels reach by address.
#ifndef VG_OPENCL_MEMORY_H
#define VG_OPENCL_MEMORY_H

#include "opencl/api.h"

#define CL_BUFFER_ALIGNMENT 256

cl_result cl_open_memory(char **staging);
void cl_close_memory(void);
gpu_status cl_allocate(size_t bytes, gpu_buffer *buffer);
void cl_release(gpu_buffer *buffer);

// What a kernel was last told.
typedef struct {
  uint64_t marks, edition;
} cl_declaration;

// Tells a kernel of the buffers that have these marks.
cl_result cl_declare_buffers(cl_object kernel, uint64_t marks, cl_declaration *last);

static inline void *cl_pointer(uint64_t address) {
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
