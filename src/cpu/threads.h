// A pool of worker threads that spin briefly between jobs and then sleep.
#ifndef VG_CPU_THREADS_H
#define VG_CPU_THREADS_H

#include "core/thread.h"

// Runs on any thread, so it must not fail or touch the host.
typedef void (*vg_task)(const void *job, int part, int parts);

// The cores that this process may run on, and no more than OMP_NUM_THREADS.
int vg_available_cores(void);

// How many parts are worth making of `work`, if one needs `least` to pay for its thread. Long work
// gets more parts than there are threads.
int vg_parts_for(double work, double least);
// As many, or fewer, if they share this number of equal units.
int vg_parts_among(int parts, int64_t units);
// Runs every part and waits for them. They go in rounds of one for each thread, and the user may
// interrupt between two rounds.
void vg_parallel(vg_task task, const void *job, int parts);
// The parts of one round have different lanes, which are numbered from 0. Each can own memory.
int vg_lane_count(int parts);
int vg_lane_of(int part);

// For units of unequal work, in place of vg_part_start(): the next one that no part has taken, or
// -1 when this round has none left.
int64_t vg_take_unit(int64_t total);

static inline int64_t vg_part_start(int64_t total, int64_t part, int64_t parts) {
  return total * part / parts;
}
// Waits for them to end. Later work starts them again.
void vg_stop_workers(void);

#endif
