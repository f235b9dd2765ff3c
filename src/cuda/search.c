#include "cuda/search.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/library.h"

#define OLDEST_MAJOR 11
#define NEWER_MAJORS 2 // of no use, but the user is told of them

// A prefix is an environment variable, if any, and then a path. A `*` matches within one name.
typedef struct {
  const char *variable, *path;
} prefix;

// clang-format off
#ifdef _WIN32
#define PATH_SEPARATORS ";"
#define CUBLAS_NAME "cublasLt64_%d.dll"
#define NVRTC_NAME "nvrtc64_%d0_0.dll"
#define OLDEST_NVRTC_NAME "nvrtc64_112_0.dll"
#define BUILTINS_NAME "nvrtc-builtins64_%d%d.dll"
static const prefix chosen_prefixes[] = {
  {"CUDA_HOME", ""}, {"CUDA_PATH", ""}, {"CONDA_PREFIX", ""}, {"VIRTUAL_ENV", ""},
  {"ProgramFiles", "/NVIDIA GPU Computing Toolkit/CUDA/v*"}, {NULL, NULL}};
static const prefix last_prefixes[] = {
  {"APPDATA", "/Python/Python3*"}, {"LOCALAPPDATA", "/Programs/Python/Python3*"}, {NULL, NULL}};
static const char *const library_folders[] = {
  "bin", "bin/x64", "Library/bin", "Library/bin/x64", NULL};
static const char *const python_folders[] = {"Lib/site-packages", "site-packages", NULL};
static const char *const wheel_folders[] = {
  "nvidia/cu*/bin", "nvidia/cu*/bin/x86_64", "torch/lib", NULL};
#else
#define PATH_SEPARATORS ":"
#define CUBLAS_NAME "libcublasLt.so.%d"
#define NVRTC_NAME "libnvrtc.so.%d"
#define OLDEST_NVRTC_NAME "libnvrtc.so.11.2"
#define BUILTINS_NAME "libnvrtc-builtins.so.%d.%d"
static const prefix chosen_prefixes[] = {
  {"CUDA_HOME", ""}, {"CUDA_PATH", ""}, {"CONDA_PREFIX", ""}, {"VIRTUAL_ENV", ""},
  {NULL, "/usr/local/cuda"}, {NULL, "/usr/local/cuda-*"}, {NULL, "/opt/cuda"}, {NULL, NULL}};
static const prefix last_prefixes[] = {
  {"HOME", "/.local"}, {NULL, "/usr/local"}, {NULL, "/usr"}, {NULL, NULL}};
static const char *const library_folders[] = {"lib64", "lib", "targets/*/lib", NULL};
static const char *const python_folders[] = {
  "lib/python3*/site-packages", "lib/python3*/dist-packages", "lib64/python3*/site-packages", NULL};
static const char *const wheel_folders[] = {"nvidia/cu*/lib", "torch/lib", NULL};
#endif
// clang-format on

typedef struct {
  bool is_for_nvrtc; // or else for cuBLASLt
  int major;
  cu_visitor *visit;
  void *state;
} search;

// Each step of the search returns true once the visitor has.
typedef bool step(const search *s, const char *folder);

static bool is_slash(char c) {
#ifdef _WIN32
  if (c == '\\') return true;
#endif
  return c == '/';
}

// Up to and including the last slash.
static int folder_length(const char *path, size_t length) {
  while (length && !is_slash(path[length - 1])) length--;
  return (int)length;
}

static bool fits(int length) { return length >= 0 && length < CU_MAX_PATH; }

