#include "gpu/memory.h"

#include <stdlib.h>
#include <string.h>

#define SMALLEST_BLOCK ((int64_t)32 << 20)
#define LARGEST_SHARED_BLOCK ((int64_t)256 << 20)

typedef struct {
  size_t offset, bytes;
} gap;

typedef struct block {
  gpu_buffer buffer;
  size_t bytes;
  gap *gaps; // in order of offset, with room for one more than `tenants`
  int gap_count, gap_capacity, tenants;
  struct block *next;
} block;

static block *blocks;

gpu_range gpu_range_of(const vg_tensor *x, size_t offset, size_t bytes) {
  return (gpu_range){&((block *)x->storage->block)->buffer, vg_address(x) + offset, bytes};
}

uint64_t gpu_marks_of(const vg_tensor *tensors, int count) {
  uint64_t marks = 0;
  for (const vg_tensor *x = tensors; x < tensors + count; x++) {
    if (x->storage && x->storage->block) marks |= ((block *)x->storage->block)->buffer.mark;
  }
  return marks;
}

// A size class may end past the limit, but no request in it does.
static size_t footprint(const vg_storage *storage) {
  return (storage->bytes < gpu.buffer_limit ? storage->bytes : gpu.buffer_limit) +
         2 * gpu.guard_bytes;
}

// Reserves the gap list's room now, since a release must not fail.
static bool take_from(block *b, vg_storage *storage) {
  const size_t bytes = footprint(storage);
  int i = 0;
  while (i < b->gap_count && b->gaps[i].bytes < bytes) i++;
  if (i == b->gap_count) return false;
  if (b->tenants + 2 > b->gap_capacity) {
    gap *grown = realloc(b->gaps, sizeof(gap) * 2 * (b->tenants + 2));
    if (!grown) return false;
    b->gaps = grown;
    b->gap_capacity = 2 * (b->tenants + 2);
  }
  storage->block = b;
  storage->address = b->buffer.address + b->gaps[i].offset + gpu.guard_bytes;
  b->tenants++;
  b->gaps[i].offset += bytes;
  b->gaps[i].bytes -= bytes;
  if (b->gaps[i].bytes == 0)
    memmove(b->gaps + i, b->gaps + i + 1, sizeof(gap) * (--b->gap_count - i));
  return true;
}

static bool create_buffer(gpu_buffer *buffer, size_t bytes) {
  gpu_lock_driver();
  const gpu_status status = GPU_CREATING(gpu.driver->allocate(bytes, buffer));
  gpu_unlock_driver();
  return status.kind == GPU_OK;
}

// Some drivers grant more than they have and then crawl. Only an integrated GPU loses nothing by
// it.
static bool add_block(size_t bytes, int64_t reserved) {
  if (gpu.listing->type == GPU_INTEGRATED) reserved = 0;
  if ((double)reserved + (double)bytes > gpu.listing->memory) return false;
  block *b = calloc(1, sizeof *b);
  gap *gaps = malloc(sizeof *gaps);
  if (!b || !gaps || !create_buffer(&b->buffer, bytes)) {
    free(b);
    free(gaps);
    return false;
  }
  gaps[0] = (gap){0, bytes};
  *b = (block){b->buffer, bytes, gaps, 1, 1, 0, blocks};
  blocks = b;
  return true;
}

bool gpu_allocate(vg_storage *storage) {
  const size_t bytes = footprint(storage);
  int64_t reserved = 0;
  for (block *b = blocks; b; b = b->next) {
    if (take_from(b, storage)) return true;
    reserved += (int64_t)b->bytes;
  }
  size_t shared = (size_t)vg_min(vg_max(reserved, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK);
  bool added = (bytes <= shared / 2 && add_block(shared, reserved)) || add_block(bytes, reserved);
  return added && take_from(blocks, storage);
}

void gpu_release(vg_storage *storage) {
  if (!gpu.driver) return;
  block *b = storage->block;
  gap freed = {storage->address - gpu.guard_bytes - b->buffer.address, footprint(storage)};
  int first = 0;
  while (first < b->gap_count && b->gaps[first].offset + b->gaps[first].bytes < freed.offset)
    first++;
  int end = first;
  for (; end < b->gap_count && b->gaps[end].offset <= freed.offset + freed.bytes; end++) {
    if (b->gaps[end].offset < freed.offset) freed.offset = b->gaps[end].offset;
    freed.bytes += b->gaps[end].bytes;
  }
  memmove(b->gaps + first + 1, b->gaps + end, sizeof(gap) * (b->gap_count - end));
  b->gaps[first] = freed;
  b->gap_count += 1 - (end - first);
  b->tenants--;
}

bool gpu_has_empty_blocks(void) {
  for (block *b = blocks; b; b = b->next) {
    if (b->tenants == 0) return true;
  }
  return false;
}

static void free_blocks(bool occupied_too) {
  for (block **link = &blocks; *link;) {
    block *b = *link;
    if (b->tenants > 0 && !occupied_too) {
      link = &b->next;
      continue;
    }
    *link = b->next;
    gpu_lock_driver();
    gpu.driver->release(&b->buffer);
    gpu_unlock_driver();
    free(b->gaps);
    free(b);
  }
}

void gpu_free_empty_blocks(void) { free_blocks(false); }
void gpu_memory_close(void) { free_blocks(true); }

void gpu_capacity(double *total, double *available) {
  gpu_require_device();
  *total = gpu.listing->memory;
  gpu_lock_driver();
  *available = gpu.driver->free_memory();
  gpu_unlock_driver();
}
