// Lays out the plan's own memory. Slots whose lifetimes do not meet share bytes.
#include <stdlib.h>

#include "plan/passes.h"

#define ALIGNMENT 256
// Every Vulkan device can allocate this much at once; a larger plan has several arenas.
#define ARENA_BYTES ((size_t)1 << 30)
#define FOREVER INT32_MAX

typedef struct {
  int arena;
  size_t offset, bytes;
} gap;

typedef struct {
  vg_plan *plan;
  gap *gaps;
  int gap_count;
  bool *placed, *vacated; // by slot
} layout;

static size_t padded(const vg_slot *slot) {
  return vg_round_up(vg_max(1, (int64_t)slot->bytes), ALIGNMENT);
}

static gap take_gap(layout *l, int i) {
  gap taken = l->gaps[i];
  l->gaps[i] = l->gaps[--l->gap_count];
  return taken;
}

// Room at the end of an arena, which starts in its last gap if it has one there.
static gap extend(layout *l, vg_device device, size_t bytes) {
  vg_plan *plan = l->plan;
  int a = 0;
  while (a < plan->arena_count &&
         (plan->arenas[a].device != device || plan->arenas[a].bytes + bytes > ARENA_BYTES))
    a++;
  if (a == plan->arena_count) {
    plan->arenas = vg_grow(plan->arenas, &plan->arena_capacity, a + 1, sizeof(vg_arena));
    plan->arenas[plan->arena_count++] = (vg_arena){device, 0, NULL};
  }
  gap room = {a, plan->arenas[a].bytes, bytes};
  for (int i = 0; i < l->gap_count; i++) {
    if (l->gaps[i].arena != a || l->gaps[i].offset + l->gaps[i].bytes != room.offset) continue;
    room.offset = take_gap(l, i).offset;
    break;
  }
  plan->arenas[a].bytes = room.offset + bytes;
  return room;
}

static void place(layout *l, int number, int stage) {
  vg_slot *slot = &l->plan->slots[number];
  if (!slot->in_arena || l->placed[number]) return;
  size_t bytes = padded(slot);
  int best = -1;
  for (int i = 0; i < l->gap_count; i++) {
    if (l->plan->arenas[l->gaps[i].arena].device != slot->stand_in.device ||
        l->gaps[i].bytes < bytes)
      continue;
    if (best < 0 || l->gaps[i].bytes < l->gaps[best].bytes) best = i;
  }
  gap room = best < 0 ? extend(l, slot->stand_in.device, bytes) : take_gap(l, best);
  if (room.bytes > bytes)
    l->gaps[l->gap_count++] = (gap){room.arena, room.offset + bytes, room.bytes - bytes};
  slot->arena = room.arena;
  slot->arena_offset = room.offset;
  slot->first_stage = stage;
  l->placed[number] = true;
}

static void vacate(layout *l, int number) {
  const vg_slot *slot = &l->plan->slots[number];
  if (!slot->in_arena || l->vacated[number]) return;
  l->vacated[number] = true;
  gap freed = {slot->arena, slot->arena_offset, padded(slot)};
  for (int i = l->gap_count - 1; i >= 0; i--) {
    const gap *g = &l->gaps[i];
    bool before = g->offset + g->bytes == freed.offset,
         after = freed.offset + freed.bytes == g->offset;
    if (g->arena != freed.arena || (!before && !after)) continue;
    if (before) freed.offset = g->offset;
    freed.bytes += take_gap(l, i).bytes;
  }
  l->gaps[l->gap_count++] = freed;
}

// A recording has its addresses built in, so tensors that differ from run to run are copied to and
// from the arena. Any other plan works on them where they are.
static bool belongs_in_arena(const vg_plan *plan, const vg_slot *slot) {
  switch (slot->role) {
  case VG_COMPUTED:
  case VG_FED: return !slot->overwrites && (plan->on_gpu_alone || slot->escapes == 0);
  case VG_ARGUMENT: return plan->on_gpu_alone;
  case VG_CAPTURED: return plan->on_gpu_alone && slot->reassigned && !slot->overwritten;
  default: return false;
  }
}

