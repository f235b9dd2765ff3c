#include "vulkan/stream.h"

#include <math.h>
#include <string.h>

#include "vulkan/backlog.h"
#include "vulkan/hazards.h"
#include "vulkan/memory.h"

#define BATCHES 8
#define STAGING_BYTES ((size_t)4 << 20) // for each batch
#define INLINE_BYTES 4096               // uploads up to this size travel in the command buffer
#define TIMESTAMPS 32                   // for each batch: its own pair, and a pair for each copy
// A device pauses between batches, so they are long unless it would otherwise sit idle.
#define LAUNCHES_PER_BATCH 512
#define LAUNCHES_PER_LOOK 64
// Polling answers in half the time of sleeping, which counts for short waits.
#define POLL_SECONDS 2e-3
#define SLEEP_NANOSECONDS 50000000

typedef struct {
  VkCommandBuffer commands;
  VkFence fence;
  VkQueryPool timer;
  enum { FREE, OPEN, SUBMITTED } state;
  uint32_t timestamps;
  int launches;
  double cost;
  size_t staged;
} batch;

vg_perf_stats vk_stats;
VkCommandPool vk_command_pool;
static int64_t submitted; // batches, ever
static batch batches[BATCHES];
static int current;
static vk_buffer staging;

VkResult vk_stream_open(void) {
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                  VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  gpu.adapter->queue_family};
  VkResult result = VK_CREATING(vk.CreateCommandPool(gpu.handle, &pool, NULL, &vk_command_pool));
  if (result == VK_SUCCESS) result = vk_buffer_create(&staging, BATCHES * STAGING_BYTES, true);
  VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                          vk_command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkQueryPoolCreateInfo timer = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                 .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = TIMESTAMPS};
  bool timed = gpu.adapter->timestamp_bits > 0;
  for (batch *b = batches; b < batches + BATCHES && result == VK_SUCCESS; b++) {
    result = VK_CREATING(vk.AllocateCommandBuffers(gpu.handle, &commands, &b->commands));
    if (result == VK_SUCCESS)
      result = VK_CREATING(vk.CreateFence(gpu.handle, &fence, NULL, &b->fence));
    if (result == VK_SUCCESS && timed)
      result = VK_CREATING(vk.CreateQueryPool(gpu.handle, &timer, NULL, &b->timer));
  }
  return result;
}

void vk_stream_close(void) {
  vk_backlog_clear();
  for (batch *b = batches; b < batches + BATCHES; b++) {
    vk.DestroyFence(gpu.handle, b->fence, NULL);
    vk.DestroyQueryPool(gpu.handle, b->timer, NULL);
    *b = (batch){0};
  }
  vk.DestroyCommandPool(gpu.handle, vk_command_pool, NULL);
  vk_command_pool = VK_NULL_HANDLE;
  vk_buffer_destroy(&staging);
}

// Work that was recorded and then dropped leaves tensors undefined, so the device counts as lost.
static void check_or_lose(VkResult result, const char *doing) {
  if (result < VK_SUCCESS) gpu.lost = true;
  vk_check(result, doing);
}

static void stamp(batch *b) {
  if (b->timer)
    vk.CmdWriteTimestamp(b->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, b->timer,
                         b->timestamps);
  b->timestamps++;
}

double vk_seconds_between(uint64_t first_tick, uint64_t last_tick) {
  uint64_t valid = UINT64_MAX >> (64 - gpu.adapter->timestamp_bits);
  return (double)((last_tick - first_tick) & valid) * 1e-9 *
         gpu.adapter->core.limits.timestampPeriod;
}

// The intervals between timestamps are kernels and copies in turn.
static void read_timer(const batch *b) {
  uint64_t ticks[TIMESTAMPS];
  if (!b->timer ||
      vk.GetQueryPoolResults(gpu.handle, b->timer, 0, b->timestamps, sizeof ticks, ticks,
                             sizeof *ticks, VK_QUERY_RESULT_64_BIT) != VK_SUCCESS) {
    vk_stats.kernel_seconds = vk_stats.transfer_seconds = NAN;
    return;
  }

  for (uint32_t i = 1; i < b->timestamps; i++) {
    double seconds = vk_seconds_between(ticks[i - 1], ticks[i]);
    if (i % 2 == 0) vk_stats.transfer_seconds += seconds;
    if (i % 2 == 1 && b->launches > 0) vk_stats.kernel_seconds += seconds;
  }
}

