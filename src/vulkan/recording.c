#include "vulkan/recording.h"

#include <stdlib.h>

#include "vulkan/hazards.h"
#include "vulkan/stream.h"
#include "vulkan/work.h"

// A long plan is cut into segments, so that it can be spread over several submissions.
typedef struct {
  VkCommandBuffer commands;
  int launches;
  double cost;
} segment;

typedef struct recording {
  segment *segments;
  vg_storage **scratch;
  vk_spares spares;
  vk_bindings **bindings;
  int segment_count, segment_capacity, scratch_count, scratch_capacity, binding_count,
      binding_capacity;
  int64_t last_batch; // that used it
  struct recording *next_discarded;
} recording;

static recording *discarded;

static void end_segment(const segment *s) {
  vk_check(vk.EndCommandBuffer(s->commands), "recording a plan");
}

static segment *segment_with_room(recording *r) {
  segment *last = r->segment_count > 0 ? &r->segments[r->segment_count - 1] : NULL;
  if (last && last->cost < vk_cost_per_batch()) return last;
  if (last) end_segment(last);
  r->segments = vg_grow(r->segments, &r->segment_capacity, r->segment_count + 1, sizeof(segment));
  segment fresh = {0};
  VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                      vk_command_pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1};
  vk_check(VK_CREATING(vk.AllocateCommandBuffers(gpu.handle, &info, &fresh.commands)),
           "recording a plan");
  r->segments[r->segment_count++] = fresh;
  VkCommandBufferInheritanceInfo nothing = {.sType =
                                                VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
  VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                    VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, &nothing};
  vk_check(vk.BeginCommandBuffer(fresh.commands, &begin), "recording a plan");
  return &r->segments[r->segment_count - 1];
}

static void lower_and_keep(recording *r, vk_work *work, const vg_node *node) {
  vk_lower(work, node, &r->spares);
  r->scratch = vg_grow(r->scratch, &r->scratch_capacity, r->scratch_count + work->scratch_count,
                       sizeof(vg_storage *));
  for (int i = 0; i < work->scratch_count; i++) {
    r->scratch[r->scratch_count++] = work->scratch[i].storage;
    vg_storage_retain(work->scratch[i].storage);
  }
  if (node->primitive != VG_LAUNCH) return;
  r->bindings =
      vg_grow(r->bindings, &r->binding_capacity, r->binding_count + 1, sizeof(vk_bindings *));
  r->bindings[r->binding_count++] = work->launch->bindings;
  work->launch->bindings->held = true;
}

static void record_pieces(recording *r, const vk_launch *launch, bool after_barrier) {
  for (uint32_t piece = 0; piece < launch->pieces; piece++) {
    segment *s = segment_with_room(r);
    if (after_barrier && piece == 0) vk_record_kernel_barrier(s->commands);
    vk_record_launch(s->commands, launch, piece);
    s->launches++;
    s->cost += launch->piece_cost;
  }
}

// All the stage's nodes take their first turn together, then their second, and so on.
static void record_stage(recording *r, const vk_work *works, int count) {
  for (int turn = 0; turn < VK_MAX_LAUNCHES; turn++) {
    bool ordered = r->segment_count == 0;
    for (const vk_work *work = works; work < works + count; work++) {
      for (int i = 0; i < work->launch_count; i++) {
        if (work->launch[i].turn != turn) continue;
        record_pieces(r, &work->launch[i], !ordered);
        ordered = true;
      }
    }
  }
}

static void free_discarded(void) {
  for (recording **link = &discarded; *link;) {
    recording *r = *link;
    if (!vk_stream_has_finished(r->last_batch)) {
      link = &r->next_discarded;
      continue;
    }
    *link = r->next_discarded;
    for (int i = 0; i < r->segment_count; i++)
      vk.FreeCommandBuffers(gpu.handle, vk_command_pool, 1, &r->segments[i].commands);
    for (int i = 0; i < r->binding_count; i++) r->bindings[i]->held = false;
    free(r->bindings);
    free(r->segments);
    free(r->scratch);
    free(r->spares.items);
    free(r);
  }
}

void vk_record(void **result, const vg_node *nodes, int count) {
  vk_require_device();
  free_discarded();
  recording *r = *result = vg_calloc(1, sizeof *r);
  vg_storage *room = NULL;
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && nodes[end].stage == nodes[first].stage) end++;
    size_t bytes = (end - first) * sizeof(vk_work);
    if (!room || room->bytes < bytes) room = vg_storage_new(VG_CPU, 2 * bytes);
    vk_work *works = (vk_work *)room->host;
    int lowered = 0;
    r->spares.taken = 0;
    for (int n = first; n < end; n++) {
      if (vg_is_kernel(&nodes[n])) lower_and_keep(r, &works[lowered++], &nodes[n]);
    }
    record_stage(r, works, lowered);
  }
  if (r->segment_count > 0) end_segment(&r->segments[r->segment_count - 1]);
}

void vk_replay(void *data) {
  recording *r = data;
  vk_require_device();
  for (int i = 0; i < r->segment_count; i++) {
    VkCommandBuffer commands = vk_stream_commands();
    if (i == 0) vk_order_all(commands);
    vk.CmdExecuteCommands(commands, 1, &r->segments[i].commands);
    vk_note_unknown_accesses();
    r->last_batch = vk_stream_open_batch();
    vk_stream_account(r->segments[i].launches, r->segments[i].cost);
  }
}

// The collector may call this at any time, so it makes no Vulkan call.
void vk_discard(void *data) {
  recording *r = data;
  for (int i = 0; i < r->scratch_count; i++) vg_storage_release(r->scratch[i]);
  for (int i = 0; i < r->spares.count; i++) vg_storage_release(r->spares.items[i]);
  r->next_discarded = discarded;
  discarded = r;
}
