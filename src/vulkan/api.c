#include "vulkan/api.h"

#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

vk_functions vk;
static PFN_vkGetInstanceProcAddr look_up;

static const char *const loader_names[] = {
#if defined(_WIN32)
    "vulkan-1.dll"
#elif defined(__APPLE__)
    "libvulkan.dylib", "libvulkan.1.dylib", "/usr/local/lib/libvulkan.dylib",
    "/opt/homebrew/lib/libvulkan.dylib", "libMoltenVK.dylib"
#else
    "libvulkan.so.1", "libvulkan.so"
#endif
};

// The library is never closed: drivers leave threads and exit handlers behind.
static void open_loader(const char *name) {
#ifdef _WIN32
  HMODULE library = LoadLibraryA(name);
  FARPROC symbol = library ? GetProcAddress(library, "vkGetInstanceProcAddr") : NULL;
#else
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  void *symbol = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
#endif
  memcpy(&look_up, &symbol, sizeof look_up);
}

bool vk_load_global_functions(void) {
  for (size_t i = 0; !look_up && i < sizeof loader_names / sizeof *loader_names; i++) {
    open_loader(loader_names[i]);
  }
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

const char *vk_result_name(VkResult result) {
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
