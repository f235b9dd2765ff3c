#include <math.h>

#include "vulkan/backlog.h"
#include "vulkan/guards.h"
#include "vulkan/hazards.h"
#include "vulkan/memory.h"
#include "vulkan/recording.h"
#include "vulkan/stream.h"
#include "vulkan/timer.h"
#include "vulkan/user_kernel.h"
#include "vulkan/work.h"

#define MEBIBYTE 1048576.0

static void admit(size_t bytes) {
  vk_require_device();
  if (bytes > gpu.buffer_limit) {
    vg_fail(VG_MEMORY_ERROR,
            "A tensor of %.1f MiB is past this GPU's limit of %.1f MiB for one tensor.",
            (double)bytes / MEBIBYTE, (double)gpu.buffer_limit / MEBIBYTE);
  }
}

static void trim(void) {
  if (!gpu.handle || gpu.lost || vg_in_forked_child() || !vk_has_empty_blocks()) return;
  vk_stream_finish();
  vk_free_empty_blocks();
}

// A collection can take as long as writing a dozen large tensors.
static double garbage_allowance(double bytes_each) {
  double heap = (double)gpu.adapter->memory.memoryHeaps[gpu.adapter->heap].size;
  return fmin(512 * MEBIBYTE, fmax(32 * MEBIBYTE, heap / 32)) + fmin(32 * bytes_each, heap / 10);
}

static bool must_wait(const vg_node *node, const vk_work *work, const vk_launch *launch) {
  if (launch > work->launch) return launch->turn > launch[-1].turn;
  for (int i = 0; i < node->operand_count; i++) {
    if (vk_conflicts(&node->operand[i], i < node->output_count)) return true;
  }
  for (int i = 0; i < work->scratch_count; i++) {
    if (vk_conflicts(&work->scratch[i], true)) return true;
  }
  return false;
}

static void note_accesses(const vg_node *node, const vk_work *work) {
  for (int i = 0; i < node->operand_count; i++)
    vk_note_access(&node->operand[i], i < node->output_count);
  for (int i = 0; i < work->scratch_count; i++) vk_note_access(&work->scratch[i], true);
}

static void add_to_backlog(const vg_node *node, const vk_work *work) {
  for (int i = 0; i < work->launch_count; i++) {
    const bool waits = must_wait(node, work, &work->launch[i]);
    if (waits) vk_forget_accesses();
    note_accesses(node, work);
    vk_backlog_add(&work->launch[i], waits);
  }
}

// Untimed if `seconds` is null. The user may interrupt wherever a batch is opened.
static void run_timed(const vg_node *node, double *seconds) {
  vk_require_device();
  if (seconds) vk_timer_reserve();
  vk_work work;
  vk_lower(&work, node, NULL);
  if (!seconds && !gpu.guard_bytes && vk_backlog_takes(&work)) {
    add_to_backlog(node, &work);
    return;
  }
  // A failure must come before the first launch.
  for (int i = 0; i < work.launch_count; i++) {
    if (work.launch[i].pipeline) vk_handle_of(work.launch[i].pipeline);
  }
  if (gpu.guard_bytes) vk_place_guards(node, &work);
  for (const vk_launch *launch = work.launch; launch < work.launch + work.launch_count; launch++) {
    VkCommandBuffer commands = vk_stream_commands();
    if ((seconds && launch == work.launch) || must_wait(node, &work, launch))
      vk_order_all(commands);
    if (launch == work.launch && seconds) vk_timer_begin(commands, seconds);
    if (launch->bindings) launch->bindings->last_batch = vk_stream_open_batch();
    note_accesses(node, &work);
    for (uint32_t piece = 0; piece < launch->pieces; piece++) {
      commands = vk_stream_commands();
      vk_record_launch(commands, launch, piece);
      bool is_last = launch == work.launch + work.launch_count - 1 && piece == launch->pieces - 1;
      if (is_last && seconds) vk_timer_end(commands);
      vk_stream_account(1, launch->piece_cost);
    }
  }
  if (gpu.guard_bytes) vk_check_guards(node, &work);
}

static void run(const vg_node *node) { run_timed(node, NULL); }

// A batch's times arrive when it has finished.
static vg_perf_stats *perf_stats(void) {
  vk_stream_finish();
  return &vk_stats;
}

const vg_backend vg_vulkan_backend = {
    .admit = admit,
    .allocate = vk_allocate,
    .release = vk_release,
    .trim = trim,
    .garbage_allowance = garbage_allowance,
    .capacity = vk_capacity,
    .upload = vk_upload,
    .download = vk_download,
    .stage = vk_stage,
    .run = run,
    .synchronize = vk_stream_finish,
    .start = vk_stream_start,
    .run_timed = run_timed,
    .settle_times = vk_timer_settle,
    .load_kernel = vk_load_kernel,
    .record = vk_record,
    .replay = vk_replay,
    .discard = vk_discard,
    .start_if_idle = vk_stream_start_if_idle,
    .perf_stats = perf_stats,
    .describe = vk_describe_device,
};
