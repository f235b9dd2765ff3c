// Stands in for the Vulkan backend in a build without the SDK.
#include "core/backend.h"
#include "vulkan/gpu.h"

static const char *const reason =
    "vulkgrad was built without the Vulkan SDK. Install its headers and glslc (Debian, Ubuntu: "
    "`apt install libvulkan-dev glslc`), then reinstall vulkgrad";

const char *vg_gpu_list(bool validate, const vg_gpu_listing **listings, int *count) {
  (void)validate;
  *listings = NULL;
  *count = 0;
  return reason;
}

const char *vg_gpu_open(int index, const char *cache_folder) {
  (void)index, (void)cache_folder;
  return reason;
}

int vg_gpu_index(void) { return -1; }
bool vg_gpu_is_lost(void) { return false; }
void vg_gpu_close(void) {}

int vg_gpu_validation_messages(const char **text) {
  *text = "";
  return 0;
}

size_t vg_gpu_cached_bytes(const char *path) {
  (void)path;
  return 0;
}

static void admit(size_t bytes) {
  (void)bytes;
  vg_fail(VG_DEVICE_ERROR, "%s.", reason);
}

// No tensor gets past admit(), so nothing else is ever called.
const vg_backend vg_vulkan_backend = {.admit = admit};
