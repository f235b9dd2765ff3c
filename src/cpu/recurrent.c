// Threads share a recurrent layer's samples, and so need not meet. Where the weights are large they
// share its units instead, keep their own weights in their own caches, and meet after each phase.
#include "core/poll.h"
#include "cpu/cpu.h"

#define CACHED_WEIGHT_BYTES ((size_t)1 << 20)
// Where the weights stay in the cache, so few samples at a time keep their state there too.
#define SAMPLES_TOGETHER 12
// Multiply-adds: of a part of one phase, and of a thread between two looks for an interrupt.
#define LEAST_PART_OF_PHASE 65536.0
#define WORK_BETWEEN_POLLS 2e9

static const vg_kernels *kernels_of(const vg_recurrent_task *task) {
  return vg_kernels_for(task->layer.weight->dtype);
}

static vg_recurrent_task share_of_units(const vg_recurrent_task *whole, int part, int parts) {
  const int64_t tile = kernels_of(whole)->tile_rows, tiles = whole->padded_units / tile;
  vg_recurrent_task task = *whole;
  task.first_unit = vg_part_start(tiles, part, parts) * tile;
  task.end_unit = vg_min(vg_part_start(tiles, part + 1, parts) * tile, whole->layer.units);
  return task;
}

static void pack_part(const void *whole, int part, int parts) {
  const vg_recurrent_task task = share_of_units(whole, part, parts);
  kernels_of(&task)->pack_recurrent(&task);
}

static void units_part(const void *whole, int part, int parts) {
  const vg_recurrent_task task = share_of_units(whole, part, parts);
  kernels_of(&task)->recur(&task);
}

static void samples_part(const void *whole, int part, int parts) {
  vg_recurrent_task task = *(const vg_recurrent_task *)whole;
  const int64_t end = vg_part_start(task.layer.samples, part + 1, parts);
  const int64_t together =
      vg_bytes(task.layer.weight) > CACHED_WEIGHT_BYTES / 2 ? end : SAMPLES_TOGETHER;
  for (task.first_sample = vg_part_start(task.layer.samples, part, parts); task.first_sample < end;
       task.first_sample = task.end_sample) {
    task.end_sample = vg_min(end, task.first_sample + together);
    kernels_of(&task)->recur(&task);
  }
}

void vg_cpu_recurrent(const vg_node *node) {
  const vg_recurrent r = vg_recurrent_of(node);
  vg_recurrent_task task = {r, .end_unit = r.units, .end_sample = r.samples};
  const int64_t tile = kernels_of(&task)->tile_rows;
  task.padded_units = vg_round_up(r.units, tile);
  task.pitch = r.gates * task.padded_units;
  const size_t column_bytes = task.pitch * vg_dtype_size(r.weight->dtype);
  task.packed = vg_storage_new(VG_CPU, column_bytes * r.units)->host;
  task.sums = vg_storage_new(VG_CPU, column_bytes * r.samples)->host;
  task.published = vg_storage_new(VG_CPU, 2 * column_bytes * r.samples)->host;

  const double weights = (double)vg_count(r.weight), phase = weights * (double)r.samples;
  const int64_t tiles = task.padded_units / tile;
  const int by_units = (int)vg_min(vg_parts_for(phase, LEAST_PART_OF_PHASE), tiles);
  const int by_samples = (int)vg_min(
      vg_lane_count(vg_parts_for(phase * (double)r.steps, VG_PRODUCTS_PER_PART)), r.samples);
  const bool shares_units =
      by_units > by_samples || (by_units == by_samples && vg_bytes(r.weight) > CACHED_WEIGHT_BYTES);
  vg_parallel(pack_part, &task, (int)vg_min(vg_parts_for(weights, VG_ELEMENTS_PER_PART), tiles));
  const int64_t together =
      shares_units ? 1 : 1 + (int64_t)(WORK_BETWEEN_POLLS * by_samples / phase);
  for (; task.first_phase <= r.steps; task.first_phase = task.end_phase) {
    task.end_phase = vg_min(task.first_phase + together, r.steps + 1);
    vg_parallel(shares_units ? units_part : samples_part, &task,
                shares_units ? by_units : by_samples);
    vg_poll_interrupt_if_due();
  }
}
