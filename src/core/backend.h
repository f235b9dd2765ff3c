// What a device provides. A backend knows nothing of R, of gradients or of the other backend.
#ifndef VG_BACKEND_H
#define VG_BACKEND_H

#include "core/node.h"

typedef struct {
  double kernel_launches, submissions, bytes_to_device, bytes_from_device;
  double kernel_seconds, transfer_seconds; // NaN if the device cannot time itself
} vg_perf_stats;

// Receives the facts that ag_device_info() lists.
typedef struct {
  void (*text)(const char *name, const char *value);
  void (*limit)(const char *name, double value);
  void (*fast_path)(const char *name, bool on, const char *why_not);
} vg_reporter;

// Room in a plan's own memory that no tensor uses during one stage.
typedef struct {
  size_t bytes, offset;
  vg_storage *storage;
} vg_loan;

// Finds a place for the last of these loans, clear of the others; false if there is none.
typedef struct {
  bool (*lend)(void *owner, vg_loan *loans, int count, int stage);
  void *owner;
} vg_lender;

typedef struct {
  // Fails if the device is unusable or cannot hold a buffer of this size.
  void (*admit)(size_t bytes);
  // Fills in where `storage->bytes` bytes lie; false if memory has run out.
  bool (*allocate)(vg_storage *storage);
  void (*release)(vg_storage *storage);
  // Returns unused memory to the system.
  void (*trim)(void);
  // Bytes of dead tensors that are worth keeping to spare a collection, where each has so many.
  double (*garbage_allowance)(double bytes_each);
  // NaN for what the device cannot tell.
  void (*capacity)(double *total, double *available);

  // Both take dense tensors. Only a download waits.
  void (*upload)(const vg_tensor *to, const void *from);
  void (*download)(const vg_tensor *from, void *to);
  // On the GPU alone: host memory that will be uploaded to `to` from element `first` on, and which
  // must be filled before the backend is next called. It holds `*count` elements.
  char *(*stage)(const vg_tensor *to, int64_t first, int64_t *count);
  // Likewise, where the elements of `from` will be after synchronize(), until the call after that.
  // The device starts on them at once.
  const char *(*fetch)(const vg_tensor *from, int64_t first, int64_t *count);
  void (*run)(const vg_node *node);
  void (*synchronize)(void);
  // Sets the queued work going, as the host is about to pause.
  void (*start)(void);
  // Runs the node alone, and adds its time to `*seconds`. The GPU does so only when it settles its
  // times; those that are not `wanted` it forgets without a wait.
  void (*run_timed)(const vg_node *node, double *seconds);
  void (*settle_times)(bool wanted);
  // On the GPU alone. Fails unless it can run the kernel in this many groups along each axis.
  const vg_kernel *(*load_kernel)(const vg_kernel_source *source, const uint32_t *groups);
  // On the GPU alone: whether a plan must leave this product as it is, since a library takes it.
  bool (*keeps_apart)(const vg_node *product);

  // The GPU alone keeps recordings: the kernels among these nodes, which are in order of stage,
  // with their addresses built in. After a failure, `*recording` is null or must be discarded.
  void (*record)(void **recording, const vg_node *nodes, int count, vg_lender lender);
  void (*replay)(void *recording);
  void (*discard)(void *recording);
  // Submits the queued work unless the device is still busy.
  void (*start_if_idle)(void);

  vg_perf_stats *(*perf_stats)(void);
  void (*describe)(const vg_reporter *report);
} vg_backend;

extern const vg_backend vg_cpu_backend, vg_gpu_backend;
extern const vg_backend *const vg_backends[VG_DEVICE_COUNT];

#endif
