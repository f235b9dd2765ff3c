#include "core/library.h"

#include <string.h>

#ifdef _WIN32
#include <windows.h>

void *vg_open_library(const char *name) { return LoadLibraryA(name); }

vg_function vg_find_function(void *library, const char *name) {
  return (vg_function)GetProcAddress(library, name);
}

#else
#include <dlfcn.h>

void *vg_open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

// ISO C has no cast from a pointer to data to a pointer to a function.
vg_function vg_find_function(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  vg_function function;
  memcpy(&function, &symbol, sizeof function);
  return function;
}

#endif

void *vg_open_any_library(const char *const *names) {
  void *library = NULL;
  while (!library && *names) library = vg_open_library(*names++);
  return library;
}
