// Finding and opening the process's one GPU. This header needs no Vulkan SDK.
#ifndef VG_GPU_H
#define VG_GPU_H

#include "core/base.h"

#define VG_MAX_GPUS 64

typedef struct {
  char name[256], driver[512], api_version[32];
  const char *type;     // "discrete", "integrated", "virtual", "software" or "other"
  const char *unusable; // why, or NULL
  double memory;
} vg_gpu_listing;

// These two return NULL, or what went wrong and how to mend it. `validate` turns on the Khronos
// validation layer, with its synchronization checks; it counts only in the first successful call.
const char *vg_gpu_list(bool validate, const vg_gpu_listing **listings, int *count);
// `cache_folder` keeps compiled pipelines between processes; it may be empty.
const char *vg_gpu_open(int index, const char *cache_folder);
// The open device's position in the list, or -1.
int vg_gpu_index(void);
bool vg_gpu_is_lost(void);
// Finishes queued work, saves the pipeline cache and closes the device for good. Never fails.
void vg_gpu_close(void);
// The number of warnings and errors from the validation layer, and the text of the first few.
int vg_gpu_validation_messages(const char **text);

// How much of this cache file a driver would be given.
size_t vg_gpu_cached_bytes(const char *path);

#endif
