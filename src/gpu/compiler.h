// Turns a module into a driver's kernel: prints it if the driver wants text, and uses the cache.
// Several compile side by side, on threads, while the host goes on.
#ifndef VG_GPU_COMPILER_H
#define VG_GPU_COMPILER_H

#include <stdatomic.h>

#include "gpu/device.h"

typedef struct gpu_job {
  gpu_kernel kernel;   // first, so that a command's kernel leads back to its job
  gpu_source source;   // which lasts until the job is done
  uint32_t *own_words; // freed then
  gpu_status status;
  char *log; // after a failure
  atomic_bool is_done;
  struct gpu_job *next_waiting;
} gpu_job;

void gpu_compile_now(gpu_job *job);
// Does not wait, unless the host may use only one thread.
void gpu_compile_soon(gpu_job *job);
bool gpu_is_compiling(void);
// Any thread may wait for a job. NULL if the kernels of these commands are sound, or else the job
// of the first that is not.
const gpu_job *gpu_await_kernels(const gpu_command *commands, int count);
// Of a job that is done.
__attribute__((noreturn)) void gpu_fail_to_compile(const gpu_job *job);
void gpu_job_close(gpu_job *job);
// Jobs that have not begun fail.
void gpu_compilers_close(void);

#endif
