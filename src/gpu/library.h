// Hands large products of halves to the GPU maker's library, where the driver finds one.
#ifndef VG_GPU_LIBRARY_H
#define VG_GPU_LIBRARY_H

#include "gpu/work.h"

// NULL if there is one. It loads the library.
const char *gpu_why_no_library(void);
// It goes by extents, dtypes and the program, so a plan's node gets the same answer as the op's.
bool gpu_suits_library(const vg_node *product);
// `operand` has the node's operands with one batch axis, whose lines start on octets. False if the
// library refuses them.
bool gpu_lower_to_library(gpu_work *work, const vg_tensor *operand, bool has_bias);
void gpu_library_close(void);

#endif
