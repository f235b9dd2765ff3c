// Stands in for the GPU backend in a build without its shaders.
#include "core/backend.h"
#include "gpu/gpu.h"

static const char *const reason =
    "vulkgrad was built without the Vulkan SDK, which compiles the kernels for every driver. "
    "Install its headers and glslc (Debian, Ubuntu: `apt install libvulkan-dev glslc`), then "
    "reinstall vulkgrad";

const char *vg_gpu_obstacle(void) { return reason; }

const char *vg_gpu_list(vg_driver driver, const gpu_listing **listings, int *count) {
  (void)driver;
  *listings = NULL;
  *count = 0;
  return reason;
}

const char *vg_gpu_open(vg_driver driver, int index, const char *cache_folder) {
  (void)driver, (void)index, (void)cache_folder;
  return reason;
}

int vg_gpu_index(vg_driver *driver) {
  *driver = VG_DRIVER_vulkan;
  return -1;
}

void vg_gpu_close(void) {}
const char *vg_gpu_validation_messages(void) { return ""; }

static void admit(size_t bytes) {
  (void)bytes;
  vg_fail(VG_DEVICE_ERROR, "%s.", reason);
}

// No tensor gets past admit(), so nothing else is ever called.
const vg_backend vg_gpu_backend = {.admit = admit};
