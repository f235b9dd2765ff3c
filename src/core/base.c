#include "core/base.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef _WIN32
#include <sys/mman.h>
#endif

#include "core/faults.h"
#include "core/storage.h"

vg_host_hooks vg_host;
int vg_fault_countdown[VG_FAULT_SITE_COUNT];
const char *const vg_device_names[VG_DEVICE_COUNT] = {"cpu", "gpu"};
const char *const vg_dtype_names[VG_DTYPE_COUNT] = {"f32", "f64", "f16", "bf16", "i32"};

void vg_fail(vg_error kind, const char *format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  vg_scope_release();
  vg_host.raise(kind, message);
  __builtin_unreachable();
}

static __attribute__((noreturn)) void fail_host_memory(size_t bytes) {
  vg_fail(VG_MEMORY_ERROR, "The host is out of memory: %.0f bytes were needed.", (double)bytes);
}

void *vg_calloc(size_t count, size_t size) {
  void *memory = vg_fault_strikes(VG_AT_ALLOCATION) ? NULL : calloc(count ? count : 1, size);
  if (!memory) fail_host_memory(count * size);
  return memory;
}

void *vg_grow(void *items, int *capacity, int needed, size_t item_size) {
  if (needed <= *capacity) return items;
  int wanted = (int)vg_min(INT32_MAX, vg_max(16, 2 * (int64_t)needed));
  void *grown = vg_fault_strikes(VG_AT_ALLOCATION) ? NULL : realloc(items, wanted * item_size);
  if (!grown) fail_host_memory(wanted * item_size);
  *capacity = wanted;
  return grown;
}

void vg_prefer_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t skipped = -(uintptr_t)start % VG_HUGE_PAGE;
  if (bytes >= 2 * VG_HUGE_PAGE) madvise((char *)start + skipped, bytes - skipped, MADV_HUGEPAGE);
#else
  (void)start, (void)bytes;
#endif
}

bool vg_is_switched_on(const char *variable) {
  const char *value = getenv(variable);
  return value && value[0];
}

bool vg_is_set_to(const char *variable, const char *text) {
  const char *value = getenv(variable);
  return value && strcmp(value, text) == 0;
}

double vg_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double vg_poll_interrupt_if_due(void) {
  static double due;
  double now = vg_seconds();
  if (now < due) return now;
  due = now + 0.1;
  vg_host.poll_interrupt();
  return vg_seconds();
}

static bool forked;

#ifdef _WIN32
void vg_watch_forks(void) {}
#else
static void note_fork(void) { forked = true; }
void vg_watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }
#endif

bool vg_in_forked_child(void) { return forked; }
