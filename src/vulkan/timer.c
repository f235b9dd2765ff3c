#include "vulkan/timer.h"

#include <math.h>

#include "vulkan/stream.h"

#define INTERVALS 4096

static VkQueryPool pool;
static double *totals[INTERVALS]; // null for an interval that nobody wants
static uint32_t used;
static bool is_running;

// An interrupt can come between a begin and its end.
static void end_interrupted(void) {
  if (!is_running) return;
  vk_timer_end(vk_stream_commands());
}

static void read_intervals(void) {
  static uint64_t ticks[2 * INTERVALS];
  vk_stream_finish();
  vk_check(vk.GetQueryPoolResults(gpu.handle, pool, 0, 2 * used, sizeof ticks, ticks, sizeof *ticks,
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
           "reading its timer");
  for (size_t i = 0; i < used; i++) {
    if (totals[i]) *totals[i] += vk_seconds_between(ticks[2 * i], ticks[2 * i + 1]);
  }
  used = 0;
}

void vk_timer_settle(bool wanted) {
  if (wanted) end_interrupted();
  if (wanted && used > 0) read_intervals();
  for (uint32_t i = 0; i < used + is_running; i++) totals[i] = NULL;
}

void vk_timer_reserve(void) {
  end_interrupted();
  if (used == INTERVALS) read_intervals();
  if (pool || gpu.adapter->timestamp_bits == 0) return;
  VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2 * INTERVALS};
  VkQueryPool created;
  vk_check(VK_CREATING(vk.CreateQueryPool(gpu.handle, &info, NULL, &created)),
           "starting its timer");
  pool = created;
}

void vk_timer_begin(VkCommandBuffer commands, double *seconds) {
  if (!pool) {
    *seconds = NAN;
    return;
  }
  if (used == 0) vk.CmdResetQueryPool(commands, pool, 0, 2 * INTERVALS);
  totals[used] = seconds;
  is_running = true;
  vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * used);
}

void vk_timer_end(VkCommandBuffer commands) {
  if (!pool) return;
  vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * used + 1);
  used++;
  is_running = false;
}

void vk_timer_close(void) {
  vk.DestroyQueryPool(gpu.handle, pool, NULL);
  pool = VK_NULL_HANDLE;
  used = 0;
}
