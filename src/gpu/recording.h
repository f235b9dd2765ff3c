// A list of nodes that the driver keeps as launches, which wait only between stages.
#ifndef VG_GPU_RECORDING_H
#define VG_GPU_RECORDING_H

#include "core/backend.h"

void gpu_record(void **recording, const vg_node *nodes, int count, vg_lender lender);
void gpu_replay(void *recording);
void gpu_discard(void *recording);
// The device is idle.
void gpu_recordings_close(void);

#endif
