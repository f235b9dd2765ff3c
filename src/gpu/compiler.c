#include "gpu/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "core/thread.h"
#include "gpu/kernel_cache.h"
#include "spirv/print.h"

#define MAX_COMPILERS 16
#define COMPILER_STACK_BYTES ((size_t)16 << 20)

typedef struct {
  pthread_t thread;
  enum { UNUSED, WORKING, ENDED } state;
} compiler;

static compiler compilers[MAX_COMPILERS];
static gpu_job *waiting, **end_of_waiting = &waiting;
static atomic_int unfinished;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_is_done = PTHREAD_COND_INITIALIZER;

static char *printed(const gpu_job *job, gpu_compilation *compilation) {
  const gpu_source *s = &job->source;
  const spv_request request = {s->words,
                               s->word_count,
                               s->entry_point,
                               s->constants,
                               s->constant_count,
                               job->kernel.binding_count,
                               gpu.driver->language == GPU_CUDA_C ? SPV_CUDA : SPV_OPENCL,
                               gpu.has.takes_turns};
  return spv_print(&request, compilation->log, sizeof compilation->log);
}

static gpu_status compile(gpu_job *job, gpu_compilation *compilation) {
  gpu_source source = job->source;
  char *text = NULL;
  if (gpu.driver->language != GPU_SPIRV && !(source.text = text = printed(job, compilation)))
    return (gpu_status){GPU_FAILED, 0, "it cannot be printed as C"};
  const uint64_t key = gpu_kernel_key(&source);
  compilation->cached = gpu_cached_kernel(key);
  const gpu_status status = gpu.driver->compile(&source, compilation, &job->kernel);
  if (compilation->binary.data) gpu_cache_kernel(key, compilation->binary);
  free(text);
  return status;
}

void gpu_compile_now(gpu_job *job) {
  gpu_compilation compilation = {0};
  job->status = compile(job, &compilation);
  if (job->status.kind != GPU_OK) job->log = strdup(compilation.log);
  free(job->own_words);
  job->own_words = NULL;
  atomic_store(&job->is_done, true);
}

// These three need the lock.
static gpu_job *next_waiting(void) {
  gpu_job *job = waiting;
  if (job) waiting = job->next_waiting;
  if (!waiting) end_of_waiting = &waiting;
  return job;
}

static void count_one_done(void) {
  atomic_fetch_sub(&unfinished, 1);
  pthread_cond_broadcast(&one_is_done);
}

static void compile_all_waiting(void) {
  for (gpu_job *job; (job = next_waiting());) {
    pthread_mutex_unlock(&lock);
    gpu_compile_now(job);
    pthread_mutex_lock(&lock);
    count_one_done();
  }
}

static void *work(void *self) {
  pthread_mutex_lock(&lock);
  compile_all_waiting();
  ((compiler *)self)->state = ENDED;
  pthread_mutex_unlock(&lock);
  return NULL;
}

// Starts one more if the limit allows. False if none is at work.
static bool ensure_compiler(void) {
  const int most = vg_thread_count() > 1 ? (int)vg_min(vg_thread_count(), MAX_COMPILERS) : 0;
  bool any = false;
  for (compiler *c = compilers; c < compilers + most; c++) {
    if (c->state == ENDED) pthread_join(c->thread, NULL);
    if (c->state != WORKING) {
      c->state = vg_start_thread(&c->thread, COMPILER_STACK_BYTES, work, c) ? WORKING : UNUSED;
      return any || c->state == WORKING;
    }
    any = true;
  }
  return any;
}

void gpu_compile_soon(gpu_job *job) {
  pthread_mutex_lock(&lock);
  atomic_fetch_add(&unfinished, 1);
  *end_of_waiting = job;
  end_of_waiting = &job->next_waiting;
  if (!ensure_compiler()) compile_all_waiting();
  pthread_mutex_unlock(&lock);
}

bool gpu_is_compiling(void) { return atomic_load(&unfinished) > 0; }

const gpu_job *gpu_await_kernels(const gpu_command *commands, int count) {
  for (const gpu_command *command = commands; command < commands + count; command++) {
    if (command->kind != GPU_LAUNCH) continue;
    const gpu_job *job = (const gpu_job *)command->launch.kernel;
    if (!atomic_load(&job->is_done)) {
      pthread_mutex_lock(&lock);
      while (!atomic_load(&job->is_done)) pthread_cond_wait(&one_is_done, &lock);
      pthread_mutex_unlock(&lock);
    }
    if (job->status.kind != GPU_OK) return job;
  }
  return NULL;
}

void gpu_fail_to_compile(const gpu_job *job) {
  gpu_fail(job->status, "compiling a kernel", job->log ? job->log : "");
}

void gpu_job_close(gpu_job *job) {
  if (job->status.kind == GPU_OK) gpu.driver->unload(&job->kernel);
  free(job->own_words);
  free(job->log);
}

void gpu_compilers_close(void) {
  bool has_thread[MAX_COMPILERS];
  pthread_mutex_lock(&lock);
  for (gpu_job *job; (job = next_waiting());) {
    job->status = (gpu_status){GPU_FAILED, 0, "the device is closing"};
    atomic_store(&job->is_done, true);
    count_one_done();
  }
  for (int i = 0; i < MAX_COMPILERS; i++) has_thread[i] = compilers[i].state != UNUSED;
  pthread_mutex_unlock(&lock);
  for (int i = 0; i < MAX_COMPILERS; i++) {
    if (has_thread[i]) pthread_join(compilers[i].thread, NULL);
    compilers[i].state = UNUSED;
  }
}
