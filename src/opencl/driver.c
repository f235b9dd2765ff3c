// The OpenCL driver's table, with its devices.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl/kernel.h"
#include "opencl/memory.h"
#include "opencl/queue.h"
#include "spirv/print.h"

enum { FLOAT64_CAPABILITY = 10 };

typedef struct {
  const cl_api *api;
  cl_object handle;
  cl_compiler compiler;
} device;

static cl_api platforms[CL_MAX_PLATFORMS];
static device devices[GPU_MAX_DEVICES];
static const device *opened;

// These are 0 or empty where the device has no answer. Every host here is little-endian.
static uint64_t number(const device *d, uint32_t which) {
  uint64_t value = 0;
  return d->api->GetDeviceInfo(d->handle, which, sizeof value, &value, NULL) ? 0 : value;
}

typedef struct {
  char at[256];
} text;

static text text_of(cl_result (*ask)(cl_object, CL_ASKING), cl_object subject, uint32_t which) {
  text value = {""};
  return ask(subject, which, sizeof value.at - 1, value.at, NULL) ? (text){""} : value;
}

static const char *why_unusable(const device *d) {
  if (!number(d, CL_DEVICE_SVM_CAPABILITIES))
    return "it lacks OpenCL's shared virtual memory. Update its driver";
  if (number(d, CL_DEVICE_ADDRESS_BITS) != 8 * sizeof(void *))
    return "its addresses are not as wide as R's";
  if (number(d, CL_DEVICE_MAX_WORK_GROUP_SIZE) < 128) return "its groups hold under 128 threads";
  return number(d, CL_DEVICE_COMPILER_AVAILABLE) ? NULL : "its driver has no compiler";
}

static void describe(device *d, gpu_listing *listing) {
  const cl_api *api = d->api;
  const text platform = text_of(api->GetPlatformInfo, api->platform, CL_PLATFORM_NAME),
             name = text_of(api->GetDeviceInfo, d->handle, CL_DEVICE_NAME),
             driver = text_of(api->GetDeviceInfo, d->handle, CL_DRIVER_VERSION),
             version = text_of(api->GetDeviceInfo, d->handle, CL_DEVICE_VERSION);
  const bool is_pocl = strcmp(platform.at, "Portable Computing Language") == 0;
  *listing = (gpu_listing){.unusable = why_unusable(d),
                           .memory = (double)number(d, CL_DEVICE_GLOBAL_MEM_SIZE)};
  listing->type = !(number(d, CL_DEVICE_TYPE) & CL_DEVICE_IS_GPU) ? GPU_SOFTWARE
                  : number(d, CL_DEVICE_HOST_UNIFIED_MEMORY)      ? GPU_INTEGRATED
                                                                  : GPU_DISCRETE;
  // PoCL names its device after the processor alone.
  snprintf(listing->name, sizeof listing->name, "%.240s%s", name.at, is_pocl ? " (PoCL)" : "");
  snprintf(listing->driver, sizeof listing->driver, "%s %s", platform.at, driver.at);
  // The version reads "OpenCL 3.0", then the vendor's words.
  const char *digits = version.at + strcspn(version.at, "0123456789");
  snprintf(listing->api_version, sizeof listing->api_version, "%.3s", digits);
  // Fences that reach beyond a group need a later language, except from NVIDIA.
  d->compiler.options = strstr(platform.at, "NVIDIA") ? "-w"
                        : digits[0] == '2'            ? "-w -cl-std=CL2.0"
                                                      : "-w -cl-std=CL3.0";
  // PoCL has a cache of its own, and would compile each kernel again to give a binary.
  d->compiler.gives_binaries = !is_pocl;
  // Each of PoCL's own ways to run barriers on a CPU gets some of our kernels wrong.
  d->compiler.takes_turns = listing->type == GPU_SOFTWARE;
}

