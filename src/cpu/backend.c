#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <unistd.h>
#endif

#include "cpu/cpu.h"

#define ALIGNMENT 64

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
  size_t alignment = storage->bytes >= 2 * VG_HUGE_PAGE ? VG_HUGE_PAGE : ALIGNMENT;
  char *block = malloc(storage->bytes + alignment);
  if (!block) return false;
  storage->block = block;
  storage->host = block + (alignment - (uintptr_t)block % alignment);
  vg_prefer_huge_pages(storage->host, storage->bytes);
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

void vg_cpu_none(const vg_node *node) {
  vg_fail(VG_DEVICE_ERROR, "The CPU cannot run `%s`.", vg_primitive_names[node->primitive]);
}

static void run(const vg_node *node) {
  static void (*const primitives[VG_PRIMITIVE_COUNT])(const vg_node *) = {
#define PRIMITIVE(NAME, name, op, cpu, gpu) [VG_##NAME] = vg_cpu_##cpu,
#include "core/primitives.def"
#undef PRIMITIVE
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
