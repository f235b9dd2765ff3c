#include <math.h>
#include <string.h>

#include "gpu/guards.h"
#include "gpu/kernel_cache.h"
#include "gpu/library.h"
#include "gpu/memory.h"
#include "gpu/queue.h"
#include "gpu/recording.h"
#include "gpu/tensor_cores.h"
#include "gpu/transfer.h"
#include "gpu/user_kernel.h"
#include "gpu/work.h"

#define MEBIBYTE 1048576.0

static void admit(size_t bytes) {
  gpu_require_device();
  if (bytes > gpu.buffer_limit) {
    vg_fail(VG_MEMORY_ERROR,
            "A tensor of %.1f MiB is past this GPU's limit of %.1f MiB for one tensor.",
            (double)bytes / MEBIBYTE, (double)gpu.buffer_limit / MEBIBYTE);
  }
}

static void trim(void) {
  if (!gpu.driver || gpu.lost || vg_in_forked_child() || !gpu_has_empty_blocks()) return;
  gpu_queue_finish();
  gpu_free_empty_blocks();
}

// A collection can take as long as writing a dozen large tensors.
static double garbage_allowance(double bytes_each) {
  const double heap = gpu.listing->memory;
  return fmin(512 * MEBIBYTE, fmax(32 * MEBIBYTE, heap / 32)) + fmin(32 * bytes_each, heap / 10);
}

// Untimed if `seconds` is null.
static void run_timed(const vg_node *node, double *seconds) {
  gpu_require_device();
  gpu_work work;
  gpu_lower(&work, node, NULL);
  if (gpu.guard_bytes) gpu_place_guards(node, &work);
  for (int i = 0; i < work.launch_count; i++)
    gpu_queue_launch(node, &work, &work.launch[i], seconds);
  if (gpu.guard_bytes) gpu_check_guards(node, &work);
}

static void run(const vg_node *node) { run_timed(node, NULL); }

static void describe(const vg_reporter *report) {
  gpu_require_device();
  const gpu_traits *has = &gpu.has;
  report->text("name", gpu.listing->name);
  report->text("backend", gpu.driver->name);
  report->limit("max_tensor_bytes", (double)gpu.buffer_limit);
  report->limit("max_group_size", has->most_threads);
  report->limit("max_group_count", has->most_groups[0]);
  report->limit("max_kernel_buffers", (double)vg_min(VG_MAX_BINDINGS, has->most_bindings));
  report->limit("max_kernel_buffer_bytes", (double)has->largest_binding);
  report->limit("shared_memory_bytes", has->shared_bytes);
  report->limit("subgroup_size", has->subgroup_size);
  report->fast_path("large_tiles", gpu_has_large_groups(),
                    "the device's workgroups hold under 256 threads or 32 KiB");
  const char *no_f16 = gpu_tensor_cores_for(VG_F16)->why_not,
             *no_bf16 = gpu_tensor_cores_for(VG_BF16)->why_not;
  report->fast_path("tensor_cores_f16", !no_f16, no_f16);
  report->fast_path("tensor_cores_bf16", !no_bf16, no_bf16);
  no_f16 = gpu_why_no_tensor_core_attention(VG_F16);
  no_bf16 = gpu_why_no_tensor_core_attention(VG_BF16);
  report->fast_path("tensor_core_attention_f16", !no_f16, no_f16);
  report->fast_path("tensor_core_attention_bf16", !no_bf16, no_bf16);
  if (strstr(gpu.listing->name, "NVIDIA")) {
    report->fast_path("cuda_graphs", gpu.driver->language == GPU_CUDA_C,
                      "this GPU trains faster with ag_device(\"gpu\", backend = \"cuda\")");
  }
  report->fast_path("cublas", !gpu_why_no_library(), gpu_why_no_library());
  report->fast_path("pipeline_cache", gpu_kernel_cache_is_saved(),
                    has->why_no_binaries ? has->why_no_binaries
                                         : "the cache folder is not writable");
  report->fast_path("strict_nan", has->keeps_nan,
                    "the driver does not promise to keep NaN and Inf");
  report->fast_path("kernel_bounds_checks", has->checks_bounds,
                    "the driver lacks robustBufferAccess");
  report->fast_path("timestamps", has->has_timer, "the queue has no timer");
  report->fast_path("guard_bytes", gpu.guard_bytes > 0, "VULKGRAD_GUARD is not set");
  report->fast_path("validation", has->is_validating, "it takes Vulkan and VULKGRAD_VALIDATE");
}

const vg_backend vg_gpu_backend = {
    .admit = admit,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .trim = trim,
    .garbage_allowance = garbage_allowance,
    .capacity = gpu_capacity,
    .upload = gpu_upload,
    .download = gpu_download,
    .stage = gpu_stage,
    .fetch = gpu_fetch,
    .run = run,
    .synchronize = gpu_queue_finish,
    .start = gpu_queue_start,
    .run_timed = run_timed,
    .settle_times = gpu_settle_times,
    .load_kernel = gpu_load_kernel,
    .keeps_apart = gpu_suits_library,
    .record = gpu_record,
    .replay = gpu_replay,
    .discard = gpu_discard,
    .start_if_idle = gpu_queue_start_if_idle,
    .perf_stats = gpu_read_stats,
    .describe = describe,
};
