#include "gpu/queue.h"

#include <math.h>
#include <string.h>

#include "core/profile.h"
#include "gpu/compiler.h"
#include "gpu/submitter.h"

// A device pauses between batches, so they are long unless it would otherwise sit idle.
#define LAUNCHES_PER_BATCH 512
#define LAUNCHES_PER_LOOK 64
#define COMMANDS_PER_BATCH 1024
#define FEW_COMMANDS 16
#define KEPT_WORDS 16384
// Polling answers in half the time of sleeping, which counts for short waits.
#define POLL_SECONDS 2e-3
#define SLEEP_SECONDS 0.05
#define SMALL_TRANSFER_BYTES ((size_t)2 << 20)
#define TIMED_SMALL_TRANSFERS 64
#define STAMPED_BRIEF_BATCHES 64

// What runs from one stamp to the next.
typedef struct {
  bool is_transfer;
  double *profile;
} interval;

typedef struct {
  int command_count, stamp_count, launches;
  double cost;
  double began; // by the host's clock, if it has no stamps
  size_t staged, kept_words;
} tally;

typedef struct {
  tally used;
  gpu_command commands[COMMANDS_PER_BATCH];
  interval intervals[GPU_MAX_STAMPS];
  uint64_t kept[KEPT_WORDS];
} batch;

vg_perf_stats gpu_stats;
gpu_hazards gpu_pending;
static batch batches[GPU_BATCHES];
static int64_t submitted, retired; // batches, ever
static batch *gathering;           // NULL if none is open
static double *profile;
static int64_t small_transfers, brief_batches;

static batch *numbered(int64_t number) { return &batches[number % GPU_BATCHES]; }

static void read_times(int64_t number) {
  const batch *b = numbered(number);
  if (b->used.stamp_count == 0) {
    if (b->used.launches > 0) gpu_stats.kernel_seconds += vg_seconds() - b->used.began;
    return;
  }
  double at[GPU_MAX_STAMPS];
  const bool is_timed =
      gpu.has.has_timer &&
      gpu.driver->read_stamps((int)(b - batches), at, b->used.stamp_count).kind == GPU_OK;
  for (int i = 0; i + 1 < b->used.stamp_count; i++) {
    const double seconds = is_timed ? at[i + 1] - at[i] : NAN;
    if (b->intervals[i].is_transfer) {
      gpu_stats.transfer_seconds += seconds;
    } else if (b->used.launches > 0) {
      gpu_stats.kernel_seconds += seconds;
      if (b->intervals[i].profile) *b->intervals[i].profile += seconds;
    }
  }
  if (!is_timed) gpu_stats.kernel_seconds = gpu_stats.transfer_seconds = NAN;
}

// Until so many batches have ended.
static void retire(int64_t count) {
  const double start = vg_seconds();
  while (retired < count) {
    const bool polling = vg_poll_interrupt_if_due() - start < POLL_SECONDS;
    // An interrupt's handler may have used the device.
    if (retired < count && gpu_has_ended(retired, polling ? 0 : SLEEP_SECONDS))
      read_times(retired++);
  }
}

static void stamp(bool is_transfer) {
  gathering->intervals[gathering->used.stamp_count++] = (interval){is_transfer, profile};
  if (gpu.has.has_timer) gpu_add_command(GPU_STAMP, false);
}

// Stamps are much of the time of a brief batch. If it starts at once and the host waits for it, the
// host's clock will do. Without a launch there is nothing to time.
static bool needs_no_stamps(const tally *used) {
  if (!gpu.has.has_timer || used->stamp_count > 1 || profile) return false;
  return used->launches == 0 || (retired == submitted && used->cost < gpu_cost_per_batch() &&
                                 !gpu_is_compiling() && brief_batches++ >= STAMPED_BRIEF_BATCHES);
}

static void submit(bool host_will_wait) {
  if (!gathering) return;
  batch *b = gathering;
  const int skipped = host_will_wait && needs_no_stamps(&b->used);
  if (skipped) {
    b->used.stamp_count = 0;
    b->used.began = vg_seconds();
  } else {
    stamp(false);
  }
  gathering = NULL;
  // Another thread takes longer to wake than a few commands to send, and an idle device waits.
  const bool is_urgent =
      host_will_wait || (retired == submitted && b->used.command_count <= FEW_COMMANDS);
  gpu_hand_over(b->commands + skipped, b->used.command_count - skipped, is_urgent);
  gpu_stats.submissions++;
  submitted++;
}

