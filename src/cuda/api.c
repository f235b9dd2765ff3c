#include "cuda/api.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/library.h"

cu_api cu;

static const char *const driver_names[] = {
#ifdef _WIN32
    "nvcuda.dll",
#else
    "libcuda.so.1",
    "/usr/lib/wsl/lib/libcuda.so.1",        // WSL2
    "/usr/local/nvidia/lib64/libcuda.so.1", // Kubernetes
    "/usr/lib64-nvidia/libcuda.so.1",       // Colab
    "/run/opengl-driver/lib/libcuda.so.1",  // NixOS
#endif
    NULL};

// After one of these, every call in the context fails.
static const cu_result lasting_errors[] = {
    4,   // DEINITIALIZED
    214, // ECC_UNCORRECTABLE
    220, // NVLINK_UNCORRECTABLE
    226, // CONTAINED
    700, // ILLEGAL_ADDRESS
    702, // LAUNCH_TIMEOUT
    709, // CONTEXT_IS_DESTROYED
    710, // ASSERT
    714, // HARDWARE_STACK_ERROR
    715, // ILLEGAL_INSTRUCTION
    716, // MISALIGNED_ADDRESS
    717, // INVALID_ADDRESS_SPACE
    718, // INVALID_PC
    719, // LAUNCH_FAILED
    721, // TENSOR_MEMORY_LEAK
    810, // MPS_CLIENT_TERMINATED
    911, // EXTERNAL_DEVICE
    999  // UNKNOWN, as when the GPU has been reset or has left the bus
};

gpu_status cu_status(cu_result result) {
  if (!result) return GPU_SUCCESS;
  if (result == CU_NOT_READY) return (gpu_status){GPU_NOT_YET, result, "not ready"};
  gpu_status status = {result == CU_OUT_OF_MEMORY ? GPU_NO_MEMORY : GPU_FAILED, result, NULL};
  if (cu.GetErrorString(result, &status.reason) || !status.reason) status.reason = "unknown error";
  for (size_t i = 0; i < sizeof lasting_errors / sizeof *lasting_errors; i++) {
    if (result == lasting_errors[i]) status.kind = GPU_LOST;
  }
  return status;
}

gpu_status cu_leave(cu_result result) {
  cu_context ours;
  cu.CtxPopCurrent(&ours);
  return cu_status(result);
}

// Returns the name of the first that is missing, or NULL.
static const char *find_functions(void *library) {
  const char *missing = NULL;
#define X(name, suffix, parameters)                                                                \
  cu.name = (cu_result(*) parameters)vg_find_function(library, "cu" #name #suffix);                \
  if (!cu.name && !missing) missing = "cu" #name #suffix;
  CU_FUNCTIONS(X)
#undef X
  cu.GraphAddDependencies =
      (cu_result(*)(cu_graph, const cu_node *, const cu_node *, const cu_edge *,
                    size_t))vg_find_function(library, "cuGraphAddDependencies_v2");
  return missing;
}

const char *cu_start(void) {
  static char problem[256];
  void *library = vg_open_any_library(driver_names);
  if (!library) {
    snprintf(problem, sizeof problem, "%s was not found; it comes with NVIDIA's driver",
             driver_names[0]);
    return problem;
  }
  const char *missing = find_functions(library);
  // The toolkit's stub fails here, and cuInit() then says what it is.
  if (cu.DriverGetVersion && !cu.DriverGetVersion(&cu.version) && cu.version < CU_OLDEST_DRIVER) {
    snprintf(problem, sizeof problem,
             "NVIDIA's driver is for CUDA %d.%d; update it to one for CUDA %d.%d or later",
             CU_MAJOR(cu.version), CU_MINOR(cu.version), CU_MAJOR(CU_OLDEST_DRIVER),
             CU_MINOR(CU_OLDEST_DRIVER));
    return problem;
  }
  if (missing) {
    snprintf(problem, sizeof problem, "%s lacks %s(); install NVIDIA's driver again",
             driver_names[0], missing);
    return problem;
  }
  int count = 0;
  cu_result result = cu.Init(0);
  if (!result) result = cu.DeviceGetCount(&count);
  if (result && result != CU_NO_DEVICE) {
    snprintf(problem, sizeof problem, "NVIDIA's driver did not start: %s (CUDA error %d)",
             cu_status(result).reason, result);
    return problem;
  }
  if (count) return NULL;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) return "NVIDIA's driver finds no GPU";
  snprintf(problem, sizeof problem,
           "NVIDIA's driver finds no GPU with CUDA_VISIBLE_DEVICES set to \"%.100s\"", visible);
  return problem;
}
