// The open device.
#ifndef VG_GPU_DEVICE_H
#define VG_GPU_DEVICE_H

#include "core/backend.h"
#include "core/faults.h"
#include "gpu/driver.h"

#define GPU_GUARD_BYTES 256
#define GPU_OUT_OF_MEMORY ((gpu_status){GPU_NO_MEMORY, 0, "out of memory"})
// For a call that creates something. Tests can make it fail.
#define GPU_CREATING(call) (vg_fault_strikes(VG_AT_ALLOCATION) ? GPU_OUT_OF_MEMORY : (call))

typedef struct {
  const gpu_driver *driver; // NULL while none is open
  const gpu_listing *listing;
  gpu_traits has;
  uint32_t group_size; // threads in a workgroup: 256, or 128 where that is the limit
  size_t buffer_limit;
  size_t guard_bytes; // kept free on either side of each tensor
  bool lost;
} gpu_device;

extern gpu_device gpu;

// Fails unless this process may use the device now.
void gpu_require_device(void);
// `doing` completes "The GPU failed while ...". `details` may be empty.
__attribute__((noreturn)) void gpu_fail(gpu_status status, const char *doing, const char *details);
// Round each call that a driver takes one at a time.
void gpu_lock_driver(void);
void gpu_unlock_driver(void);

static inline bool gpu_has_large_groups(void) {
  return gpu.group_size == 256 && gpu.has.shared_bytes >= 32768;
}

// One of three numbers, by the kind of device.
static inline double gpu_by_type(double discrete, double integrated, double software) {
  return gpu.listing->type == GPU_DISCRETE   ? discrete
         : gpu.listing->type == GPU_SOFTWARE ? software
                                             : integrated;
}

#endif
