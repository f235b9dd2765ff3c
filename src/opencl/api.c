#include "opencl/api.h"

#include <string.h>

#include "core/library.h"

typedef cl_result platform_lister(uint32_t, cl_object *, uint32_t *);

cl_api cl;

static const char *const loader_names[] = {
#ifdef _WIN32
    "OpenCL.dll",
#else
    "libOpenCL.so.1", "libOpenCL.so",
#endif
    NULL};

gpu_status cl_status(cl_result result) {
  switch (result) {
  case 0: return GPU_SUCCESS;
  case CL_MEM_OBJECT_ALLOCATION_FAILURE:
  case CL_OUT_OF_HOST_MEMORY: return (gpu_status){GPU_NO_MEMORY, result, "out of memory"};
  case -2: return (gpu_status){GPU_FAILED, result, "the device is not available"};
  case -5: return (gpu_status){GPU_FAILED, result, "out of resources"};
  case -11: return (gpu_status){GPU_FAILED, result, "the compiler refused the kernel"};
  case -54: return (gpu_status){GPU_FAILED, result, "the kernel's group is too large"};
  default: return (gpu_status){GPU_FAILED, result, "the driver reports an error"};
  }
}

// False if one is missing, as in a loader older than OpenCL 2.0.
static bool take_from_loader(cl_api *api, void *loader) {
  bool is_whole = true;
#define X(result, name, place, parameters)                                                         \
  api->name = (result(*) parameters)vg_find_function(loader, "cl" #name);                          \
  is_whole &= api->name != NULL;
  CL_FUNCTIONS(X)
#undef X
  return is_whole;
}

static void take_from_vendor(cl_api *api) {
  const vg_function *table = *(const vg_function *const *)api->platform;
#define X(result, name, place, parameters) api->name = (result(*) parameters)table[place];
  CL_FUNCTIONS(X)
#undef X
}

static bool has_nvidia(const cl_api *platforms, int count) {
  for (const cl_api *p = platforms; p < platforms + count; p++) {
    char name[256] = "";
    p->GetPlatformInfo(p->platform, CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
    if (strstr(name, "NVIDIA")) return true;
  }
  return false;
}

// Containers often have NVIDIA's library, but no loader, or no file that names the library to it.
static bool find_nvidia(cl_api *api) {
  void *library = vg_open_library("libnvidia-opencl.so.1");
  const vg_function finder =
      library ? vg_find_function(library, "clGetExtensionFunctionAddress") : NULL;
  if (!finder) return false;
  platform_lister *list = ((platform_lister * (*)(const char *)) finder)("clIcdGetPlatformIDsKHR");
  uint32_t count = 0;
  *api = (cl_api){0};
  if (!list || list(1, &api->platform, &count) || count == 0) return false;
  take_from_vendor(api);
  return true;
}

const char *cl_find_platforms(cl_api *platforms, int *count) {
  void *loader = vg_open_any_library(loader_names);
  const vg_function list = loader ? vg_find_function(loader, "clGetPlatformIDs") : NULL;
  cl_api api = {0};
  const bool is_usable = list && take_from_loader(&api, loader);
  cl_object found[CL_MAX_PLATFORMS];
  uint32_t listed = 0;
  if (!is_usable || ((platform_lister *)list)(CL_MAX_PLATFORMS - 1, found, &listed)) listed = 0;
  for (*count = 0; *count < vg_min(listed, CL_MAX_PLATFORMS - 1); ++*count) {
    platforms[*count] = api;
    platforms[*count].platform = found[*count];
  }
  if (!has_nvidia(platforms, *count)) *count += find_nvidia(&platforms[*count]);
  if (*count > 0) return NULL;
  if (!loader) {
    return "the OpenCL loader was not found. It comes with the GPU's driver (Debian, Ubuntu: `apt "
           "install ocl-icd-libopencl1`)";
  }
  return is_usable ? "no OpenCL driver was found. Install your GPU's"
                   : "the OpenCL loader is older than OpenCL 2.0. Update it";
}
