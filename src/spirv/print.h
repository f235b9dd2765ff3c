// Prints a SPIR-V compute shader as CUDA C or OpenCL C, with its constants folded and its dead code
// dropped. The text stands alone: it includes no header.
//
// Its one kernel is SPV_KERNEL_NAME. The first parameter is a structure of the 32 words of push
// constants. A module with bindings has a second: a structure with an spv_binding for each.
#ifndef VG_SPIRV_PRINT_H
#define VG_SPIRV_PRINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPV_KERNEL_NAME "vg_kernel"

typedef enum { SPV_CUDA, SPV_OPENCL } spv_language;

typedef struct {
  uint64_t address, bytes;
} spv_binding;

typedef struct {
  const uint32_t *words;
  size_t word_count;
  const char *entry_point;
  // By constant_id. Those past the count keep their defaults.
  const uint32_t *constants;
  int constant_count, binding_count;
  spv_language language;
  // For OpenCL: a group is launched as one thread, which runs all its threads from barrier to
  // barrier.
  bool takes_turns;
} spv_request;

// Returns text for the caller to free, or NULL with the cause in `problem`. The module may be
// damaged in any way. Any thread may call it.
char *spv_print(const spv_request *request, char *problem, size_t room);

// Whether a user's module may declare this capability, and the subgroup size that it then sees.
bool spv_has_capability(spv_language language, int capability);
uint32_t spv_subgroup_size(spv_language language);

#endif
