#include "vulkan/api.h"

#include "core/library.h"

vk_functions vk;
static PFN_vkGetInstanceProcAddr look_up;

static const char *const loader_names[] = {
#if defined(_WIN32)
    "vulkan-1.dll",
#elif defined(__APPLE__)
    "libvulkan.dylib",
    "libvulkan.1.dylib",
    "/usr/local/lib/libvulkan.dylib",
    "/opt/homebrew/lib/libvulkan.dylib",
    "libMoltenVK.dylib",
    "/opt/homebrew/lib/libMoltenVK.dylib",
    "/usr/local/lib/libMoltenVK.dylib",
#else
    "libvulkan.so.1", "libvulkan.so",
#endif
    NULL};

bool vk_load_global_functions(void) {
  void *library = vg_open_any_library(loader_names);
  if (!library) return false;
  look_up = (PFN_vkGetInstanceProcAddr)vg_find_function(library, "vkGetInstanceProcAddr");
  if (!look_up) return false;
#define X(name) vk.name = (PFN_vk##name)look_up(NULL, "vk" #name);
  VK_GLOBAL_FUNCTIONS(X)
#undef X
  return true;
}

void vk_load_instance_functions(VkInstance instance) {
#define X(name) vk.name = (PFN_vk##name)look_up(instance, "vk" #name);
  VK_INSTANCE_FUNCTIONS(X)
#undef X
}

void vk_load_device_functions(VkDevice device) {
#define X(name) vk.name = (PFN_vk##name)vk.GetDeviceProcAddr(device, "vk" #name);
  VK_DEVICE_FUNCTIONS(X)
#undef X
}

static const char *name_of(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY: return "out of host memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of device memory";
  case VK_ERROR_INITIALIZATION_FAILED: return "initialization failed";
  case VK_ERROR_DEVICE_LOST: return "device lost";
  case VK_ERROR_MEMORY_MAP_FAILED: return "memory could not be mapped";
  case VK_ERROR_LAYER_NOT_PRESENT: return "a layer is missing";
  case VK_ERROR_EXTENSION_NOT_PRESENT: return "an extension is missing";
  case VK_ERROR_FEATURE_NOT_PRESENT: return "a feature is missing";
  case VK_ERROR_INCOMPATIBLE_DRIVER: return "no compatible driver";
  case VK_ERROR_TOO_MANY_OBJECTS: return "too many objects";
  default: return "unknown error";
  }
}

gpu_status vk_status(VkResult result) {
  if (result == VK_NOT_READY || result == VK_TIMEOUT) return (gpu_status){GPU_NOT_YET, result, ""};
  if (result >= VK_SUCCESS) return GPU_SUCCESS;
  gpu_status status = {GPU_FAILED, result, name_of(result)};
  if (result == VK_ERROR_DEVICE_LOST) status.kind = GPU_LOST;
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    status.kind = GPU_NO_MEMORY;
  return status;
}
