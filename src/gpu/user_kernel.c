#include "gpu/user_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/compiler.h"
#include "gpu/memory.h"
#include "gpu/work.h"

typedef struct loaded_kernel {
  vg_kernel kernel;
  gpu_job job;
  struct loaded_kernel *next;
  size_t code_bytes;
  uint32_t code[];
} loaded_kernel;

static loaded_kernel *loaded;

static void require_within(double wanted, uint32_t limit, const char *what) {
  if (wanted <= limit) return;
  vg_fail(VG_VALUE_ERROR, "The kernel asks for %.0f %s, but this GPU's limit is %u.", wanted, what,
          limit);
}

static void require_capability(int number) {
  static const struct {
    int number;
    const char *name;
  } capabilities[] = {
      {0, "matrices"},
      {1, "shaders"},
      {9, "16-bit float arithmetic"},
      {10, "64-bit floats"},
      {11, "64-bit integers"},
      {22, "16-bit integer arithmetic"},
      {39, "8-bit integer arithmetic"},
      {61, "subgroups"},
      {62, "subgroup votes"},
      {63, "subgroup arithmetic"},
      {64, "subgroup ballots"},
      {65, "subgroup shuffles"},
      {66, "relative subgroup shuffles"},
      {67, "clustered subgroup operations"},
      {68, "subgroup quads"},
      {4433, "buffers of 16-bit numbers"},
      {4448, "buffers of 8-bit numbers"},
      {4466, "strict NaN and Inf"},
  };
  for (size_t i = 0; i < sizeof capabilities / sizeof *capabilities; i++) {
    if (capabilities[i].number != number) continue;
    if (gpu.driver->has_capability(number)) return;
    vg_fail(VG_DEVICE_ERROR, "The kernel needs %s, which this GPU lacks under %s.",
            capabilities[i].name, gpu.driver->name);
  }
  vg_fail(VG_DEVICE_ERROR,
          "The kernel needs the SPIR-V capability %d, which vulkgrad does not turn on. "
          "?ag_kernel lists what a kernel may use.",
          number);
}

static void check_needs(const vg_kernel_source *source) {
  static const char *const sides[] = {"threads along x", "threads along y", "threads along z"};
  const double *size = source->group_size;
  for (int i = 0; i < 3; i++) require_within(size[i], gpu.has.largest_group[i], sides[i]);
  require_within(size[0] * size[1] * size[2], gpu.has.most_threads, "threads in a group");
  require_within(source->shared_bytes, gpu.has.shared_bytes, "bytes of shared memory");
  require_within(source->binding_count, gpu.has.most_bindings, "buffers");
  for (int i = 0; i < source->capability_count; i++) require_capability(source->capabilities[i]);
}

static loaded_kernel *compile(const vg_kernel_source *source, const vg_kernel *kernel) {
  check_needs(source);
  loaded_kernel *k = vg_calloc(1, sizeof *k + source->code_bytes);
  k->kernel = *kernel;
  k->code_bytes = source->code_bytes;
  memcpy(k->code, source->code, source->code_bytes);
  k->job.source = (gpu_source){k->code, .word_count = k->code_bytes / sizeof *k->code,
                               .entry_point = source->entry_point, .is_users = true};
  k->job.kernel.binding_count = source->binding_count;
  for (int i = 0; i < 3; i++) k->job.kernel.group_size[i] = (uint32_t)source->group_size[i];
  gpu_compile_now(&k->job);
  const gpu_status status = k->job.status;
  if (status.kind != GPU_OK) {
    char log[sizeof(gpu_compilation)];
    snprintf(log, sizeof log, "%s", k->job.log ? k->job.log : "");
    gpu_job_close(&k->job);
    free(k);
    gpu_fail(status, "compiling this kernel", log);
  }
  k->next = loaded;
  return loaded = k;
}

const vg_kernel *gpu_load_kernel(const vg_kernel_source *source, const uint32_t *groups) {
  gpu_require_device();
  const uint32_t *most = gpu.has.most_groups;
  for (int i = 0; i < 3; i++) {
    if (groups[i] <= most[i]) continue;
    vg_fail(VG_VALUE_ERROR, "`groups` has %u along %c, but this GPU's limit is %u.", groups[i],
            "xyz"[i], most[i]);
  }
  vg_kernel kernel;
  snprintf(kernel.name, sizeof kernel.name, "%s", source->name);
  for (const loaded_kernel *k = loaded; k; k = k->next) {
    if (k->code_bytes == source->code_bytes && strcmp(k->kernel.name, kernel.name) == 0 &&
        memcmp(k->code, source->code, k->code_bytes) == 0)
      return &k->kernel;
  }
  return &compile(source, &kernel)->kernel;
}

// Storage is padded, so whole words fit, and an empty tensor can have the range that it must.
static gpu_range binding_of(const vg_tensor *x, int number) {
  const size_t bytes = vg_round_up(vg_max(1, (int64_t)vg_bytes(x)), 4);
  if (bytes <= gpu.has.largest_binding) return gpu_range_of(x, 0, bytes);
  vg_fail(VG_MEMORY_ERROR,
          "The tensor for binding %d has %.0f bytes, but this GPU lets a kernel bind %.0f.", number,
          (double)bytes, (double)gpu.has.largest_binding);
}

void gpu_lower_launch(gpu_work *work, const vg_node *node) {
  const vg_launch *wished = &node->launch;
  for (int i = 0; i < vg_input_count(node); i++)
    work->bindings[i] = binding_of(&vg_inputs(node)[i], i);
  gpu_launch *launch = &work->launch[work->launch_count++];
  *launch = (gpu_launch){&((const loaded_kernel *)wished->kernel)->job.kernel, .pieces = 1};
  memcpy(launch->groups, wished->groups, sizeof launch->groups);
  memcpy(launch->words, wished->arguments, sizeof launch->words);
}

void gpu_user_kernels_close(void) {
  while (loaded) {
    loaded_kernel *k = loaded;
    loaded = k->next;
    gpu_job_close(&k->job);
    free(k);
  }
}
