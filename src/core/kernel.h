// A user's own GPU kernel.
#ifndef VG_KERNEL_H
#define VG_KERNEL_H

#include "core/base.h"

#define VG_MAX_BINDINGS 32
#define VG_ARGUMENT_WORDS 32 // the push constants that every device has

// A SPIR-V module, and what has been read from it.
typedef struct {
  const char *name, *entry_point;
  const void *code;
  size_t code_bytes;
  int binding_count, capability_count;
  const int *capabilities;
  double group_size[3], shared_bytes;
} vg_kernel_source;

// The start of the backend's own record of a loaded kernel.
typedef struct {
  char name[64];
} vg_kernel;

typedef struct {
  const vg_kernel *kernel;
  uint32_t groups[3], arguments[VG_ARGUMENT_WORDS];
} vg_launch;

#endif
