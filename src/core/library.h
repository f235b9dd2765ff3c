// Shared libraries that are opened at run time, so that the package loads where they are missing.
#ifndef VG_LIBRARY_H
#define VG_LIBRARY_H

typedef void (*vg_function)(void);

// NULL if it cannot be opened. It is never closed: drivers leave threads and exit handlers behind.
void *vg_open_library(const char *name);
// The first that opens, of names that end with NULL.
void *vg_open_any_library(const char *const *names);
// NULL if the library has none of that name.
vg_function vg_find_function(void *library, const char *name);

#endif
