#include "cuda/nvrtc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/library.h"
#include "cuda/api.h"

#define MAX_ARCHITECTURES 256
#define OLDEST_FOR_CUDA_13 75
#define HOPPER 90
#define MAX_OPTIONS 8

enum { NVRTC_OUT_OF_MEMORY = 1 };

typedef struct {
  int architecture, driver_version;
  cu_compiler *best;
  char refusal[CU_MAX_PATH + 128]; // of the first that did not suit
} choice;

static bool find_functions(void *library, cu_compiler *c) {
#define X(name, parameters)                                                                        \
  c->name = (int(*) parameters)vg_find_function(library, "nvrtc" #name);                           \
  if (!c->name) return false;
  NVRTC_FUNCTIONS(X)
#undef X
  return true;
}

// The newest that it knows and that is no newer than the GPU's, or 0.
static int nearest_architecture(const cu_compiler *c, int wanted) {
  int known[MAX_ARCHITECTURES], count = 0, nearest = 0;
  if (c->GetNumSupportedArchs(&count) || count > MAX_ARCHITECTURES || c->GetSupportedArchs(known)) {
    return 0;
  }
  for (int i = 0; i < count; i++) {
    if (known[i] <= wanted && known[i] > nearest) nearest = known[i];
  }
  return nearest;
}

// Fills in the compiler. Returns NULL, or why it does not suit.
static const char *examine(void *library, const choice *wanted, cu_compiler *c) {
  if (!library) return "cannot be loaded";
  if (!find_functions(library, c) || c->Version(&c->major, &c->minor)) {
    return "is not NVRTC 11.2 or later";
  }
  c->architecture = nearest_architecture(c, wanted->architecture);
  c->makes_ptx = c->architecture != wanted->architecture;
  // A driver loads machine code from all of its major version, but no PTX newer than itself.
  const int version = 1000 * c->major + (c->makes_ptx ? 10 * c->minor : 0);
  if (!c->architecture) return "is too new for this GPU";
  if (version > wanted->driver_version) return "is too new for this driver";
  return cu_load_nvrtc_builtins(c->path, c->major, c->minor) ? NULL
                                                             : "lacks its library nvrtc-builtins";
}

static bool consider(const char *path, void *state) {
  choice *so_far = state;
  void *library = vg_open_library(path);
  if (!library && !strpbrk(path, "/\\")) return false;
  cu_compiler candidate = {0};
  snprintf(candidate.path, sizeof candidate.path, "%s", path);
  const char *flaw = examine(library, so_far, &candidate);
  if (flaw && !*so_far->refusal) {
    snprintf(so_far->refusal, sizeof so_far->refusal, "%s %s", candidate.path, flaw);
  }
  if (flaw) return false;
  if (candidate.architecture > so_far->best->architecture) *so_far->best = candidate;
  return !candidate.makes_ptx;
}

static void advise(const char *cause, int major, char *problem, size_t room) {
  char wheel[64];
  snprintf(wheel, sizeof wheel,
           major >= 13 ? "\"nvidia-cuda-nvrtc==%d.*\"" : "nvidia-cuda-nvrtc-cu%d", major);
  snprintf(problem, room,
           "%s. Get NVRTC %d with `pip install %s`, `conda install -c conda-forge %s=%d` or the "
           "CUDA toolkit. If it is still not found, set VULKGRAD_NVRTC to its folder",
           cause, major, wheel, major >= 12 ? "cuda-nvrtc" : "cudatoolkit", major);
}

bool cu_choose_compiler(int architecture, int driver_version, cu_compiler *compiler, char *problem,
                        size_t room) {
  int major = CU_MAJOR(driver_version);
  if (architecture < OLDEST_FOR_CUDA_13 && major > 12) major = 12;
  *compiler = (cu_compiler){0};
  choice so_far = {architecture, driver_version, compiler, ""};
  cu_search_for_nvrtc(major, consider, &so_far);
  if (compiler->architecture) return true;
  const char *absence = vg_is_switched_on("VULKGRAD_NVRTC")
                            ? "CUDA's compiler NVRTC is not where VULKGRAD_NVRTC says"
                            : "CUDA's compiler NVRTC was not found";
  advise(*so_far.refusal ? so_far.refusal : absence, major, problem, room);
  return false;
}

typedef struct {
  char target[32];
  const char *words[MAX_OPTIONS];
  int count;
} options;

bool cu_has_warpgroups(const cu_compiler *c) {
  return c->architecture == HOPPER && !c->makes_ptx && 100 * c->major + c->minor >= 1204;
}

static void choose_options(const cu_compiler *c, options *o) {
  snprintf(o->target, sizeof o->target, "-arch=%s_%d%s", c->makes_ptx ? "compute" : "sm",
           c->architecture, cu_has_warpgroups(c) ? "a" : "");
  o->count = 0;
  o->words[o->count++] = o->target;
  // A fused plan gives the bits of its separate ops only if the text alone says what is fused.
  o->words[o->count++] = "--fmad=false";
  o->words[o->count++] = "--std=c++17";
  // Warnings would push the error out of the log.
  o->words[o->count++] = "-w";
  // We keep compiled kernels ourselves, so NVRTC need not write a second copy in the user's home.
  if (c->major >= 13) o->words[o->count++] = "--no-cache";
}

void cu_describe_compiler(const cu_compiler *compiler, char *text, size_t room) {
  options o;
  choose_options(compiler, &o);
  size_t used = snprintf(text, room, "NVRTC %d.%d", compiler->major, compiler->minor);
  for (int i = 0; i < o.count && used < room; i++) {
    used += snprintf(text + used, room - used, " %s", o.words[i]);
  }
}

static int fetch(nvrtc_program program, int (*measure)(nvrtc_program, size_t *),
                 int (*copy)(nvrtc_program, char *), gpu_bytes *bytes) {
  size_t size = 0;
  int error = measure(program, &size);
  if (error) return error;
  char *data = calloc(size + 1, 1);
  error = data ? copy(program, data) : NVRTC_OUT_OF_MEMORY;
  if (error) {
    free(data);
  } else {
    *bytes = (gpu_bytes){data, size};
  }
  return error;
}

gpu_status cu_run_compiler(const cu_compiler *c, const char *text, gpu_compilation *compilation) {
  options o;
  choose_options(c, &o);
  nvrtc_program program = NULL;
  int error = c->CreateProgram(&program, text, "kernel.cu", 0, NULL, NULL);
  if (!error) error = c->CompileProgram(program, o.count, o.words);
  if (!error) {
    error = c->makes_ptx ? fetch(program, c->GetPTXSize, c->GetPTX, &compilation->binary)
                         : fetch(program, c->GetCUBINSize, c->GetCUBIN, &compilation->binary);
  }
  gpu_bytes log = {NULL, 0};
  if (error && program && !fetch(program, c->GetProgramLogSize, c->GetProgramLog, &log)) {
    snprintf(compilation->log, sizeof compilation->log, "%s", (const char *)log.data);
    free(log.data);
  }
  if (program) c->DestroyProgram(&program);
  if (error == NVRTC_OUT_OF_MEMORY) return (gpu_status){GPU_NO_MEMORY, error, "out of host memory"};
  return error ? (gpu_status){GPU_FAILED, error, "NVRTC failed"} : GPU_SUCCESS;
}
