#include "vulkan/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_BLOCK ((int64_t)32 << 20)
#define LARGEST_SHARED_BLOCK ((int64_t)256 << 20)

typedef struct {
  size_t offset, bytes;
} gap;

typedef struct block {
  vk_buffer buffer;
  size_t bytes;
  gap *gaps; // in order of offset, with room for one more than `tenants`
  int gap_count, gap_capacity, tenants;
  struct block *next;
} block;

static block *blocks;

static int find_memory_type(uint32_t allowed, VkMemoryPropertyFlags wanted, int heap) {
  const VkPhysicalDeviceMemoryProperties *memory = &gpu.adapter->memory;
  for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
    VkMemoryType type = memory->memoryTypes[i];
    if (!(allowed >> i & 1) || (type.propertyFlags & wanted) != wanted) continue;
    if (heap < 0 || type.heapIndex == (uint32_t)heap) return (int)i;
  }
  return -1;
}

// Vulkan guarantees that the second choice exists. Coherent memory needs no flushes.
static uint32_t choose_memory_type(uint32_t allowed, bool staging) {
  VkMemoryPropertyFlags needed =
      staging ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
              : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  int best = staging ? find_memory_type(allowed, needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, -1)
                     : find_memory_type(allowed, needed, (int)gpu.adapter->heap);
  return (uint32_t)(best >= 0 ? best : find_memory_type(allowed, needed, -1));
}

static VkResult back_buffer(vk_buffer *buffer, bool staging) {
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(gpu.handle, buffer->handle, &needs);
  VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                     .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, staging ? NULL : &flags,
                               needs.size, choose_memory_type(needs.memoryTypeBits, staging)};
  VkDeviceMemory memory;
  VkResult result = VK_CREATING(vk.AllocateMemory(gpu.handle, &info, NULL, &memory));
  if (result != VK_SUCCESS) return result;
  buffer->memory = memory;
  result = vk.BindBufferMemory(gpu.handle, buffer->handle, memory, 0);
  if (result != VK_SUCCESS) return result;
  if (staging)
    return vk.MapMemory(gpu.handle, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->mapped);
  VkBufferDeviceAddressInfo query = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL,
                                     buffer->handle};
  buffer->address = vk.GetBufferDeviceAddress(gpu.handle, &query);
  return VK_SUCCESS;
}

VkResult vk_buffer_create(vk_buffer *buffer, size_t bytes, bool staging) {
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes,
                             .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (!staging)
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  VkBuffer handle;
  VkResult result = VK_CREATING(vk.CreateBuffer(gpu.handle, &info, NULL, &handle));
  if (result != VK_SUCCESS) return result;
  *buffer = (vk_buffer){.handle = handle};
  result = back_buffer(buffer, staging);
  if (result != VK_SUCCESS) vk_buffer_destroy(buffer);
  return result;
}

void vk_buffer_destroy(vk_buffer *buffer) {
  vk.DestroyBuffer(gpu.handle, buffer->handle, NULL);
  vk.FreeMemory(gpu.handle, buffer->memory, NULL);
  *buffer = (vk_buffer){0};
}

const vk_buffer *vk_buffer_of(const vg_storage *storage) {
  return &((block *)storage->block)->buffer;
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

// Some drivers grant more than the heap and then crawl. Only an integrated GPU loses nothing by it.
static bool add_block(size_t bytes, int64_t reserved) {
  if (gpu.adapter->core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) reserved = 0;
  if (reserved + bytes > gpu.adapter->memory.memoryHeaps[gpu.adapter->heap].size) return false;
  block *b = calloc(1, sizeof *b);
  gap *gaps = malloc(sizeof *gaps);
  if (!b || !gaps || vk_buffer_create(&b->buffer, bytes, false) != VK_SUCCESS) {
    free(b);
    free(gaps);
    return false;
  }
  gaps[0] = (gap){0, bytes};
  *b = (block){b->buffer, bytes, gaps, 1, 1, 0, blocks};
  blocks = b;
  return true;
}

bool vk_allocate(vg_storage *storage) {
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

void vk_release(vg_storage *storage) {
  if (!gpu.handle) return;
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

bool vk_has_empty_blocks(void) {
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
    vk_buffer_destroy(&b->buffer);
    free(b->gaps);
    free(b);
  }
}

void vk_free_empty_blocks(void) { free_blocks(false); }
void vk_memory_close(void) { free_blocks(true); }

void vk_capacity(double *total, double *available) {
  vk_require_device();
  uint32_t heap = gpu.adapter->heap;
  *total = (double)gpu.adapter->memory.memoryHeaps[heap].size;
  *available = NAN;
  if (!gpu.has_memory_budget) return;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 properties = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
  vk.GetPhysicalDeviceMemoryProperties2(gpu.adapter->handle, &properties);
  *available = fmax(0, (double)budget.heapBudget[heap] - (double)budget.heapUsage[heap]);
}
