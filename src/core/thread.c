#include "core/thread.h"

#include <signal.h>

static int wanted = 1;

int vg_thread_count(void) { return vg_in_forked_child() ? 1 : wanted; }
void vg_set_thread_count(int count) { wanted = (int)vg_max(1, vg_min(count, VG_MAX_THREADS)); }

bool vg_start_thread(pthread_t *thread, size_t stack_bytes, void *(*work)(void *), void *argument) {
#ifndef _WIN32
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const bool started = pthread_create(thread, &attributes, work, argument) == 0;
  pthread_attr_destroy(&attributes);
#ifndef _WIN32
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
#endif
  return started;
}
