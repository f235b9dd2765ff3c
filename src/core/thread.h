// Threads beside the host's.
#ifndef VG_THREAD_H
#define VG_THREAD_H

#include <pthread.h>

#include "core/base.h"

#define VG_MAX_THREADS 256

// How many may work at once. 1 in a forked child, which has none of its parent's threads.
int vg_thread_count(void);
void vg_set_thread_count(int count);

// It blocks every signal, so that the host's handlers run on the host's thread. `work` must not
// fail or touch the host. False if there is no thread to be had.
bool vg_start_thread(pthread_t *thread, size_t stack_bytes, void *(*work)(void *), void *argument);

#endif
