#include "vulkan/bindings.h"

#include <stdlib.h>

#include "vulkan/memory.h"
#include "vulkan/stream.h"

#define SETS_PER_POOL 64
#define DOING "binding a kernel's tensors"

// All that serves one number of buffers.
typedef struct {
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout layout;
  vk_bindings *last_taken;
} family;

static family families[VG_MAX_BINDINGS + 1];

VkPipelineLayout vk_layout_for_buffers(int count) {
  family *f = &families[count];
  if (!f->set_layout) {
    VkDescriptorSetLayoutBinding bindings[VG_MAX_BINDINGS];
    for (int i = 0; i < count; i++) {
      bindings[i] = (VkDescriptorSetLayoutBinding){(uint32_t)i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                                   1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = (uint32_t)count, .pBindings = bindings};
    VkDescriptorSetLayout created;
    vk_check(VK_CREATING(vk.CreateDescriptorSetLayout(gpu.handle, &info, NULL, &created)), DOING);
    f->set_layout = created;
  }
  if (!f->layout) {
    VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                     VG_ARGUMENT_WORDS * sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1, &f->set_layout, 1, &arguments};
    VkPipelineLayout created;
    vk_check(VK_CREATING(vk.CreatePipelineLayout(gpu.handle, &info, NULL, &created)), DOING);
    f->layout = created;
  }
  return f->layout;
}

// Puts a pool's worth of free sets into the ring, next in turn.
static void add_sets(family *f, int count) {
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_PER_POOL * (uint32_t)count};
  VkDescriptorPoolCreateInfo pool = {
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, SETS_PER_POOL, 1, &size};
  VkDescriptorSetLayout layouts[SETS_PER_POOL];
  for (int i = 0; i < SETS_PER_POOL; i++) layouts[i] = f->set_layout;
  VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorSetCount = SETS_PER_POOL, .pSetLayouts = layouts};
  vk_check(VK_CREATING(vk.CreateDescriptorPool(gpu.handle, &pool, NULL, &info.descriptorPool)),
           DOING);
  VkDescriptorSet sets[SETS_PER_POOL];
  vk_bindings *fresh = calloc(SETS_PER_POOL, sizeof *fresh);
  VkResult result = fresh ? VK_CREATING(vk.AllocateDescriptorSets(gpu.handle, &info, sets))
                          : VK_ERROR_OUT_OF_HOST_MEMORY;
  if (result != VK_SUCCESS) {
    vk.DestroyDescriptorPool(gpu.handle, info.descriptorPool, NULL);
    free(fresh);
    vk_fail(result, DOING);
  }
  for (int i = 0; i < SETS_PER_POOL; i++)
    fresh[i] = (vk_bindings){.set = sets[i], .layout = f->layout, .next = &fresh[i + 1]};
  fresh->pool = info.descriptorPool;
  vk_bindings *last = &fresh[SETS_PER_POOL - 1];
  if (!f->last_taken) f->last_taken = last;
  last->next = f->last_taken->next;
  f->last_taken->next = fresh;
}

// Sets are taken in turn, so if the oldest that no recording holds is busy, all are.
static vk_bindings *free_set(int count) {
  family *f = &families[count];
  const vk_bindings *start = f->last_taken;
  while (start && f->last_taken->next->held && f->last_taken->next != start)
    f->last_taken = f->last_taken->next;
  if (!start || f->last_taken->next->held ||
      !vk_stream_has_finished(f->last_taken->next->last_batch))
    add_sets(f, count);
  return f->last_taken = f->last_taken->next;
}

vk_bindings *vk_bind_buffers(const vg_tensor *buffers, int count) {
  VkDescriptorBufferInfo ranges[VG_MAX_BINDINGS];
  VkWriteDescriptorSet writes[VG_MAX_BINDINGS];
  vk_bindings *bindings = free_set(count);
  for (int i = 0; i < count; i++) {
    const vk_buffer *buffer = vk_buffer_of(buffers[i].storage);
    // Storage is padded, so whole words fit, and an empty tensor can have the range that it must.
    VkDeviceSize bytes = vg_round_up(vg_max(1, (int64_t)vg_bytes(&buffers[i])), 4);
    if (bytes > gpu.adapter->core.limits.maxStorageBufferRange) {
      vg_fail(VG_MEMORY_ERROR,
              "The tensor for binding %d has %.0f bytes, but this GPU lets a kernel bind %u.", i,
              (double)bytes, gpu.adapter->core.limits.maxStorageBufferRange);
    }
    ranges[i] =
        (VkDescriptorBufferInfo){buffer->handle, vg_address(&buffers[i]) - buffer->address, bytes};
    writes[i] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = bindings->set,
                                       .dstBinding = (uint32_t)i,
                                       .descriptorCount = 1,
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = &ranges[i]};
  }
  vk.UpdateDescriptorSets(gpu.handle, (uint32_t)count, writes, 0, NULL);
  return bindings;
}

// The first set of each pool is also the start of its host memory.
static void destroy_sets(vk_bindings *ring) {
  vk_bindings *firsts = NULL, *at = ring;
  do {
    vk_bindings *next = at->next;
    if (at->pool) {
      at->next = firsts;
      firsts = at;
    }
    at = next;
  } while (at != ring);
  while (firsts) {
    vk_bindings *first = firsts;
    firsts = first->next;
    vk.DestroyDescriptorPool(gpu.handle, first->pool, NULL);
    free(first);
  }
}

void vk_bindings_close(void) {
  for (family *f = families; f <= families + VG_MAX_BINDINGS; f++) {
    if (f->last_taken) destroy_sets(f->last_taken);
    vk.DestroyPipelineLayout(gpu.handle, f->layout, NULL);
    vk.DestroyDescriptorSetLayout(gpu.handle, f->set_layout, NULL);
    *f = (family){0};
  }
}
