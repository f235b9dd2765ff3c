#include "core/storage.h"

#include <stdlib.h>

#include "core/backend.h"
#include "core/faults.h"

// Sizes are rounded up to eight steps per doubling, so a cached buffer wastes at most an eighth.
#define SMALLEST_BYTES 256
#define STEPS_PER_DOUBLING 8
#define SIZE_CLASSES (64 * STEPS_PER_DOUBLING)
#define MEBIBYTE 1048576.0

typedef struct {
  vg_storage *cached[SIZE_CLASSES];
  vg_memory_stats stats;
  double collect_above; // bytes in use that trigger a collection
} pool;

static pool pools[VG_DEVICE_COUNT];

static struct {
  vg_storage **items;
  int count, capacity, base;
} scope;

static int size_class(size_t *bytes) {
  uint64_t last = (uint64_t)vg_round_up(vg_max((int64_t)*bytes, 1), SMALLEST_BYTES) - 1;
  int shift = 63 - __builtin_clzll(last) - 3;
  *bytes = (size_t)(((last >> shift) + 1) << shift);
  return shift * STEPS_PER_DOUBLING + (int)((last >> shift) % STEPS_PER_DOUBLING);
}

static void drop_cached(vg_device device) {
  pool *p = &pools[device];
  for (int i = 0; i < SIZE_CLASSES; i++) {
    while (p->cached[i]) {
      vg_storage *storage = p->cached[i];
      p->cached[i] = storage->next_cached;
      vg_backends[device]->release(storage);
      free(storage);
    }
  }
  p->stats.cached = 0;
  vg_backends[device]->trim();
}

// The host's collector cannot see these bytes, so the pool asks for a collection itself: a cheap
// one first, and a full one before it concedes that the live data has grown.
static void relieve_pressure(vg_device device, double wanted) {
  pool *p = &pools[device];
  const vg_backend *backend = vg_backends[device];
  double allowance = backend->garbage_allowance(0);
  if (p->collect_above < allowance) p->collect_above = allowance;
  if (p->stats.used + wanted <= p->collect_above) return;
  backend->start();
  vg_host.collect_garbage(false);
  if (p->stats.used + wanted <= 0.75 * p->collect_above) return;
  vg_host.collect_garbage(true);
  double roomy = 1.5 * (p->stats.used + wanted) + backend->garbage_allowance(wanted);
  if (p->collect_above < roomy) p->collect_above = roomy;
}

static __attribute__((noreturn)) void fail_out_of_memory(vg_device device, size_t bytes) {
  double total, available;
  vg_backends[device]->capacity(&total, &available);
  vg_fail(
      VG_MEMORY_ERROR,
      "The %s is out of memory: %.1f MiB were needed, and tensors hold %.1f MiB of its %.0f. Use "
      "smaller batches, or release tensors with ag_free().",
      device == VG_GPU ? "GPU" : "host", (double)bytes / MEBIBYTE,
      pools[device].stats.used / MEBIBYTE, total / MEBIBYTE);
}

static vg_storage *allocate(vg_device device, size_t bytes) {
  pool *p = &pools[device];
  const vg_backend *backend = vg_backends[device];
  if (p->stats.cached > 2 * p->collect_above) drop_cached(device);
  vg_storage fresh = {.device = device, .bytes = bytes};
  if (!backend->allocate(&fresh)) {
    vg_host.collect_garbage(true);
    drop_cached(device);
    if (!backend->allocate(&fresh)) fail_out_of_memory(device, bytes);
  }
  vg_storage *storage = malloc(sizeof *storage);
  if (!storage) {
    backend->release(&fresh);
    vg_fail(VG_MEMORY_ERROR, "The host is out of memory.");
  }
  *storage = fresh;
  return storage;
}

// The place in the class's list of the first buffer that is large enough, or the list's end.
static vg_storage **first_cached(pool *p, int index, size_t bytes) {
  vg_storage **link = &p->cached[index];
  while (*link && (*link)->bytes < bytes) link = &(*link)->next_cached;
  return link;
}

static vg_storage *take(vg_device device, size_t requested_bytes, bool is_lasting) {
  vg_backends[device]->admit(requested_bytes);
  if (vg_fault_strikes(VG_AT_ALLOCATION)) fail_out_of_memory(device, requested_bytes);
  pool *p = &pools[device];
  size_t bytes = requested_bytes;
  const int index = size_class(&bytes);
  if (is_lasting) bytes = vg_round_up(vg_max((int64_t)requested_bytes, 1), SMALLEST_BYTES);
  if (!*first_cached(p, index, requested_bytes)) relieve_pressure(device, (double)bytes);
  scope.items = vg_grow(scope.items, &scope.capacity, scope.count + 1, sizeof(vg_storage *));
  vg_storage **link = first_cached(p, index, requested_bytes), *storage = *link;
  if (storage) {
    *link = storage->next_cached;
    p->stats.cached -= (double)storage->bytes;
  } else {
    storage = allocate(device, bytes);
  }
  storage->references = 1;
  storage->requested_bytes = requested_bytes;
  storage->ids = (vg_id_range){0};
  p->stats.used += (double)storage->bytes;
  p->stats.allocations++;
  if (p->stats.used > p->stats.peak) p->stats.peak = p->stats.used;
  scope.items[scope.count++] = storage;
  return storage;
}

vg_storage *vg_storage_new(vg_device device, size_t bytes) { return take(device, bytes, false); }
vg_storage *vg_storage_to_last(vg_device device, size_t bytes) { return take(device, bytes, true); }

void vg_storage_retain(vg_storage *storage) {
  if (storage) storage->references++;
}

// Reuse may be immediate: a device runs its work in order, and orders overlapping accesses.
void vg_storage_release(vg_storage *storage) {
  if (!storage || --storage->references > 0) return;
  pool *p = &pools[storage->device];
  size_t bytes = storage->bytes;
  int index = size_class(&bytes);
  storage->next_cached = p->cached[index];
  p->cached[index] = storage;
  p->stats.used -= (double)storage->bytes;
  p->stats.cached += (double)storage->bytes;
}

void vg_scope_hold(vg_storage *storage) {
  scope.items = vg_grow(scope.items, &scope.capacity, scope.count + 1, sizeof(vg_storage *));
  scope.items[scope.count++] = storage;
  vg_storage_retain(storage);
}

int vg_scope_mark(void) { return scope.count; }

void vg_scope_release_to(int mark) {
  while (scope.count > mark) vg_storage_release(scope.items[--scope.count]);
}

void vg_scope_release(void) { vg_scope_release_to(scope.base); }

int vg_scope_suspend(void) {
  int suspended = scope.base;
  scope.base = scope.count;
  return suspended;
}

void vg_scope_resume(int suspended) { scope.base = suspended; }

vg_memory_stats vg_pool_stats(vg_device device) { return pools[device].stats; }

void vg_pool_empty_cache(vg_device device) {
  drop_cached(device);
  pools[device].collect_above = 1.5 * pools[device].stats.used;
  pools[device].stats.peak = pools[device].stats.used;
}