static void find_lifetimes(layout *l, bool reuse) {
  vg_plan *plan = l->plan;
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; i < node->operand_count; i++) {
      vg_slot *slot = &plan->slots[node->operand[i].slot];
      slot->is_used = true;
      slot->in_arena = belongs_in_arena(plan, slot);
      // The next run's inputs are copied in while this run's results are copied out.
      bool kept = !reuse || slot->escapes > 0 || (plan->on_gpu_alone && slot->role != VG_COMPUTED);
      slot->last_stage = kept ? FOREVER : node->stage;
    }
  }
}

static void vacate_operands(layout *l, const vg_node *node, int stage) {
  for (int i = 0; i < node->operand_count; i++) {
    const int slot = node->operand[i].slot;
    const int rest = l->plan->on_gpu_alone ? vg_resting_stages(l->plan->slots[slot].bytes) : 0;
    if (l->plan->slots[slot].last_stage <= stage - rest) vacate(l, slot);
  }
}

void vg_lay_out_arena(vg_plan *plan, bool reuse) {
  size_t slots = plan->slot_count;
  layout l = {plan, vg_pass_scratch(slots + 1, sizeof(gap)), 0,
              vg_pass_scratch(slots, sizeof(bool)), vg_pass_scratch(slots, sizeof(bool))};
  find_lifetimes(&l, reuse);
  for (int s = 1; plan->on_gpu_alone && s < plan->slot_count; s++) {
    if (plan->slots[s].role != VG_COMPUTED) place(&l, s, 0);
  }
  const vg_node *end = plan->nodes + plan->node_count;
  for (const vg_node *first = plan->nodes, *next = first; first < end; first = next) {
    for (; next < end && next->stage == first->stage; next++) {
      for (int i = 0; i < next->output_count; i++) place(&l, next->operand[i].slot, next->stage);
    }
    const int rest = plan->on_gpu_alone ? vg_resting_stages(0) : 0;
    for (const vg_node *node = next; node > plan->nodes && node[-1].stage + rest >= first->stage;)
      vacate_operands(&l, --node, first->stage);
  }
}

static int by_offset(const void *a, const void *b) {
  const size_t first = ((const gap *)a)->offset, second = ((const gap *)b)->offset;
  return (first > second) - (first < second);
}

// Lists what is taken of an arena at this stage, in order, and then the arena's end.
static int list_taken(gap *taken, const vg_plan *plan, int arena, const vg_loan *loans, int count,
                      int stage) {
  int found = 0;
  for (const vg_slot *slot = plan->slots + 1; slot < plan->slots + plan->slot_count; slot++) {
    if (slot->in_arena && slot->arena == arena && slot->first_stage <= stage &&
        slot->last_stage >= stage - vg_resting_stages(slot->bytes))
      taken[found++] = (gap){arena, slot->arena_offset, padded(slot)};
  }
  for (const vg_loan *loan = loans; loan < loans + count; loan++) {
    if (loan->storage == plan->arenas[arena].storage)
      taken[found++] = (gap){arena, loan->offset, vg_round_up((int64_t)loan->bytes, ALIGNMENT)};
  }
  qsort(taken, found, sizeof *taken, by_offset);
  taken[found++] = (gap){arena, plan->arenas[arena].bytes, 0};
  return found;
}

bool vg_plan_lend(void *owner, vg_loan *loans, int count, int stage) {
  const vg_plan *plan = owner;
  vg_loan *wanted = &loans[count - 1];
  const int mark = vg_scope_mark();
  gap *taken = vg_pass_scratch((size_t)plan->slot_count + count, sizeof *taken);
  size_t least = SIZE_MAX;
  for (int arena = 0; arena < plan->arena_count; arena++) {
    const gap *end = taken + list_taken(taken, plan, arena, loans, count - 1, stage);
    size_t start = 0;
    for (const gap *next = taken; next < end; next++) {
      const size_t room = next->offset > start ? next->offset - start : 0;
      if (room >= wanted->bytes && room < least) {
        least = room;
        *wanted = (vg_loan){wanted->bytes, start, plan->arenas[arena].storage};
      }
      if (next->offset + next->bytes > start) start = next->offset + next->bytes;
    }
  }
  vg_scope_release_to(mark);
  return least < SIZE_MAX;
}
