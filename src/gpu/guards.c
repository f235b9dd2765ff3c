#include "gpu/guards.h"

#include <string.h>

#include "gpu/queue.h"
#include "gpu/transfer.h"

#define PATTERN 0xa5

typedef void (*guard_visitor)(const vg_tensor *guard);

// The guard behind starts at the last byte that was asked for, not where its size class ends.
static void visit_both(vg_storage *storage, guard_visitor visit) {
  // A plan's slots have no storage of their own.
  if (storage->bytes == 0) return;
  vg_shape halves = vg_matrix_shape(GPU_GUARD_BYTES / 2, 1);
  vg_tensor guard = vg_tensor_over(storage, VG_BF16, &halves);
  guard.offset = -halves.dim[0];
  visit(&guard);
  guard.offset = (int64_t)storage->requested_bytes / 2;
  visit(&guard);
}

static void visit_all(const vg_node *node, const gpu_work *work, guard_visitor visit) {
  const vg_perf_stats before = gpu_stats;
  for (int i = 0; i < node->output_count; i++) visit_both(node->operand[i].storage, visit);
  for (int i = 0; i < work->scratch_count; i++) visit_both(work->scratch[i].storage, visit);
  // Tests count the bytes that their own work moves.
  gpu_stats.bytes_to_device = before.bytes_to_device;
  gpu_stats.bytes_from_device = before.bytes_from_device;
}

static void place(const vg_tensor *guard) {
  unsigned char bytes[GPU_GUARD_BYTES];
  gpu_upload(guard, memset(bytes, PATTERN, sizeof bytes));
}

static void check(const vg_tensor *guard) {
  unsigned char bytes[GPU_GUARD_BYTES];
  gpu_download(guard, bytes);
  for (size_t i = 0; i < sizeof bytes; i++) {
    if (bytes[i] == PATTERN) continue;
    vg_fail(VG_DEVICE_ERROR, "A kernel wrote %s its buffer of %.0f bytes.",
            guard->offset < 0 ? "before" : "past", (double)guard->storage->requested_bytes);
  }
}

void gpu_place_guards(const vg_node *node, const gpu_work *work) { visit_all(node, work, place); }
void gpu_check_guards(const vg_node *node, const gpu_work *work) { visit_all(node, work, check); }
