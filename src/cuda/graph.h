// A recording, as a CUDA graph.
#ifndef VG_CUDA_GRAPH_H
#define VG_CUDA_GRAPH_H

#include "gpu/driver.h"

gpu_status cu_record(const gpu_command *launches, int count, void **recording);
void cu_discard(void *recording);

#endif
