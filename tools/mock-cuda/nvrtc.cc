// The mock NVRTC. It builds a kernel with g++, as a shared library that it keeps in MOCK_FOLDER,
// and its image is that library's name. A copy named libnvrtc.so.12 acts as version 12.0, and so
// on.
//   MOCK_NVRTC_FAILS=1  makes each compilation fail
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <string>
#include <unistd.h>

extern "C" {
#include "cuda/nvrtc.h"
#define X(name, parameters) int nvrtc##name parameters;
NVRTC_FUNCTIONS(X)
#undef X
}

using std::string;
using std::to_string;

struct nvrtc_program_st {
  string text, log, cubin, ptx;
};

namespace {

enum { INVALID_OPTION = 5, COMPILATION = 6, BUILTIN_OPERATION_FAILURE = 7, INTERNAL_ERROR = 11 };

// The first and last major versions that know each.
const struct {
  int architecture, first, last;
} known[] = {{35, 11, 11}, {50, 11, 12}, {61, 11, 12}, {70, 11, 12}, {75, 11, 99},
             {80, 11, 99}, {86, 11, 99}, {90, 12, 99}, {120, 13, 99}};

int list_architectures(int *architectures) {
  int major, minor, count = 0;
  nvrtcVersion(&major, &minor);
  for (const auto &k : known) {
    if (k.first <= major && major <= k.last) architectures[count++] = k.architecture;
  }
  return count;
}

bool knows(int architecture) {
  int all[sizeof known / sizeof *known];
  for (int i = list_architectures(all); i--;) {
    if (all[i] == architecture) return true;
  }
  return false;
}

int build(nvrtc_program program, int architecture, const string &library) {
  string scratch = MOCK_FOLDER "/kernels/XXXXXX";
  FILE *source = fdopen(mkstemp(scratch.data()), "w");
  if (!source) return INTERNAL_ERROR;
  fprintf(source, "#include \"device.h\"\n#line 1 \"kernel.cu\"\n%s\nMOCK_ENTRY(vg_kernel)\n",
          program->text.c_str());
  fclose(source);
  const string command = "'" MOCK_SOURCES "/build-kernel' " + to_string(architecture) + " '" +
                         scratch + "' '" + library + "' 2>&1";
  FILE *output = popen(command.c_str(), "r");
  if (!output) return INTERNAL_ERROR;
  for (int c; (c = getc(output)) != EOF;) program->log += char(c);
  pclose(output);
  return access(library.c_str(), R_OK) ? COMPILATION : 0;
}

int measure(const string &text, size_t *size) { return *size = text.size() + !text.empty(), 0; }
int copy(const string &text, char *to) {
  return memcpy(to, text.c_str(), text.size() + !text.empty()), 0;
}

} // namespace

int nvrtcVersion(int *major, int *minor) {
  Dl_info self;
  dladdr(known, &self);
  *major = 13, *minor = 0;
  if (const char *suffix = strstr(strrchr(self.dli_fname, '/'), ".so.")) {
    sscanf(suffix, ".so.%d.%d", major, minor);
  }
  return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
  int all[sizeof known / sizeof *known];
  return *count = list_architectures(all), 0;
}

int nvrtcGetSupportedArchs(int *architectures) { return list_architectures(architectures), 0; }

int nvrtcCreateProgram(nvrtc_program *program, const char *text, const char *, int,
                       const char *const *, const char *const *) {
  return *program = new nvrtc_program_st{text, "", "", ""}, 0;
}

int nvrtcCompileProgram(nvrtc_program program, int count, const char *const *options) {
  int major, minor, real = 0, architecture = 0;
  nvrtcVersion(&major, &minor);
  // The real one asks the loader for this by name.
  const string builtins = "libnvrtc-builtins.so." + to_string(major) + "." + to_string(minor);
  if (!dlopen(builtins.c_str(), RTLD_NOW)) return BUILTIN_OPERATION_FAILURE;
  for (int i = 0; i < count; i++) {
    real |= sscanf(options[i], "-arch=sm_%d", &architecture) == 1;
    sscanf(options[i], "-arch=compute_%d", &architecture);
  }
  if (!knows(architecture)) return INVALID_OPTION;
  if (getenv("MOCK_NVRTC_FAILS"))
    return program->log = "kernel.cu(1): error: as asked", COMPILATION;
  const string library = MOCK_FOLDER "/kernels/" + to_string(architecture) + "-" +
                         to_string(std::hash<string>()(program->text)) + ".so";
  if (const int error = access(library.c_str(), R_OK) ? build(program, architecture, library) : 0) {
    return error;
  }
  const string image = " mock " + to_string(1000 * major + 10 * minor) + " " +
                       to_string(architecture) + string(64, ' ') + library;
  program->ptx = "//  " + image;
  if (real) program->cubin = "\177ELF" + image;
  return 0;
}

int nvrtcGetProgramLogSize(nvrtc_program p, size_t *size) { return measure(p->log, size); }
int nvrtcGetProgramLog(nvrtc_program p, char *log) { return copy(p->log, log); }
int nvrtcGetCUBINSize(nvrtc_program p, size_t *size) { return measure(p->cubin, size); }
int nvrtcGetCUBIN(nvrtc_program p, char *cubin) { return copy(p->cubin, cubin); }
int nvrtcGetPTXSize(nvrtc_program p, size_t *size) { return measure(p->ptx, size); }
int nvrtcGetPTX(nvrtc_program p, char *ptx) { return copy(p->ptx, ptx); }
int nvrtcDestroyProgram(nvrtc_program *p) { return delete *p, *p = nullptr, 0; }
