// Dense copies between the host and the device, as core/backend.h describes them.
#ifndef VG_GPU_TRANSFER_H
#define VG_GPU_TRANSFER_H

#include "gpu/work.h"

char *gpu_stage(const vg_tensor *to, int64_t first, int64_t *count);
const char *gpu_fetch(const vg_tensor *from, int64_t first, int64_t *count);
void gpu_upload(const vg_tensor *to, const void *from);
void gpu_download(const vg_tensor *from, void *to);
// The address of a device copy of these words.
uint64_t gpu_table(gpu_work *work, const void *words, int64_t count);

#endif
