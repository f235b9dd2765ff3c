#include "gpu/submitter.h"

#include "core/poll.h"
#include "core/thread.h"
#include "gpu/compiler.h"

#define STACK_BYTES ((size_t)16 << 20)
#define NAP_SECONDS 2e-4
#define LOST ((gpu_status){GPU_LOST, 0, "device lost"})

static struct {
  gpu_command *commands;
  int count;
} handed[GPU_BATCHES];

static int64_t handed_count;
static atomic_int_fast64_t sent_count;
static bool is_sending, is_closing, has_thread;
static pthread_t thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t more_to_send = PTHREAD_COND_INITIALIZER;

// After this is set, no more is sent.
static atomic_bool has_failed;
static const gpu_job *failed_job;
static gpu_status failure;

void gpu_reverse_if_asked(gpu_command *commands, int count) {
  static int is_asked = -1;
  if (is_asked < 0) is_asked = vg_is_switched_on("VULKGRAD_REVERSE");
  for (int first = 0, end = 1; is_asked && first < count; first = end++) {
    if (commands[first].kind == GPU_STAMP) continue;
    while (end < count && !commands[end].waits && commands[end].kind != GPU_STAMP) end++;
    const bool waits = commands[first].waits;
    commands[first].waits = false;
    for (int i = first, j = end - 1; i < j; i++, j--) {
      const gpu_command kept = commands[i];
      commands[i] = commands[j];
      commands[j] = kept;
    }
    commands[first].waits = waits;
  }
}

static bool send(int place) {
  failed_job = gpu_await_kernels(handed[place].commands, handed[place].count);
  if (failed_job) return false;
  gpu_lock_driver();
  failure = gpu.driver->submit(place, handed[place].commands, handed[place].count);
  gpu_unlock_driver();
  return failure.kind == GPU_OK;
}

// Needs the lock. One thread sends at a time, and it goes on until nothing is left.
static void send_all(void) {
  if (is_sending) return;
  is_sending = true;
  while (sent_count < handed_count && !has_failed && !is_closing) {
    pthread_mutex_unlock(&lock);
    const bool is_sent = send((int)(sent_count % GPU_BATCHES));
    pthread_mutex_lock(&lock);
    sent_count += is_sent;
    has_failed = !is_sent;
  }
  is_sending = false;
}

static void *work(void *unused) {
  pthread_mutex_lock(&lock);
  for (send_all(); !is_closing; send_all()) pthread_cond_wait(&more_to_send, &lock);
  pthread_mutex_unlock(&lock);
  return unused;
}

// The host does not wait for compilers here, where the user could not interrupt.
static void set_going(bool is_urgent) {
  const bool wants_thread = gpu_is_compiling() || (!is_urgent && vg_thread_count() > 1);
  if (wants_thread && !has_thread) has_thread = vg_start_thread(&thread, STACK_BYTES, work, NULL);
  if (wants_thread && has_thread) {
    pthread_cond_signal(&more_to_send);
    return;
  }
  pthread_mutex_lock(&lock);
  send_all();
  pthread_mutex_unlock(&lock);
}

static void check_or_lose(gpu_status status, const char *doing) {
  if (status.kind == GPU_OK || status.kind == GPU_NOT_YET) return;
  gpu.lost = true;
  gpu_fail(status, doing, "");
}

static void check_sending(void) {
  if (!has_failed) return;
  gpu.lost = true;
  if (failed_job) gpu_fail_to_compile(failed_job);
  check_or_lose(failure, "accepting work");
}

void gpu_hand_over(gpu_command *commands, int count, bool is_urgent) {
  if (vg_fault_strikes(VG_AT_SUBMIT)) check_or_lose(LOST, "accepting work");
  check_sending();
  gpu_reverse_if_asked(commands, count);
  pthread_mutex_lock(&lock);
  handed[handed_count % GPU_BATCHES].commands = commands;
  handed[handed_count++ % GPU_BATCHES].count = count;
  pthread_mutex_unlock(&lock);
  set_going(is_urgent);
}

bool gpu_has_ended(int64_t batch, double patience) {
  if (sent_count <= batch && patience >= 0) set_going(true);
  check_sending();
  if (sent_count <= batch) {
    if (patience > 0) vg_nap(NAP_SECONDS);
    return false;
  }
  gpu_status status = gpu.driver->wait((int)(batch % GPU_BATCHES), patience > 0 ? patience : 0);
  if (patience >= 0 && vg_fault_strikes(VG_AT_WAIT)) status = LOST;
  check_or_lose(status, "running queued work");
  return status.kind == GPU_OK;
}

void gpu_submitter_close(void) {
  pthread_mutex_lock(&lock);
  is_closing = true;
  pthread_cond_signal(&more_to_send);
  pthread_mutex_unlock(&lock);
  if (has_thread) pthread_join(thread, NULL);
  has_thread = false;
  if (sent_count == 0) return;
  while (gpu.driver->wait((int)((sent_count - 1) % GPU_BATCHES), 1).kind == GPU_NOT_YET) continue;
}
