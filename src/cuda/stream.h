// The one stream, which runs every command in order, and its events.
#ifndef VG_CUDA_STREAM_H
#define VG_CUDA_STREAM_H

#include "cuda/api.h"

// These two need the context.
cu_result cu_open_stream(void);
void cu_close_stream(void);

gpu_status cu_submit(int batch, const gpu_command *commands, int count);
gpu_status cu_wait(int batch, double seconds);
gpu_status cu_read_stamps(int batch, double *seconds, int count);

#endif
