// The CUDA driver's table, with its devices and their memory.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cublas.h"
#include "cuda/graph.h"
#include "cuda/stream.h"

#define EARLY_START_ARCHITECTURE 90
#define OLDEST_ARCHITECTURE 50
#define OLDEST_WITH_TENSOR_CORES 80 // of the shape that kernels use, and for bf16

typedef struct {
  int handle, architecture;
  size_t memory;
  cu_compiler compiler;
  char problem[CU_MAX_PATH + 512]; // empty if it is usable
} device;

static device *devices;
static const device *opened;
static void *staging;

static uint32_t attribute(const device *d, int which) {
  int value = 0;
  cu.DeviceGetAttribute(&value, which, d->handle);
  return value;
}

static void find_compiler(device *d) {
  for (const device *earlier = devices; earlier < d; earlier++) {
    if (earlier->architecture != d->architecture) continue;
    d->compiler = earlier->compiler;
    memcpy(d->problem, earlier->problem, sizeof d->problem);
    return;
  }
  if (d->architecture < OLDEST_ARCHITECTURE) {
    snprintf(d->problem, sizeof d->problem, "its compute capability is below 5.0");
  } else {
    cu_choose_compiler(d->architecture, cu.version, &d->compiler, d->problem, sizeof d->problem);
  }
}

