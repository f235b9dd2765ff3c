// NVRTC, which compiles CUDA C: choosing one that suits a GPU and its driver, and calling it.
#ifndef VG_CUDA_NVRTC_H
#define VG_CUDA_NVRTC_H

#include "cuda/search.h"
#include "gpu/driver.h"

typedef struct nvrtc_program_st *nvrtc_program;

// clang-format off
#define NVRTC_FUNCTIONS(X) \
  X(Version, (int *, int *)) \
  X(GetNumSupportedArchs, (int *)) \
  X(GetSupportedArchs, (int *)) \
  X(CreateProgram, (nvrtc_program *, const char *, const char *, int, const char *const *, \
                    const char *const *)) \
  X(CompileProgram, (nvrtc_program, int, const char *const *)) \
  X(GetProgramLogSize, (nvrtc_program, size_t *)) \
  X(GetProgramLog, (nvrtc_program, char *)) \
  X(GetCUBINSize, (nvrtc_program, size_t *)) \
  X(GetCUBIN, (nvrtc_program, char *)) \
  X(GetPTXSize, (nvrtc_program, size_t *)) \
  X(GetPTX, (nvrtc_program, char *)) \
  X(DestroyProgram, (nvrtc_program *))
// clang-format on

// An architecture is 10 * major + minor of a compute capability.
typedef struct {
#define X(name, parameters) int(*name) parameters;
  NVRTC_FUNCTIONS(X)
#undef X
  char path[CU_MAX_PATH];
  int major, minor, architecture;
  bool makes_ptx; // for the driver to finish, since this NVRTC does not know the GPU
} cu_compiler;

// False if there is none. `problem` then says why, and how to get one.
bool cu_choose_compiler(int architecture, int driver_version, cu_compiler *compiler, char *problem,
                        size_t room);
// Its version and its options.
// Only code for Hopper itself has them, and they are left to NVRTC 12.4 or later.
bool cu_has_warpgroups(const cu_compiler *compiler);
void cu_describe_compiler(const cu_compiler *compiler, char *text, size_t room);
// Sets `binary`, or after a failure `log`.
gpu_status cu_run_compiler(const cu_compiler *compiler, const char *text,
                           gpu_compilation *compilation);

#endif
