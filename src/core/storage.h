// Reference-counted buffers, drawn from one caching pool per device.
#ifndef VG_STORAGE_H
#define VG_STORAGE_H

#include "core/base.h"

#define VG_MOST_ID_ROWS 32

// What the host knows of a GPU buffer of whole numbers, so that ids are checked without a read.
// The runners-up let a check pass over one ignored id at either end.
typedef struct {
  bool known;
  double lowest, next_lowest, next_highest, highest;
  bool is_additive_mask; // see vg_is_additive_mask(); this holds even if the range is not known
  // A matrix may have ids of another table in each row. 0 rows if nothing is known of them.
  int rows;
  int32_t highest_in_row[VG_MOST_ID_ROWS];
} vg_id_range;

typedef struct vg_storage {
  vg_device device;
  char *host;       // CPU: the first byte
  uint64_t address; // GPU: the first byte's device address
  void *block;      // the backend's allocation that holds the bytes
  size_t bytes, requested_bytes;
  int references;
  bool is_outbound; // CPU: only a GPU will read it
  bool is_cold;     // CPU: in no cache, and perhaps not yet mapped
  vg_id_range ids;
  struct vg_storage *next_cached;
} vg_storage;

typedef struct {
  double used, cached, peak, allocations;
} vg_memory_stats;

// The current scope owns the one reference of the result.
vg_storage *vg_storage_new(vg_device device, size_t bytes);
// The same for a buffer that will be held for long, which is not rounded up to its size class.
vg_storage *vg_storage_to_last(vg_device device, size_t bytes);
void vg_storage_retain(vg_storage *storage);
void vg_storage_release(vg_storage *storage);

// A scope holds the temporaries of one call into the core, so that a failure leaks none of them.
void vg_scope_release(void);
// Releases only what has joined since the mark.
int vg_scope_mark(void);
void vg_scope_release_to(int mark);
// Keeps the storage alive until then.
void vg_scope_hold(vg_storage *storage);
// Host code that may call the core again runs between these two, which shield the current scope.
int vg_scope_suspend(void);
void vg_scope_resume(int suspended);

vg_memory_stats vg_pool_stats(vg_device device);
void vg_pool_empty_cache(vg_device device);

#endif