static cu_result describe(int index, gpu_listing *listing) {
  device *d = &devices[index];
  *listing = (gpu_listing){0};
  cu_result result = cu.DeviceGet(&d->handle, index);
  if (!result) result = cu.DeviceGetName(listing->name, sizeof listing->name - 1, d->handle);
  if (!result) result = cu.DeviceTotalMem(&d->memory, d->handle);
  if (result) return result;
  d->architecture = (int)(10 * attribute(d, CU_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(d, CU_COMPUTE_CAPABILITY_MINOR));
  find_compiler(d);
  listing->type = attribute(d, CU_INTEGRATED) ? GPU_INTEGRATED : GPU_DISCRETE;
  listing->memory = (double)d->memory;
  snprintf(listing->api_version, sizeof listing->api_version, "%d.%d", CU_MAJOR(cu.version),
           CU_MINOR(cu.version));
  if (*d->problem) {
    listing->unusable = d->problem;
    snprintf(listing->driver, sizeof listing->driver, "NVIDIA");
  } else {
    snprintf(listing->driver, sizeof listing->driver, "NVIDIA, with NVRTC %d.%d (%.400s)",
             d->compiler.major, d->compiler.minor, d->compiler.path);
  }
  return 0;
}

static const char *list(gpu_listing *listings, int *count) {
  static char failure[256];
  *count = 0;
  const char *problem = cu_start();
  if (problem) return problem;
  int found = 0;
  cu_result result = cu.DeviceGetCount(&found);
  found = (int)vg_min(found, GPU_MAX_DEVICES);
  free(devices);
  devices = calloc(found, sizeof *devices);
  if (!devices) result = CU_OUT_OF_MEMORY;
  for (int i = 0; i < found && !result; i++) result = describe(i, &listings[i]);
  if (!result) {
    *count = found;
    return NULL;
  }
  snprintf(failure, sizeof failure, "NVIDIA's driver cannot describe its GPUs: %s (CUDA error %d)",
           cu_status(result).reason, result);
  return failure;
}

static gpu_traits traits_of(const device *d) {
  const char *why_not = d->compiler.architecture < OLDEST_WITH_TENSOR_CORES
                            ? "under CUDA they need compute capability 8.0 or later"
                            : NULL;
  const gpu_tensor_cores tensor_cores = {why_not, 16,   16,
                                         16,      true, cu_has_warpgroups(&d->compiler)};
  gpu_traits traits = {.most_threads = attribute(d, CU_MAX_THREADS_PER_BLOCK),
                       .shared_bytes = attribute(d, CU_MAX_SHARED_MEMORY_PER_BLOCK),
                       .shared_bytes_of_unit =
                           attribute(d, CU_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
                       .most_bindings = VG_MAX_BINDINGS,
                       .subgroup_size = spv_subgroup_size(SPV_CUDA),
                       .least_subgroup_size = spv_subgroup_size(SPV_CUDA),
                       .largest_buffer = d->memory,
                       .largest_binding = UINT32_MAX,
                       .has_timer = true,
                       .keeps_nan = true,
                       .checks_bounds = true,
                       .f16 = tensor_cores,
                       .bf16 = tensor_cores};
  for (int axis = 0; axis < 3; axis++) {
    traits.largest_group[axis] = attribute(d, CU_MAX_BLOCK_DIM_X + axis);
    traits.most_groups[axis] = attribute(d, CU_MAX_GRID_DIM_X + axis);
  }
  cu.starts_early = cu.GraphAddDependencies && d->compiler.architecture >= EARLY_START_ARCHITECTURE;
  cu_describe_compiler(&d->compiler, traits.compiler, sizeof traits.compiler);
  return traits;
}

static gpu_status open_device(int index, gpu_traits *traits) {
  const device *d = &devices[index];
  if (*d->problem) return (gpu_status){GPU_FAILED, 0, d->problem};
  cu_result result = cu.DevicePrimaryCtxRetain(&cu.context, d->handle);
  if (result) return cu_status(result);
  opened = d;
  result = cu_enter();
  if (result) return cu_status(result);
  result = cu_open_stream();
  if (!result) result = cu.MemHostAlloc(&staging, GPU_STAGING_BYTES, 0);
  *traits = traits_of(d);
  traits->staging = staging;
  return cu_leave(result);
}

// Errors are ignored: the device may be lost, and at exit the driver may have ended first.
static void close_device(void) {
  if (!opened) return;
  const bool has_entered = !cu_enter();
  cu_close_stream();
  cu_close_cublas();
  if (staging) cu.MemFreeHost(staging);
  if (has_entered) cu_leave(0);
  cu.DevicePrimaryCtxRelease(opened->handle);
  cu.context = NULL;
  staging = NULL;
  opened = NULL;
}

static bool has_capability(int capability) { return spv_has_capability(SPV_CUDA, capability); }

static gpu_status allocate(size_t bytes, gpu_buffer *buffer) {
  cu_address address = 0;
  const cu_result result = cu_enter();
  const gpu_status status = result ? cu_status(result) : cu_leave(cu.MemAlloc(&address, bytes));
  if (status.kind == GPU_OK) *buffer = (gpu_buffer){.address = address};
  return status;
}

static void release(gpu_buffer *buffer) {
  if (buffer->address && !cu_enter()) cu_leave(cu.MemFree(buffer->address));
  buffer->address = 0;
}

static double free_memory(void) {
  size_t unused = 0, total = 0;
  if (cu_enter() || cu_leave(cu.MemGetInfo(&unused, &total)).kind != GPU_OK) return NAN;
  return (double)unused;
}

static gpu_status compile(const gpu_source *source, gpu_compilation *compilation,
                          gpu_kernel *kernel) {
  return cu_compile(&opened->compiler, source->text, compilation, kernel);
}

static void unload(gpu_kernel *kernel) {
  cu_kernel *handle = kernel->handle;
  if (handle && !cu_enter()) {
    cu_free_product(handle->product);
    cu_unload_kernel(handle);
    cu_leave(0);
  }
  free(handle);
  kernel->handle = NULL;
}

const gpu_driver vg_cuda_driver = {.name = "cuda",
                                   .language = GPU_CUDA_C,
                                   .follows_edges = true,
                                   .list = list,
                                   .open = open_device,
                                   .close = close_device,
                                   .has_capability = has_capability,
                                   .allocate = allocate,
                                   .release = release,
                                   .free_memory = free_memory,
                                   .compile = compile,
                                   .unload = unload,
                                   .submit = cu_submit,
                                   .wait = cu_wait,
                                   .read_stamps = cu_read_stamps,
                                   .record = cu_record,
                                   .discard = cu_discard,
                                   .load_library = cu_load_cublas,
                                   .prepare_product = cu_prepare_product};
