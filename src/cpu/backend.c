#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "cpu/cpu.h"

#define ALIGNMENT 64

#define HUGE_PAGE ((size_t)2 << 20)

static vg_perf_stats stats;

static void capacity(double *total, double *available) {
  *total = *available = NAN;
#if defined(_SC_PHYS_PAGES) && defined(_SC_PAGESIZE)
  *total = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
#endif
#if defined(_SC_AVPHYS_PAGES) && defined(_SC_PAGESIZE)
  *available = (double)sysconf(_SC_AVPHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
#endif
}

static void admit(size_t bytes) { (void)bytes; }
static void do_nothing(void) {}

static bool allocate(vg_storage *storage) {
  size_t alignment = storage->bytes >= 2 * HUGE_PAGE ? HUGE_PAGE : ALIGNMENT;
  char *block = malloc(storage->bytes + alignment);
  if (!block) return false;
  storage->block = block;
  storage->host = block + (alignment - (uintptr_t)block % alignment);
#ifdef MADV_HUGEPAGE
  if (alignment == HUGE_PAGE) madvise(storage->host, storage->bytes, MADV_HUGEPAGE);
#endif
  return true;
}

static void release(vg_storage *storage) { free(storage->block); }

// About a last-level cache: memory that is reused any later has gone cold. Tensors of which few
// fit there are cold anyway, so with those it pays to collect less often.
static double garbage_allowance(double bytes_each) {
  const double mebibyte = 1048576;
  return 32 * mebibyte + fmin((bytes_each < 8 * mebibyte ? 6 : 12) * bytes_each, 192 * mebibyte);
}

static void upload(const vg_tensor *to, const void *from) {
  memcpy(vg_host_data(to), from, vg_bytes(to));
}
static void download(const vg_tensor *from, void *to) {
  memcpy(to, vg_host_data(from), vg_bytes(from));
}

static void run(const vg_node *node) {
  static void (*const primitives[VG_PRIMITIVE_COUNT])(const vg_node *) = {
      [VG_MAP] = vg_cpu_map,
      [VG_GEMM] = vg_cpu_gemm,
      [VG_REDUCE] = vg_cpu_reduce,
      [VG_SOFTMAX] = vg_cpu_softmax,
      [VG_CROSS_ENTROPY] = vg_cpu_softmax,
      [VG_GATHER] = vg_cpu_gather,
      [VG_SCATTER_ADD] = vg_cpu_scatter_add,
      [VG_LAST_POSITION] = vg_cpu_last_position,
      [VG_RANDOM] = vg_cpu_random,
      [VG_UPDATE] = vg_cpu_update,
      [VG_NORM] = vg_cpu_norm,
      [VG_CONVOLVE] = vg_cpu_convolution,
      [VG_CONVOLVE_TO_INPUT] = vg_cpu_convolution,
      [VG_CONVOLVE_TO_WEIGHT] = vg_cpu_convolution,
      [VG_POOL] = vg_cpu_pool,
      [VG_SPREAD] = vg_cpu_pool,
      [VG_LAYER_NORM] = vg_cpu_layer_norm,
      [VG_LAYER_NORM_SLOPE] = vg_cpu_layer_norm,
      [VG_ATTEND] = vg_cpu_attention,
      [VG_ATTENTION_SLOPES] = vg_cpu_attention,
      [VG_DRAW_STREAMS] = vg_cpu_draw_streams,
      [VG_COUNT_MATCHES] = vg_cpu_count_matches,
  };
  // So that a long plan of short nodes can be interrupted too.
  double start = node->primitive == VG_UPDATE ? vg_seconds() : vg_poll_interrupt_if_due();
  if (node->primitive == VG_MAP || node->primitive == VG_GATHER || node->primitive == VG_UPDATE) {
    primitives[node->primitive](node);
  } else {
    vg_cpu_widened(primitives[node->primitive], node);
  }
  stats.kernel_seconds += vg_seconds() - start;
  stats.kernel_launches++;
}

static void run_timed(const vg_node *node, double *seconds) {
  double before = stats.kernel_seconds;
  run(node);
  *seconds += stats.kernel_seconds - before;
}

static vg_perf_stats *perf_stats(void) { return &stats; }

static void describe(const vg_reporter *report) {
  report->text("name", vg_processor_name());
  report->text("backend", "cpu");
  report->limit("threads", vg_thread_count());
  vg_describe_kernels(report);
}

const vg_backend vg_cpu_backend = {
    .admit = admit,
    .allocate = allocate,
    .release = release,
    .trim = do_nothing,
    .garbage_allowance = garbage_allowance,
    .capacity = capacity,
    .upload = upload,
    .download = download,
    .run = run,
    .synchronize = do_nothing,
    .start = do_nothing,
    .run_timed = run_timed,
    .perf_stats = perf_stats,
    .describe = describe,
};
