// The one queue, which runs commands in order.
#ifndef VG_OPENCL_QUEUE_H
#define VG_OPENCL_QUEUE_H

#include "opencl/api.h"

cl_result cl_open_queue(void);
void cl_close_queue(void);
gpu_status cl_submit(int batch, const gpu_command *commands, int count);
gpu_status cl_wait(int batch, double seconds);
gpu_status cl_read_stamps(int batch, double *seconds, int count);
gpu_status cl_record(const gpu_command *launches, int count, void **recording);

#endif
