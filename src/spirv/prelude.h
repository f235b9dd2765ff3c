// What a printed kernel starts with. Both languages define the same names, so that the rest of the
// text is the same for both. A definition is printed only if later text has its name.
#ifndef VG_SPIRV_PRELUDE_H
#define VG_SPIRV_PRELUDE_H

// The name "" is in every text, and NULL ends a list.
typedef struct {
  const char *name, *text;
} spv_definition;

extern const spv_definition spv_cuda_prelude[], spv_opencl_prelude[];

#endif