// Two long batches keep the device busy, and more would go on running after an interrupt.
static int64_t must_have_ended(void) {
  const bool is_long =
      submitted >= 2 && numbered(submitted - 2)->used.cost > 4 * gpu_cost_per_batch();
  return submitted - (is_long ? 1 : GPU_BATCHES - 1);
}

// One more stamp ends the batch.
static bool has_room(const tally *used, size_t staged_bytes) {
  return used->command_count + 4 <= COMMANDS_PER_BATCH && used->stamp_count + 3 <= GPU_MAX_STAMPS &&
         used->staged + staged_bytes <= GPU_STAGING_PER_BATCH &&
         used->kept_words + GPU_MAX_WRITE_BYTES / 8 <= KEPT_WORDS;
}

void gpu_make_room(size_t staged_bytes) {
  while (!gathering || !has_room(&gathering->used, staged_bytes)) {
    submit(false);
    if (retired < must_have_ended()) {
      retire(must_have_ended());
      continue;
    }
    gathering = numbered(submitted);
    gathering->used = (tally){0};
    stamp(false);
  }
}

gpu_command *gpu_add_command(gpu_command_kind kind, bool waits) {
  gpu_command *command = &gathering->commands[gathering->used.command_count++];
  command->kind = kind;
  command->waits = waits;
  if (waits) gpu_forget_accesses(&gpu_pending);
  return command;
}

char *gpu_take_staging(size_t bytes) {
  const size_t place =
      (size_t)(gathering - batches) * GPU_STAGING_PER_BATCH + gathering->used.staged;
  gathering->used.staged += vg_round_up((int64_t)bytes, 256);
  return gpu.has.staging + place;
}

void *gpu_keep(const void *data, size_t bytes) {
  uint64_t *place = gathering->kept + gathering->used.kept_words;
  gathering->used.kept_words += (bytes + 7) / 8;
  return memcpy(place, data, bytes);
}

bool gpu_times_transfer(size_t bytes) {
  return vg_profiling || bytes > SMALL_TRANSFER_BYTES || small_transfers++ < TIMED_SMALL_TRANSFERS;
}

void gpu_count_as_transfer(bool is_transfer) { stamp(is_transfer); }

void gpu_time_into(double *seconds) {
  profile = seconds;
  stamp(false);
}

void gpu_settle_times(bool wanted) {
  profile = NULL;
  if (wanted) gpu_queue_finish();
  for (batch *b = batches; b < batches + GPU_BATCHES; b++) {
    for (int i = 0; i < b->used.stamp_count; i++) b->intervals[i].profile = NULL;
  }
}

// A small fraction of a second on the slowest devices of each kind.
double gpu_cost_per_batch(void) { return gpu_by_type(4e10, 4e9, 1e7); }

void gpu_queue_account(int launches, double cost) {
  tally *used = &gathering->used;
  gpu_stats.kernel_launches += launches;
  used->launches += launches;
  used->cost += cost;
  if (used->launches >= LAUNCHES_PER_BATCH || used->cost >= gpu_cost_per_batch()) {
    gpu_queue_start();
  } else if (used->launches / LAUNCHES_PER_LOOK !=
             (used->launches - launches) / LAUNCHES_PER_LOOK) {
    gpu_queue_start_if_idle();
  }
}

int64_t gpu_queue_open_batch(void) { return submitted + 1; }
bool gpu_queue_has_finished(int64_t number) { return number <= retired; }
void gpu_queue_start(void) { submit(false); }
void gpu_queue_start_to_wait(void) { submit(true); }

void gpu_queue_start_if_idle(void) {
  if (gathering && (retired == submitted || gpu_has_ended(submitted - 1, -1))) submit(false);
}

void gpu_queue_finish(void) {
  gpu_require_device();
  submit(true);
  retire(submitted);
}

vg_perf_stats *gpu_read_stats(void) {
  gpu_queue_finish();
  small_transfers = brief_batches = 0;
  return &gpu_stats;
}
