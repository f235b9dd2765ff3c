#include "vulkan/hazards.h"

#define MAX_ACCESSES 192
#define ALL_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define ALL_WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define ALL_READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

typedef struct {
  uint64_t begin, end;
  bool writes;
} access;

// A barrier orders all earlier work on the queue, so this list outlives a batch. Once it is full,
// everything conflicts.
static access pending[MAX_ACCESSES];
static int pending_count;

static access access_to(const vg_tensor *x, bool writes) {
  return (access){vg_address(x), vg_address(x) + vg_span(x) * vg_dtype_size(x->dtype), writes};
}

static bool conflicts(access next) {
  if (pending_count == MAX_ACCESSES) return true;
  for (const access *a = pending; a < pending + pending_count; a++) {
    if ((a->writes || next.writes) && a->begin < next.end && next.begin < a->end) return true;
  }
  return false;
}

static void note(access next) {
  if (pending_count < MAX_ACCESSES) pending[pending_count++] = next;
}

bool vk_conflicts(const vg_tensor *x, bool writes) { return conflicts(access_to(x, writes)); }
void vk_note_access(const vg_tensor *x, bool writes) { note(access_to(x, writes)); }

void vk_note_unknown_accesses(void) { pending_count = MAX_ACCESSES; }

void vk_record_kernel_barrier(VkCommandBuffer commands) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                             VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void vk_record_full_barrier(VkCommandBuffer commands) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, ALL_WRITES,
                             ALL_READS | ALL_WRITES};
  vk.CmdPipelineBarrier(commands, ALL_STAGES, ALL_STAGES, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void vk_record_host_barrier(VkCommandBuffer commands) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                             VK_ACCESS_HOST_READ_BIT};
  vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                        &barrier, 0, NULL, 0, NULL);
}

void vk_forget_accesses(void) { pending_count = 0; }

void vk_order_all(VkCommandBuffer commands) {
  vk_record_full_barrier(commands);
  vk_forget_accesses();
}

void vk_order_copy(VkCommandBuffer commands, uint64_t address, size_t bytes, bool writes) {
  access next = {address, address + bytes, writes};
  if (conflicts(next)) vk_order_all(commands);
  note(next);
}
