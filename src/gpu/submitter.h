// Gives batches to the driver, in order, once their kernels are compiled. A thread does that while
// the host goes on, since a driver takes several microseconds for each launch.
#ifndef VG_GPU_SUBMITTER_H
#define VG_GPU_SUBMITTER_H

#include "gpu/device.h"

// Batches are numbered from 0, and number n has the place n % GPU_BATCHES. The commands last until
// it has ended. If they are urgent, the host does the thread's work sooner itself.
void gpu_hand_over(gpu_command *commands, int count, bool is_urgent);
// Whether the batch has ended. `patience` is how many seconds to wait for that, or less than 0 for
// a mere look. After any failure the device is lost, as dropped work leaves tensors undefined.
bool gpu_has_ended(int64_t batch, double patience);
// For tests, under VULKGRAD_REVERSE: turns round each run of commands that may run in any order, so
// that a missing wait gives a wrong result on a device that runs one at a time.
void gpu_reverse_if_asked(gpu_command *commands, int count);
// Waits for what the driver has been given, and drops the rest.
void gpu_submitter_close(void);

#endif
