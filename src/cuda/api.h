// The part of CUDA's driver API that we use, declared here so that the build needs no SDK.
#ifndef VG_CUDA_API_H
#define VG_CUDA_API_H

#include "gpu/driver.h"

// Versions are 1000 * major + 10 * minor.
#define CU_OLDEST_DRIVER 11040
#define CU_MAJOR(version) ((version) / 1000)
#define CU_MINOR(version) ((version) % 1000 / 10)

typedef int cu_result;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphNode_st *cu_node;
typedef struct CUgraphExec_st *cu_graph_exec;

// CUDA_KERNEL_NODE_PARAMS_v1, which goes with the name cuGraphAddKernelNode.
typedef struct {
  cu_function function;
  unsigned groups[3], group_size[3], dynamic_shared_bytes;
  void **parameters, **extra;
} cu_launch;

typedef struct {
  unsigned char from_port, to_port, type, reserved[5];
} cu_edge;

enum {
  CU_OUT_OF_MEMORY = 2,
  CU_NO_DEVICE = 100,
  CU_JIT_COMPILER_NOT_FOUND = 221,
  CU_JIT_COMPILATION_DISABLED = 223,
  CU_NOT_READY = 600,
  CU_NOT_SUPPORTED = 801
};

// Each of the two sizes is the first of three.
typedef enum {
  CU_MAX_THREADS_PER_BLOCK = 1,
  CU_MAX_BLOCK_DIM_X = 2,
  CU_MAX_GRID_DIM_X = 5,
  CU_MAX_SHARED_MEMORY_PER_BLOCK = 8,
  CU_INTEGRATED = 18,
  CU_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_COMPUTE_CAPABILITY_MINOR = 76,
  CU_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81
} cu_attribute;

enum { CU_NON_BLOCKING = 1, CU_DISABLE_TIMING = 2, CU_RELAXED_CAPTURE = 2 };

// Each has a name, the suffix of its symbol, and parameters. Later drivers keep these symbols.
// clang-format off
#define CU_FUNCTIONS(X) \
  X(DriverGetVersion, , (int *)) \
  X(GetErrorString, , (cu_result, const char **)) \
  X(Init, , (unsigned)) \
  X(DeviceGetCount, , (int *)) \
  X(DeviceGet, , (int *, int)) \
  X(DeviceGetName, , (char *, int, int)) \
  X(DeviceGetAttribute, , (int *, int, int)) \
  X(DeviceTotalMem, _v2, (size_t *, int)) \
  X(DevicePrimaryCtxRetain, , (cu_context *, int)) \
  X(DevicePrimaryCtxRelease, _v2, (int)) \
  X(CtxPushCurrent, _v2, (cu_context)) \
  X(CtxPopCurrent, _v2, (cu_context *)) \
  X(MemGetInfo, _v2, (size_t *, size_t *)) \
  X(MemAlloc, _v2, (cu_address *, size_t)) \
  X(MemFree, _v2, (cu_address)) \
  X(MemHostAlloc, , (void **, size_t, unsigned)) \
  X(MemFreeHost, , (void *)) \
  X(MemcpyHtoDAsync, _v2, (cu_address, const void *, size_t, cu_stream)) \
  X(MemcpyDtoHAsync, _v2, (void *, cu_address, size_t, cu_stream)) \
  X(ModuleLoadData, , (cu_module *, const void *)) \
  X(ModuleGetFunction, , (cu_function *, cu_module, const char *)) \
  X(ModuleUnload, , (cu_module)) \
  X(LaunchKernel, , (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                     unsigned, cu_stream, void **, void **)) \
  X(StreamCreate, , (cu_stream *, unsigned)) \
  X(StreamSynchronize, , (cu_stream)) \
  X(StreamBeginCapture, _v2, (cu_stream, int)) \
  X(StreamEndCapture, , (cu_stream, cu_graph *)) \
  X(StreamDestroy, _v2, (cu_stream)) \
  X(EventCreate, , (cu_event *, unsigned)) \
  X(EventRecord, , (cu_event, cu_stream)) \
  X(EventQuery, , (cu_event)) \
  X(EventElapsedTime, , (float *, cu_event, cu_event)) \
  X(EventDestroy, _v2, (cu_event)) \
  X(GraphCreate, , (cu_graph *, unsigned)) \
  X(GraphAddKernelNode, , (cu_node *, cu_graph, const cu_node *, size_t, const cu_launch *)) \
  X(GraphAddEmptyNode, , (cu_node *, cu_graph, const cu_node *, size_t)) \
  X(GraphAddChildGraphNode, , (cu_node *, cu_graph, const cu_node *, size_t, cu_graph)) \
  X(GraphInstantiateWithFlags, , (cu_graph_exec *, cu_graph, unsigned long long)) \
  X(GraphLaunch, , (cu_graph_exec, cu_stream)) \
  X(GraphExecDestroy, , (cu_graph_exec)) \
  X(GraphDestroy, , (cu_graph))
// clang-format on

typedef struct {
#define X(name, suffix, parameters) cu_result(*name) parameters;
  CU_FUNCTIONS(X)
#undef X
  // Null before CUDA 12.3.
  cu_result (*GraphAddDependencies)(cu_graph, const cu_node *, const cu_node *, const cu_edge *,
                                    size_t);
  bool starts_early; // whether the open device's kernels may, in a graph
  int version;
  cu_context context; // of the open device
} cu_api;

extern cu_api cu;

// Loads and starts the driver. Returns NULL, or why that failed.
const char *cu_start(void);
gpu_status cu_status(cu_result result);

// Calls that need the context go between these. Other packages keep the one that they made current.
static inline cu_result cu_enter(void) { return cu.CtxPushCurrent(cu.context); }
gpu_status cu_leave(cu_result result);

#endif