static bool is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static bool is_file(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

// Takes the next step in each folder that matches a pattern, whose `*` ends a name.
static bool expand(const search *s, const char *root, const char *pattern, step *next) {
  char path[CU_MAX_PATH];
  const char *star = strchr(pattern, '*');
  if (!star) {
    return fits(snprintf(path, sizeof path, "%s%s", root, pattern)) && is_folder(path) &&
           next(s, path);
  }
  const int parent = folder_length(pattern, star - pattern);
  if (!fits(snprintf(path, sizeof path, "%s%.*s", root, parent, pattern))) return false;
  DIR *folder = opendir(path);
  if (!folder) return false;
  bool is_done = false;
  for (const struct dirent *entry; !is_done && (entry = readdir(folder));) {
    const char *name = entry->d_name;
    if (name[0] == '.' || strncmp(name, pattern + parent, star - pattern - parent) != 0) continue;
    is_done = fits(snprintf(path, sizeof path, "%s%.*s%s", root, parent, pattern, name)) &&
              expand(s, path, star + 1, next);
  }
  closedir(folder);
  return is_done;
}

static bool expand_each(const search *s, const char *folder, const char *const *patterns,
                        step *next) {
  char root[CU_MAX_PATH];
  if (!fits(snprintf(root, sizeof root, "%s/", folder))) return false;
  for (; *patterns; patterns++) {
    if (expand(s, root, *patterns, next)) return true;
  }
  return false;
}

static bool try_version(const search *s, const char *folder, int major) {
  char name[32] = OLDEST_NVRTC_NAME, path[CU_MAX_PATH];
  if (major > OLDEST_MAJOR) snprintf(name, sizeof name, NVRTC_NAME, major);
  if (!s->is_for_nvrtc) snprintf(name, sizeof name, CUBLAS_NAME, major);
  if (!folder) return s->visit(name, s->state);
  return fits(snprintf(path, sizeof path, "%s/%s", folder, name)) && is_file(path) &&
         s->visit(path, s->state);
}

// With no folder, it asks the loader.
static bool search_libraries(const search *s, const char *folder) {
  for (int major = s->major; major >= OLDEST_MAJOR; major--) {
    if (try_version(s, folder, major)) return true;
  }
  for (int major = s->major + 1; s->is_for_nvrtc && major <= s->major + NEWER_MAJORS; major++) {
    if (try_version(s, folder, major)) return true;
  }
  return false;
}

static bool search_wheels(const search *s, const char *folder) {
  return expand_each(s, folder, wheel_folders, search_libraries);
}

static bool search_prefix(const search *s, const char *folder) {
  return expand_each(s, folder, library_folders, search_libraries) ||
         expand_each(s, folder, python_folders, search_wheels);
}

static bool search_prefixes(const search *s, const prefix *prefixes) {
  for (const prefix *p = prefixes; p->path; p++) {
    const char *root = p->variable ? getenv(p->variable) : "";
    if (!root || (p->variable && !*root)) continue;
    if (expand(s, root, p->path, search_prefix)) return true;
  }
  return false;
}

// WSL2 puts Windows's folders on PATH, and each look at one is slow.
static bool is_windows_drive(const char *folder, size_t length) {
  return length > 6 && strncmp(folder, "/mnt/", 5) == 0 && folder[6] == '/';
}

static bool search_beside_programs(const search *s) {
  const char *entry = getenv("PATH");
  for (; entry && *entry; entry += strspn(entry, PATH_SEPARATORS)) {
    const char *folder = entry;
    size_t length = strcspn(entry, PATH_SEPARATORS);
    entry += length;
    while (length && is_slash(folder[length - 1])) length--;
    const int parent = folder_length(folder, length) - 1;
    if (parent <= 0 || length >= CU_MAX_PATH || is_windows_drive(folder, length)) continue;
    char root[CU_MAX_PATH];
    memcpy(root, folder, length);
#ifdef _WIN32
    // There, python.exe lies in the prefix itself.
    root[length] = '\0';
    if (search_prefix(s, root)) return true;
#endif
    root[parent] = '\0';
    if (search_prefix(s, root)) return true;
  }
  return false;
}

static bool search_everywhere(const search *s) {
  return search_libraries(s, NULL) || search_prefixes(s, chosen_prefixes) ||
         search_beside_programs(s) || search_prefixes(s, last_prefixes);
}

void cu_search_for_nvrtc(int major, cu_visitor *visit, void *state) {
  const search s = {true, major, visit, state};
  const char *chosen = getenv("VULKGRAD_NVRTC");
  if (!chosen || !*chosen) {
    search_everywhere(&s);
  } else if (is_file(chosen)) {
    visit(chosen, state);
  } else if (!search_libraries(&s, chosen)) {
    search_prefix(&s, chosen);
  }
}

void cu_search_for_cublas(int major, cu_visitor *visit, void *state) {
  search_everywhere(&(search){false, major, visit, state});
}

bool cu_load_nvrtc_builtins(const char *nvrtc_path, int major, int minor) {
  char path[CU_MAX_PATH];
  const int folder = folder_length(nvrtc_path, strlen(nvrtc_path));
  return fits(
             snprintf(path, sizeof path, "%.*s" BUILTINS_NAME, folder, nvrtc_path, major, minor)) &&
         (vg_open_library(path) || vg_open_library(path + folder));
}