static const char *list(gpu_listing *listings, int *count) {
  int platform_count = 0;
  const char *problem = cl_find_platforms(platforms, &platform_count);
  *count = 0;
  for (const cl_api *api = platforms; api < platforms + platform_count; api++) {
    cl_object handles[GPU_MAX_DEVICES];
    uint32_t found = 0;
    if (api->GetDeviceIDs(api->platform, UINT32_MAX, GPU_MAX_DEVICES, handles, &found)) continue;
    for (uint32_t i = 0; i < found && *count < GPU_MAX_DEVICES; i++, ++*count) {
      devices[*count] = (device){api, .handle = handles[i]};
      describe(&devices[*count], &listings[*count]);
    }
  }
  if (*count > 0) return NULL;
  return problem ? problem : "no OpenCL driver has a device. Install your GPU's";
}

static gpu_traits traits_of(const device *d) {
  const char *why_not = "OpenCL does not reach them";
  const gpu_tensor_cores none = {.why_not = why_not};
  const uint64_t largest = number(d, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  gpu_traits traits = {.most_threads = (uint32_t)number(d, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                       .shared_bytes = (uint32_t)number(d, CL_DEVICE_LOCAL_MEM_SIZE),
                       .most_bindings = VG_MAX_BINDINGS,
                       .subgroup_size = spv_subgroup_size(SPV_OPENCL),
                       .least_subgroup_size = spv_subgroup_size(SPV_OPENCL),
                       .largest_buffer = largest - CL_BUFFER_ALIGNMENT,
                       .largest_binding = UINT32_MAX,
                       .has_timer = true,
                       .keeps_nan = true,
                       .lacks_fences = true,
                       .takes_turns = d->compiler.takes_turns,
                       .checks_bounds = true,
                       .f16 = none,
                       .bf16 = none};
  if (!d->compiler.gives_binaries) traits.why_no_binaries = "PoCL has a cache of its own";
  size_t sides[16] = {0};
  cl.GetDeviceInfo(d->handle, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides, NULL);
  for (int axis = 0; axis < 3; axis++) {
    traits.largest_group[axis] = (uint32_t)sides[axis];
    // OpenCL states no limit. Some drivers count threads in 32 bits, and NVIDIA's has CUDA's.
    traits.most_groups[axis] = axis == 0 ? UINT32_MAX / vg_max(1, traits.most_threads) : 65535;
  }
  snprintf(traits.compiler, sizeof traits.compiler, "%s", d->compiler.options);
  return traits;
}

static gpu_status open_device(int index, gpu_traits *traits) {
  opened = &devices[index];
  cl = *opened->api;
  cl.device = opened->handle;
  *traits = traits_of(opened);
  const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)cl.platform, 0};
  cl_result result = 0;
  cl.context = cl.CreateContext(properties, 1, &cl.device, NULL, NULL, &result);
  if (!result) result = cl_open_queue();
  return cl_status(result ? result : cl_open_memory(&traits->staging));
}

static void close_device(void) {
  cl_close_queue();
  cl_close_memory();
  if (cl.context) cl.ReleaseContext(cl.context);
  cl.context = NULL;
}

static bool has_capability(int capability) {
  return spv_has_capability(SPV_OPENCL, capability) &&
         (capability != FLOAT64_CAPABILITY || number(opened, CL_DEVICE_DOUBLE_FP_CONFIG));
}

static double free_memory(void) { return NAN; }

static gpu_status compile(const gpu_source *source, gpu_compilation *compilation,
                          gpu_kernel *kernel) {
  return cl_compile(opened->compiler, source->text, compilation, kernel);
}

const gpu_driver vg_opencl_driver = {.name = "opencl",
                                     .language = GPU_OPENCL_C,
                                     .list = list,
                                     .open = open_device,
                                     .close = close_device,
                                     .has_capability = has_capability,
                                     .allocate = cl_allocate,
                                     .release = cl_release,
                                     .free_memory = free_memory,
                                     .compile = compile,
                                     .unload = cl_unload,
                                     .submit = cl_submit,
                                     .wait = cl_wait,
                                     .read_stamps = cl_read_stamps,
                                     .record = cl_record,
                                     .discard = free};