static void retire(batch *b) {
  const double start = vg_seconds();
  while (b->state == SUBMITTED) {
    bool polling = vg_poll_interrupt_if_due() - start < POLL_SECONDS;
    // An interrupt's handler may have used the device.
    if (b->state != SUBMITTED) return;
    VkResult result = polling
                          ? vk.GetFenceStatus(gpu.handle, b->fence)
                          : vk.WaitForFences(gpu.handle, 1, &b->fence, VK_TRUE, SLEEP_NANOSECONDS);
    check_or_lose(vg_fault_strikes(VG_AT_WAIT) ? VK_ERROR_DEVICE_LOST : result,
                  "running queued work");
    if (result != VK_SUCCESS) continue;
    read_timer(b);
    b->state = FREE;
  }
}

// Two long batches keep the device busy, and more would go on running after an interrupt.
static batch *batch_to_wait_for(void) {
  if (batches[current].state != FREE)
    return batches[current].state == OPEN ? NULL : &batches[current];
  batch *before_last = &batches[(current + BATCHES - 2) % BATCHES];
  bool is_long = before_last->cost > 4 * vk_cost_per_batch();
  return before_last->state == SUBMITTED && is_long ? before_last : NULL;
}

static batch *batch_with_room(void) {
  while (batch_to_wait_for()) retire(batch_to_wait_for());
  batch *b = &batches[current];
  if (b->state == OPEN) return b;
  VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                    .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  vk_check(vk.ResetFences(gpu.handle, 1, &b->fence), "starting a batch");
  vk_check(vk.BeginCommandBuffer(b->commands, &begin), "starting a batch");
  *b = (batch){b->commands, b->fence, b->timer, .state = OPEN};
  if (b->timer) vk.CmdResetQueryPool(b->commands, b->timer, 0, TIMESTAMPS);
  stamp(b);
  return b;
}

// A pipeline that the backlog waits for has failed twice if it fails here.
static batch *open_batch(void) {
  for (;;) {
    batch *b = batch_with_room();
    if (!vk_has_backlog()) return b;
    double cost;
    check_or_lose(vk_backlog_record_one(b->commands, &cost), "compiling a kernel");
    vk_stream_account(1, cost);
  }
}

void vk_stream_start(void) {
  batch *b = &batches[current];
  if (b->state != OPEN) return;
  stamp(b);
  check_or_lose(vk.EndCommandBuffer(b->commands), "recording work");
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                       .pCommandBuffers = &b->commands};
  check_or_lose(vg_fault_strikes(VG_AT_SUBMIT) ? VK_ERROR_DEVICE_LOST
                                               : vk.QueueSubmit(gpu.queue, 1, &info, b->fence),
                "accepting work");
  b->state = SUBMITTED;
  vk_stats.submissions++;
  submitted++;
  current = (current + 1) % BATCHES;
}

VkCommandBuffer vk_stream_commands(void) { return open_batch()->commands; }

// A small fraction of a second on the slowest devices of each kind.
double vk_cost_per_batch(void) {
  const VkPhysicalDeviceType type = gpu.adapter->core.deviceType;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 4e10
         : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 1e7
                                                      : 4e9;
}

void vk_stream_account(int launches, double cost) {
  batch *b = &batches[current];
  vk_stats.kernel_launches += launches;
  b->launches += launches;
  b->cost += cost;
  if (b->launches >= LAUNCHES_PER_BATCH || b->cost >= vk_cost_per_batch()) {
    vk_stream_start();
  } else if (b->launches / LAUNCHES_PER_LOOK != (b->launches - launches) / LAUNCHES_PER_LOOK) {
    vk_stream_start_if_idle();
  }
}

