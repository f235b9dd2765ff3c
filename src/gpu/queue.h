// The device's one line of work. Commands gather in a batch, which is submitted when it has grown
// large enough; the host waits only for a result or for a free batch.
#ifndef VG_GPU_QUEUE_H
#define VG_GPU_QUEUE_H

#include "gpu/device.h"
#include "gpu/hazards.h"

#define GPU_STAGING_PER_BATCH (GPU_STAGING_BYTES / GPU_BATCHES)

extern vg_perf_stats gpu_stats;
// A wait orders all earlier work, so these outlive a batch.
extern gpu_hazards gpu_pending;

// Opens a batch that has room for one command, two stamps and so many bytes of staging memory. It
// may wait, and the user may interrupt; the next four functions then do neither.
void gpu_make_room(size_t staged_bytes);
// The caller fills in the rest. If it `waits`, the pending accesses are forgotten.
gpu_command *gpu_add_command(gpu_command_kind kind, bool waits);
char *gpu_take_staging(size_t bytes);
// A copy that lasts until the batch has run, of up to GPU_MAX_WRITE_BYTES.
void *gpu_keep(const void *data, size_t bytes);
// Stamps add much to a small transfer, so of those only the first few are timed apart after
// each gpu_read_stats(), except in a profile. The rest count with the kernels beside them.
bool gpu_times_transfer(size_t bytes);
// The time of the next commands counts as a transfer's, or else as that of kernels.
void gpu_count_as_transfer(bool is_transfer);

// From here on, the kernels' time is also added to `*seconds`, when the times are next settled.
// NULL ends that. It needs room for a stamp.
void gpu_time_into(double *seconds);
// Waits for the times so far if they are `wanted`, and forgets them.
void gpu_settle_times(bool wanted);

// The work after which a batch is submitted, to keep it clear of the system's watchdog.
double gpu_cost_per_batch(void);
// Counts what was just added, and submits if the batch is due. `cost` is in multiply-adds or their
// like.
void gpu_queue_account(int launches, double cost);
// Batches are numbered from 1.
int64_t gpu_queue_open_batch(void);
bool gpu_queue_has_finished(int64_t number);
void gpu_queue_start(void);
void gpu_queue_start_if_idle(void);
// For work that the host will soon wait for.
void gpu_queue_start_to_wait(void);
// Submits, and waits for everything.
void gpu_queue_finish(void);
// Waits too, since a batch's times arrive when it has finished.
vg_perf_stats *gpu_read_stats(void);

#endif
