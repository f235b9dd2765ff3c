// The part of OpenCL that the driver uses, declared here so that building needs no SDK.
#ifndef VG_OPENCL_API_H
#define VG_OPENCL_API_H

#include "gpu/driver.h"

typedef int32_t cl_result;
typedef struct cl_opaque *cl_object; // a platform, a device, a context, a queue, and so on

enum {
  CL_DEVICE_IS_GPU = 4,
  CL_QUEUE_PROFILING_ENABLE = 2,
  CL_MEM_READ_WRITE = 1,
  CL_MEM_ALLOC_HOST_PTR = 16,
  CL_MAP_READ_WRITE = 3,
  CL_OUT_OF_HOST_MEMORY = -6,
  CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  CL_PLATFORM_VERSION = 0x901,
  CL_PLATFORM_NAME = 0x902,
  CL_DEVICE_TYPE = 0x1000,
  CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
  CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
  CL_DEVICE_ADDRESS_BITS = 0x100D,
  CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
  CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
  CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  CL_DEVICE_COMPILER_AVAILABLE = 0x1028,
  CL_DEVICE_NAME = 0x102B,
  CL_DRIVER_VERSION = 0x102D,
  CL_DEVICE_VERSION = 0x102F,
  CL_DEVICE_DOUBLE_FP_CONFIG = 0x1032,
  CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
  CL_DEVICE_SVM_CAPABILITIES = 0x1053,
  CL_CONTEXT_PLATFORM = 0x1084,
  CL_PROGRAM_BINARY_SIZES = 0x1165,
  CL_PROGRAM_BINARIES = 0x1166,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6,
  CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
  CL_PROFILING_COMMAND_END = 0x1283
};

#define CL_ASKING uint32_t, size_t, void *, size_t *
#define CL_EVENTS uint32_t, const cl_object *, cl_object *

// Each has a result, a name, its place in a vendor's dispatch table, and parameters.
// clang-format off
#define CL_FUNCTIONS(X) \
  X(cl_result, GetPlatformInfo, 1, (cl_object, CL_ASKING)) \
  X(cl_result, GetDeviceIDs, 2, (cl_object, uint64_t, uint32_t, cl_object *, uint32_t *)) \
  X(cl_result, GetDeviceInfo, 3, (cl_object, CL_ASKING)) \
  X(cl_object, CreateContext, 4, (const intptr_t *, uint32_t, const cl_object *, void (*)(void), \
                                  void *, cl_result *)) \
  X(cl_result, ReleaseContext, 7, (cl_object)) \
  X(cl_object, CreateCommandQueue, 9, (cl_object, cl_object, uint64_t, cl_result *)) \
  X(cl_result, ReleaseCommandQueue, 11, (cl_object)) \
  X(cl_object, CreateBuffer, 14, (cl_object, uint64_t, size_t, void *, cl_result *)) \
  X(cl_result, ReleaseMemObject, 18, (cl_object)) \
  X(cl_object, CreateProgramWithSource, 26, (cl_object, uint32_t, const char *const *, \
                                             const size_t *, cl_result *)) \
  X(cl_object, CreateProgramWithBinary, 27, (cl_object, uint32_t, const cl_object *, \
                                             const size_t *, void *const *, cl_result *, \
                                             cl_result *)) \
  X(cl_result, ReleaseProgram, 29, (cl_object)) \
  X(cl_result, BuildProgram, 30, (cl_object, uint32_t, const cl_object *, const char *, \
                                  void (*)(void), void *)) \
  X(cl_result, GetProgramInfo, 32, (cl_object, CL_ASKING)) \
  X(cl_result, GetProgramBuildInfo, 33, (cl_object, cl_object, CL_ASKING)) \
  X(cl_object, CreateKernel, 34, (cl_object, const char *, cl_result *)) \
  X(cl_result, ReleaseKernel, 37, (cl_object)) \
  X(cl_result, SetKernelArg, 38, (cl_object, uint32_t, size_t, const void *)) \
  X(cl_result, GetEventInfo, 42, (cl_object, CL_ASKING)) \
  X(cl_result, ReleaseEvent, 44, (cl_object)) \
  X(cl_result, GetEventProfilingInfo, 45, (cl_object, CL_ASKING)) \
  X(cl_result, Flush, 46, (cl_object)) \
  X(cl_result, Finish, 47, (cl_object)) \
  X(void *, EnqueueMapBuffer, 56, (cl_object, cl_object, uint32_t, uint64_t, size_t, size_t, \
                                   CL_EVENTS, cl_result *)) \
  X(cl_result, EnqueueUnmapMemObject, 58, (cl_object, cl_object, void *, CL_EVENTS)) \
  X(cl_result, EnqueueNDRangeKernel, 59, (cl_object, cl_object, uint32_t, const size_t *, \
                                          const size_t *, const size_t *, CL_EVENTS)) \
  X(cl_result, EnqueueMarkerWithWaitList, 105, (cl_object, CL_EVENTS)) \
  X(void *, SVMAlloc, 126, (cl_object, uint64_t, size_t, uint32_t)) \
  X(void, SVMFree, 127, (cl_object, void *)) \
  X(cl_result, EnqueueSVMMemcpy, 129, (cl_object, uint32_t, void *, const void *, size_t, \
                                       CL_EVENTS)) \
  X(cl_result, SetKernelExecInfo, 135, (cl_object, uint32_t, size_t, const void *))
// clang-format on

typedef struct {
#define X(result, name, place, parameters) result(*name) parameters;
  CL_FUNCTIONS(X)
#undef X
  cl_object platform, device, context;
} cl_api;

// Of the open device.
extern cl_api cl;

#define CL_MAX_PLATFORMS 16

// Fills in each platform and its functions. Returns NULL, or why there is none.
const char *cl_find_platforms(cl_api *platforms, int *count);
gpu_status cl_status(cl_result result);

#endif