int64_t vk_stream_open_batch(void) { return submitted + 1; }

// Batches take their turns in the ring, and each is retired before its place is used again.
bool vk_stream_has_finished(int64_t number) {
  if (number > submitted) return false;
  int64_t age = submitted - number + 1;
  return number == 0 || age > BATCHES ||
         batches[(current + BATCHES - age) % BATCHES].state != SUBMITTED;
}

void vk_stream_start_if_idle(void) {
  const batch *previous = &batches[(current + BATCHES - 1) % BATCHES];
  if (previous->state != SUBMITTED || vk.GetFenceStatus(gpu.handle, previous->fence) == VK_SUCCESS)
    vk_stream_start();
}

void vk_stream_finish(void) {
  vk_require_device();
  if (vk_has_backlog()) open_batch();
  vk_stream_start();
  for (int i = 0; i < BATCHES; i++) retire(&batches[(current + i) % BATCHES]);
}

// Records a copy of up to STAGING_BYTES between a tensor and the staging buffer, and returns the
// staging memory. It belongs to the open batch.
static char *copy_staged(const vg_tensor *x, size_t offset, size_t bytes, bool upload) {
  batch *b = open_batch();
  if (b->staged + bytes > STAGING_BYTES || b->timestamps + 3 > TIMESTAMPS) {
    vk_stream_start();
    b = open_batch();
  }
  size_t place = (size_t)(b - batches) * STAGING_BYTES + b->staged;
  b->staged += vg_round_up((int64_t)bytes, 256);
  const vk_buffer *buffer = vk_buffer_of(x->storage);
  uint64_t address = vg_address(x) + offset;
  vk_order_copy(b->commands, address, bytes, upload);
  stamp(b);
  if (upload) {
    VkBufferCopy region = {place, address - buffer->address, bytes};
    vk.CmdCopyBuffer(b->commands, staging.handle, buffer->handle, 1, &region);
  } else {
    VkBufferCopy region = {address - buffer->address, place, bytes};
    vk.CmdCopyBuffer(b->commands, buffer->handle, staging.handle, 1, &region);
    vk_record_host_barrier(b->commands);
  }
  stamp(b);
  return staging.mapped + place;
}

char *vk_stage(const vg_tensor *to, int64_t first, int64_t *count) {
  vk_require_device();
  size_t size = vg_dtype_size(to->dtype);
  *count = vg_min(vg_count(to) - first, (int64_t)(STAGING_BYTES / size));
  vk_stats.bytes_to_device += (double)(*count * size);
  return copy_staged(to, first * size, *count * size, true);
}

void vk_upload(const vg_tensor *to, const void *from) {
  vk_require_device();
  size_t total = vg_bytes(to);
  if (total == 0) return;
  if (total <= INLINE_BYTES && (total | vg_address(to)) % 4 == 0) {
    vk_stats.bytes_to_device += (double)total;
    const vk_buffer *buffer = vk_buffer_of(to->storage);
    VkCommandBuffer commands = vk_stream_commands();
    vk_order_copy(commands, vg_address(to), total, true);
    vk.CmdUpdateBuffer(commands, buffer->handle, vg_address(to) - buffer->address, total, from);
    batches[current].cost += vk_cost_per_batch() / 1024;
    vk_stream_account(0, 0);
    return;
  }
  size_t size = vg_dtype_size(to->dtype);
  for (int64_t done = 0, count = 0; done < vg_count(to); done += count) {
    char *staged = vk_stage(to, done, &count);
    memcpy(staged, (const char *)from + done * size, count * size);
  }
}

void vk_download(const vg_tensor *from, void *to) {
  vk_require_device();
  size_t total = vg_bytes(from);
  for (size_t done = 0; done < total; done += STAGING_BYTES) {
    size_t bytes = (size_t)vg_min((int64_t)(total - done), STAGING_BYTES);
    const char *staged = copy_staged(from, done, bytes, false);
    vk_stream_finish();
    memcpy((char *)to + done, staged, bytes);
  }
  vk_stats.bytes_from_device += (double)total;
}
