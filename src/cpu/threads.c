#include "cpu/threads.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

// Long enough to bridge the R code between two ops of a training step, or a GPU's answer to
// a batch that the workers have converted.
#define SPIN_SECONDS 1e-3
// After this a spinning worker gives way to other threads, such as the one that feeds a GPU.
#define SELFISH_SECONDS 50e-6
// The least part takes about ten microseconds, so a round of these takes a tenth of a second.
#define LEAST_PARTS_PER_ROUND 8192
#define MAX_ROUNDS 65536

typedef struct {
  _Alignas(128) atomic_bool offered; // whoever clears it runs this worker's part
  atomic_bool asleep;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  pthread_t thread;
  bool is_running;
} worker;

static worker workers[VG_MAX_THREADS];
static int started = 1; // the calling thread is number 0

static atomic_bool stopping;

static struct {
  _Alignas(128) vg_task task;
  const void *job;
  int first_part, parts;
  atomic_int unfinished;
  _Alignas(128) atomic_llong units_taken;
} current;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void run_if_offered(int lane) {
  if (!atomic_exchange(&workers[lane].offered, false)) return;
  current.task(current.job, current.first_part + lane, current.parts);
  atomic_fetch_sub(&current.unfinished, 1);
}

static void await_offer(worker *self) {
  double began = vg_seconds();
  for (int spins = 1; !atomic_load(&self->offered); spins++) {
    relax();
    if (spins % 256 != 0) continue;
    const double waited = vg_seconds() - began;
    if (waited > SELFISH_SECONDS) sched_yield();
    if (waited < SPIN_SECONDS) continue;
    pthread_mutex_lock(&self->lock);
    atomic_store(&self->asleep, true);
    if (!atomic_load(&self->offered)) pthread_cond_wait(&self->wake, &self->lock);
    atomic_store(&self->asleep, false);
    pthread_mutex_unlock(&self->lock);
    began = vg_seconds();
  }
}

static void *work(void *argument) {
  worker *self = argument;
  for (;;) {
    await_offer(self);
    if (atomic_load(&stopping)) return NULL;
    run_if_offered((int)(self - workers));
  }
}

// A part whose worker could not start is run by the caller.
static void start_workers(int count) {
  for (; started < count; started++) {
    worker *fresh = &workers[started];
    pthread_mutex_init(&fresh->lock, NULL);
    pthread_cond_init(&fresh->wake, NULL);
    fresh->is_running = vg_start_thread(&fresh->thread, (size_t)2 << 20, work, fresh);
  }
}

static int allowed_cores(void) {
#if defined(_WIN32)
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return (int)system.dwNumberOfProcessors;
#else
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return (int)vg_max(1, sysconf(_SC_NPROCESSORS_ONLN));
#endif
}

// OpenMP's list has a number for each level of nesting. Like OpenMP, this ignores a malformed one.
int vg_available_cores(void) {
  const char *list = getenv("OMP_NUM_THREADS");
  if (!list) return allowed_cores();
  char *rest;
  const long first = strtol(list, &rest, 10);
  rest += strspn(rest, " \t");
  const bool is_valid = first > 0 && (*rest == '\0' || *rest == ',');
  return is_valid ? (int)vg_min(first, allowed_cores()) : allowed_cores();
}

int vg_parts_for(double work, double least) {
  int threads = vg_thread_count();
  if (work < least * threads) return (int)vg_max(1, (int64_t)(work / least));
  double more_rounds = work / (least * threads * LEAST_PARTS_PER_ROUND);
  return threads * (more_rounds < MAX_ROUNDS ? 1 + (int)more_rounds : MAX_ROUNDS);
}

// With few units to a part, each round would wait for those parts that have one more.
int vg_parts_among(int parts, int64_t units) {
  return parts > vg_thread_count() && units < 8 * (int64_t)parts ? (int)vg_max(units, 1) : parts;
}

int vg_lane_count(int parts) { return (int)vg_min(parts, vg_thread_count()); }
int vg_lane_of(int part) { return part - current.first_part; }

int64_t vg_take_unit(int64_t total) {
  const int end = (int)vg_min(current.first_part + vg_lane_count(current.parts), current.parts);
  const int64_t unit = vg_part_start(total, current.first_part, current.parts) +
                       atomic_fetch_add(&current.units_taken, 1);
  return unit < vg_part_start(total, end, current.parts) ? unit : -1;
}

static void wake_if_asleep(worker *sleeper) {
  if (!atomic_load(&sleeper->asleep)) return;
  pthread_mutex_lock(&sleeper->lock);
  pthread_mutex_unlock(&sleeper->lock);
  pthread_cond_signal(&sleeper->wake);
}

void vg_stop_workers(void) {
  if (vg_in_forked_child()) return;
  atomic_store(&stopping, true);
  for (; started > 1; started--) {
    worker *last = &workers[started - 1];
    atomic_store(&last->offered, true);
    wake_if_asleep(last);
    if (last->is_running) pthread_join(last->thread, NULL);
    atomic_store(&last->offered, false);
    pthread_cond_destroy(&last->wake);
    pthread_mutex_destroy(&last->lock);
  }
  atomic_store(&stopping, false);
}

static void run_round(int lanes) {
  if (started < lanes) start_workers(lanes);
  atomic_store(&current.unfinished, lanes - 1);
  // With one fence for them all, the offers travel side by side.
  for (int lane = 1; lane < lanes; lane++)
    atomic_store_explicit(&workers[lane].offered, true, memory_order_release);
  atomic_thread_fence(memory_order_seq_cst);
  for (int lane = 1; lane < lanes; lane++) wake_if_asleep(&workers[lane]);
  current.task(current.job, current.first_part, current.parts);
  // Parts that no worker has reached by now are quicker done here.
  for (int lane = lanes - 1; lane > 0; lane--) {
    if (atomic_load(&workers[lane].offered)) run_if_offered(lane);
  }
  for (int spins = 1; atomic_load(&current.unfinished) > 0; spins++) {
    if (spins % 4096 == 0) sched_yield();
    relax();
  }
}

void vg_parallel(vg_task task, const void *job, int parts) {
  parts = (int)vg_max(parts, 1);
  const int lanes = vg_lane_count(parts);
  for (int first = 0; first < parts; first += lanes) {
    if (first > 0) vg_host.poll_interrupt();
    current.task = task;
    current.job = job;
    current.first_part = first;
    current.parts = parts;
    atomic_store_explicit(&current.units_taken, 0, memory_order_relaxed);
    if (parts == 1) {
      task(job, 0, 1);
    } else {
      run_round((int)vg_min(lanes, parts - first));
    }
  }
}
