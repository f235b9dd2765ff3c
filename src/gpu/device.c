#include "gpu/device.h"

#include <pthread.h>

gpu_device gpu;
static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

void gpu_lock_driver(void) { pthread_mutex_lock(&driver_lock); }
void gpu_unlock_driver(void) { pthread_mutex_unlock(&driver_lock); }

void gpu_require_device(void) {
  if (vg_in_forked_child()) {
    vg_fail(VG_DEVICE_ERROR, "A forked process cannot use the GPU. Move tensors to the CPU before "
                             "the fork, or use separate R processes.");
  }
  if (!gpu.driver) vg_fail(VG_DEVICE_ERROR, "The GPU is not open. Call ag_device(\"gpu\") first.");
  if (gpu.lost) {
    vg_fail(VG_DEVICE_ERROR, "The GPU was lost, and its tensors with it. The CPU still works; "
                             "restart R to use the GPU again.");
  }
}

void gpu_fail(gpu_status status, const char *doing, const char *details) {
  if (status.kind == GPU_LOST) gpu.lost = true;
  vg_fail(status.kind == GPU_NO_MEMORY ? VG_MEMORY_ERROR : VG_DEVICE_ERROR,
          "The GPU failed while %s: %s (%s code %d).%s%s%s", doing, status.reason, gpu.driver->name,
          status.code,
          gpu.lost ? " It is lost. The CPU still works; restart R to use the GPU again." : "",
          details[0] ? "\n" : "", details);
}
