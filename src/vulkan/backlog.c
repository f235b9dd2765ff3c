#include "vulkan/backlog.h"

#include "vulkan/hazards.h"
#include "vulkan/stream.h"

#define CAPACITY 512

static struct {
  vk_launch launch;
  bool after_barrier;
} waiting[CAPACITY];
static int oldest, end;
static double total_cost;

// An interrupt does not drop the backlog, so it holds no long work.
bool vk_backlog_takes(const vk_work *work) {
  if (!vk_is_compiling() || end + work->launch_count > CAPACITY) return false;
  double cost = total_cost;
  for (const vk_launch *l = work->launch; l < work->launch + work->launch_count; l++) {
    if (l->bindings || l->pieces > 1) return false;
    cost += l->piece_cost;
  }
  return cost <= 4 * vk_cost_per_batch();
}

void vk_backlog_add(const vk_launch *launch, bool after_barrier) {
  waiting[end].launch = *launch;
  waiting[end++].after_barrier = after_barrier;
  total_cost += launch->piece_cost;
}

bool vk_has_backlog(void) { return end > 0; }

VkResult vk_backlog_record_one(VkCommandBuffer commands, double *cost) {
  const vk_launch *launch = &waiting[oldest].launch;
  VkResult result = vk_await_pipeline(launch->pipeline);
  if (result == VK_SUCCESS) {
    if (waiting[oldest].after_barrier) vk_record_full_barrier(commands);
    vk_record_launch(commands, launch, 0);
  }
  *cost = launch->piece_cost;
  if (++oldest == end) vk_backlog_clear();
  return result;
}

void vk_backlog_clear(void) {
  oldest = end = 0;
  total_cost = 0;
}
