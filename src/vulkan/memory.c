#include "vulkan/memory.h"

#include <math.h>
#include <stdlib.h>

vk_buffer vk_staging;

static const VkMemoryAllocateFlagsInfo with_address = {
    VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};

static int find_memory_type(uint32_t allowed, VkMemoryPropertyFlags wanted, int heap) {
  const VkPhysicalDeviceMemoryProperties *memory = &vk_device.adapter->memory;
  for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
    VkMemoryType type = memory->memoryTypes[i];
    if (!(allowed >> i & 1) || (type.propertyFlags & wanted) != wanted) continue;
    if (heap < 0 || type.heapIndex == (uint32_t)heap) return (int)i;
  }
  return -1;
}

// Vulkan guarantees that the second choice exists. Coherent memory needs no flushes.
static VkResult allocate_staging(const VkMemoryRequirements *needs, VkDeviceMemory *memory) {
  const VkMemoryPropertyFlags needed =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  int type =
      find_memory_type(needs->memoryTypeBits, needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, -1);
  if (type < 0) type = find_memory_type(needs->memoryTypeBits, needed, -1);
  VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &with_address, needs->size,
                               (uint32_t)type};
  return vk.AllocateMemory(vk_device.handle, &info, NULL, memory);
}

// From the first heap that has room.
static VkResult allocate_for_tensors(const VkMemoryRequirements *needs, VkDeviceMemory *memory) {
  const vk_adapter *adapter = vk_device.adapter;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (uint32_t i = 0; i < adapter->heap_count && vk_status(result).kind == GPU_NO_MEMORY; i++) {
    const VkMemoryPropertyFlags wanted = i == 0 ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT : 0;
    int type = find_memory_type(needs->memoryTypeBits, wanted, (int)adapter->heaps[i]);
    if (type < 0) type = find_memory_type(needs->memoryTypeBits, wanted, -1);
    const uint32_t heap = adapter->memory.memoryTypes[type].heapIndex;
    if (needs->size > adapter->memory.memoryHeaps[heap].size) continue;
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &with_address, needs->size,
                                 (uint32_t)type};
    result = vk.AllocateMemory(vk_device.handle, &info, NULL, memory);
  }
  return result;
}

static VkResult back_buffer(vk_buffer *buffer, bool staging) {
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(vk_device.handle, buffer->handle, &needs);
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = VK_CREATING(staging ? allocate_staging(&needs, &memory)
                                        : allocate_for_tensors(&needs, &memory));
  if (result != VK_SUCCESS) return result;
  buffer->memory = memory;
  result = vk.BindBufferMemory(vk_device.handle, buffer->handle, memory, 0);
  if (result != VK_SUCCESS) return result;
  VkBufferDeviceAddressInfo query = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL,
                                     buffer->handle};
  buffer->address = vk.GetBufferDeviceAddress(vk_device.handle, &query);
  if (!staging) return VK_SUCCESS;
  return vk.MapMemory(vk_device.handle, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->mapped);
}

static void destroy(vk_buffer *buffer) {
  vk.DestroyBuffer(vk_device.handle, buffer->handle, NULL);
  vk.FreeMemory(vk_device.handle, buffer->memory, NULL);
  *buffer = (vk_buffer){0};
}

static VkResult create(vk_buffer *buffer, size_t bytes, bool staging) {
  VkBufferCreateInfo info = {
      VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  VkBuffer handle;
  VkResult result = VK_CREATING(vk.CreateBuffer(vk_device.handle, &info, NULL, &handle));
  if (result != VK_SUCCESS) return result;
  *buffer = (vk_buffer){.handle = handle};
  result = back_buffer(buffer, staging);
  if (result != VK_SUCCESS) destroy(buffer);
  return result;
}

VkResult vk_memory_open(void) { return create(&vk_staging, GPU_STAGING_BYTES, true); }
void vk_memory_close(void) { destroy(&vk_staging); }

gpu_status vk_allocate(size_t bytes, gpu_buffer *buffer) {
  vk_buffer *created = malloc(sizeof *created);
  const VkResult result = created ? create(created, bytes, false) : VK_ERROR_OUT_OF_HOST_MEMORY;
  if (result == VK_SUCCESS) {
    *buffer = (gpu_buffer){created, .address = created->address};
  } else {
    free(created);
  }
  return vk_status(result);
}

void vk_release(gpu_buffer *buffer) {
  destroy(buffer->handle);
  free(buffer->handle);
}

double vk_free_memory(void) {
  if (!vk_device.has_memory_budget) return NAN;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 properties = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
  vk.GetPhysicalDeviceMemoryProperties2(vk_device.adapter->handle, &properties);
  double bytes = 0;
  for (uint32_t i = 0; i < vk_device.adapter->heap_count; i++) {
    const uint32_t heap = vk_device.adapter->heaps[i];
    bytes += fmax(0, (double)budget.heapBudget[heap] - (double)budget.heapUsage[heap]);
  }
  return bytes;
}
