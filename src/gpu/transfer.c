#include "gpu/transfer.h"

#include <string.h>

#include "gpu/memory.h"
#include "gpu/queue.h"

#define MOST_BYTES_BY_KERNEL 65536

static gpu_command *add_command(gpu_command_kind kind, gpu_range device) {
  const gpu_access access = {device.address, device.address + device.bytes, kind != GPU_DOWNLOAD};
  gpu_command *command = gpu_add_command(kind, gpu_conflicts(&gpu_pending, access));
  gpu_note_access(&gpu_pending, access);
  return command;
}

static void add_copy(gpu_command_kind kind, gpu_range device, char *host) {
  gpu_command *command = add_command(kind, device);
  command->copy.device = device;
  command->copy.host = host;
}

static bool is_whole_words(gpu_range device) { return (device.address | device.bytes) % 4 == 0; }

// A kernel runs beside the copies before a replay, where a transfer would make them wait.
static void add_upload_by_kernel(gpu_range device, const char *staged) {
  vg_storage to = {VG_GPU, .address = device.address},
             from = {VG_GPU, .address = gpu.has.staging_address + (staged - gpu.has.staging)};
  const vg_shape words = vg_matrix_shape((int64_t)device.bytes / 4, 1);
  vg_tensor operand[2] = {vg_tensor_over(&to, VG_F32, &words),
                          vg_tensor_over(&from, VG_F32, &words)};
  gpu_work work;
  gpu_lower(&work, &(vg_node){.primitive = VG_MAP, 1, 2, operand}, NULL);
  gpu_write_piece(add_command(GPU_LAUNCH, device), &work, work.launch, 0);
}

// Returns the staging memory, which belongs to the open batch.
static char *copy_staged(gpu_command_kind kind, gpu_range device) {
  gpu_make_room(device.bytes);
  char *staged = gpu_take_staging(device.bytes);
  const bool is_timed = gpu_times_transfer(device.bytes);
  if (is_timed) gpu_count_as_transfer(true);
  if (kind == GPU_UPLOAD && gpu.has.staging_address && device.bytes <= MOST_BYTES_BY_KERNEL &&
      is_whole_words(device)) {
    add_upload_by_kernel(device, staged);
  } else {
    add_copy(kind, device, staged);
  }
  if (is_timed) gpu_count_as_transfer(false);
  return staged;
}

char *gpu_stage(const vg_tensor *to, int64_t first, int64_t *count) {
  gpu_require_device();
  const size_t size = vg_dtype_size(to->dtype);
  *count = vg_min(vg_count(to) - first, (int64_t)(GPU_STAGING_PER_BATCH / size));
  gpu_stats.bytes_to_device += (double)(*count * size);
  return copy_staged(GPU_UPLOAD, gpu_range_of(to, first * size, *count * size));
}

void gpu_upload(const vg_tensor *to, const void *from) {
  gpu_require_device();
  const size_t total = vg_bytes(to), size = vg_dtype_size(to->dtype);
  if (total == 0) return;
  const gpu_range whole = gpu_range_of(to, 0, total);
  if (!gpu.has.staging_address && total <= GPU_MAX_WRITE_BYTES && is_whole_words(whole)) {
    gpu_make_room(0);
    gpu_stats.bytes_to_device += (double)total;
    add_copy(GPU_WRITE, whole, gpu_keep(from, total));
    gpu_queue_account(0, gpu_cost_per_batch() / 1024);
    return;
  }
  for (int64_t done = 0, count = 0; done < vg_count(to); done += count) {
    char *staged = gpu_stage(to, done, &count);
    memcpy(staged, (const char *)from + done * size, count * size);
  }
}

const char *gpu_fetch(const vg_tensor *from, int64_t first, int64_t *count) {
  gpu_require_device();
  const size_t size = vg_dtype_size(from->dtype);
  *count = vg_min(vg_count(from) - first, (int64_t)(GPU_STAGING_PER_BATCH / size));
  const char *staged = copy_staged(GPU_DOWNLOAD, gpu_range_of(from, first * size, *count * size));
  gpu_queue_start_to_wait();
  gpu_stats.bytes_from_device += (double)(*count * size);
  return staged;
}

void gpu_download(const vg_tensor *from, void *to) {
  gpu_require_device();
  const size_t size = vg_dtype_size(from->dtype);
  for (int64_t done = 0, count = 0; done < vg_count(from); done += count) {
    const char *staged = gpu_fetch(from, done, &count);
    gpu_queue_finish();
    memcpy((char *)to + done * size, staged, count * size);
  }
}

// It is filled only once, so a plan cannot share it.
uint64_t gpu_table(gpu_work *work, const void *words, int64_t count) {
  vg_tensor table = gpu_own_scratch(work, VG_F32, vg_matrix_shape(count, 1));
  gpu_upload(&table, words);
  return vg_address(&table);
}
