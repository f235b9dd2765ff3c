// For tests: known bytes on either side of what a kernel writes, which show an overrun.
#ifndef VG_GPU_GUARDS_H
#define VG_GPU_GUARDS_H

#include "gpu/work.h"

// Both cover the node's outputs and the work's scratch. The check waits for the device.
void gpu_place_guards(const vg_node *node, const gpu_work *work);
void gpu_check_guards(const vg_node *node, const gpu_work *work);

#endif
