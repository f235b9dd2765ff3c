#include <stdio.h>

#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "gpu/kernel_cache.h"
#include "gpu/library.h"
#include "gpu/memory.h"
#include "gpu/pipeline.h"
#include "gpu/recording.h"
#include "gpu/submitter.h"
#include "gpu/user_kernel.h"

static const gpu_driver *const drivers[VG_DRIVER_COUNT] = {
#define DRIVER(name, title) &vg_##name##_driver,
#include "gpu/drivers.def"
#undef DRIVER
};

static struct {
  int count;
  gpu_listing listings[GPU_MAX_DEVICES];
} found[VG_DRIVER_COUNT];

static vg_driver open_driver;
static bool is_shut_down;

int vg_gpu_index(vg_driver *driver) {
  *driver = open_driver;
  return gpu.driver ? (int)(gpu.listing - found[open_driver].listings) : -1;
}

const char *vg_gpu_obstacle(void) {
  if (is_shut_down) return "R is shutting down";
  if (gpu.lost) return "the GPU was lost. Restart R to use it again";
  if (!vg_in_forked_child()) return NULL;
  return "a forked process cannot use the GPU. Use the CPU there, or separate R processes";
}

const char *vg_gpu_list(vg_driver driver, const gpu_listing **listings, int *count) {
  const char *problem = vg_gpu_obstacle();
  if (!problem && found[driver].count == 0)
    problem = drivers[driver]->list(found[driver].listings, &found[driver].count);
  *listings = found[driver].listings;
  *count = problem ? 0 : found[driver].count;
  return problem;
}

// The least that Vulkan 1.2 guarantees.
static void lower_to_minimum(gpu_traits *has) {
  for (int axis = 0; axis < 3; axis++) {
    has->most_groups[axis] = 65535;
    has->largest_group[axis] = axis < 2 ? 128 : 64;
  }
  has->most_threads = 128;
  has->shared_bytes = 16384;
  has->most_bindings = 4;
  has->largest_binding = 1 << 27;
  has->largest_buffer = 1 << 30;
  has->least_subgroup_size = 0;
  has->has_timer = false;
  has->f16.why_not = has->bf16.why_not = "VULKGRAD_MINIMAL_DEVICE is set";
}

static void derive_limits(void) {
  if (vg_is_switched_on("VULKGRAD_MINIMAL_DEVICE")) lower_to_minimum(&gpu.has);
  gpu.group_size = gpu.has.most_threads >= 256 && gpu.has.largest_group[0] >= 256 ? 256 : 128;
  gpu.guard_bytes = vg_is_switched_on("VULKGRAD_GUARD") ? GPU_GUARD_BYTES : 0;
  // A shader's byte offsets may be computed in 32 bits.
  const uint64_t reach = (uint64_t)1 << (SIZE_MAX > UINT32_MAX ? 32 : 30);
  const uint64_t largest = gpu.has.largest_buffer < reach ? gpu.has.largest_buffer : reach;
  // A multiple of 256, as every size class is, so that what follows in a block stays aligned.
  gpu.buffer_limit = (size_t)largest / 256 * 256 - 2 * gpu.guard_bytes;
}

const char *vg_gpu_open(vg_driver driver, int index, const char *cache_folder) {
  static char problem[256];
  gpu = (gpu_device){drivers[driver], .listing = &found[driver].listings[index]};
  gpu_status status = gpu.driver->open(index, &gpu.has);
  if (status.kind == GPU_OK) status = GPU_CREATING(status);
  if (status.kind == GPU_OK) {
    open_driver = driver;
    derive_limits();
    gpu_kernel_cache_open(cache_folder);
    return NULL;
  }
  gpu.driver->close();
  gpu = (gpu_device){0};
  snprintf(problem, sizeof problem,
           "the driver could not open the device (%s). Close other programs that use it, or update "
           "the driver",
           status.reason);
  return problem;
}

// Work that has not reached the driver is dropped, since nobody can read its results.
static void close_device(void) {
  gpu_compilers_close();
  gpu_submitter_close();
  gpu_kernel_cache_close();
  gpu_recordings_close();
  gpu_user_kernels_close();
  gpu_pipelines_close();
  gpu_library_close();
  gpu_memory_close();
  gpu.driver->close();
  gpu = (gpu_device){0};
}

void vg_gpu_close(void) {
  if (vg_in_forked_child()) return;
  if (gpu.driver) close_device();
  for (int i = 0; i < VG_DRIVER_COUNT; i++) {
    if (drivers[i]->shut_down) drivers[i]->shut_down();
  }
  is_shut_down = true;
}

const char *vg_gpu_validation_messages(void) {
  return gpu.driver && gpu.driver->complaints ? gpu.driver->complaints() : "";
}
