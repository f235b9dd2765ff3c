// Finding and opening the process's one GPU.
#ifndef VG_GPU_H
#define VG_GPU_H

#include "gpu/driver.h"

typedef enum {
#define DRIVER(name, title) VG_DRIVER_##name,
#include "gpu/drivers.def"
#undef DRIVER
  VG_DRIVER_COUNT
} vg_driver;

// These two return NULL, or what went wrong and how to mend it.
const char *vg_gpu_list(vg_driver driver, const gpu_listing **listings, int *count);
// `cache_folder` keeps compiled kernels between processes; it may be empty.
const char *vg_gpu_open(vg_driver driver, int index, const char *cache_folder);
// Why no driver can be used in this process, or NULL.
const char *vg_gpu_obstacle(void);
// The open device's position in its driver's list, or -1.
int vg_gpu_index(vg_driver *driver);
// Finishes queued work, saves the compiled kernels and closes the device for good. Never fails.
void vg_gpu_close(void);
// The first few warnings and errors from the validation layer.
const char *vg_gpu_validation_messages(void);

#endif
