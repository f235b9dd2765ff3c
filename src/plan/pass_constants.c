// Keeps one copy of each large constant. An R array is copied whenever an op or a rule meets it,
// and a plan that reads one copy finds it in the cache the second time.
#include <string.h>

#include "plan/passes.h"

#define LEAST_BYTES 1024

typedef struct {
  uint64_t print;
  int slot;
} seen_constant;

static bool are_equal(const vg_slot *a, const vg_slot *b) {
  return a->bytes == b->bytes && a->bound.dtype == b->bound.dtype &&
         memcmp(vg_host_data(&a->bound), vg_host_data(&b->bound), a->bytes) == 0;
}

// The first slot with the same contents. `seen` is a hash table with room for every slot.
static int first_copy(const vg_plan *plan, seen_constant *seen, size_t room, int number) {
  const vg_slot *slot = &plan->slots[number];
  uint64_t print = 0;
  vg_mix_bytes(&print, vg_host_data(&slot->bound), slot->bytes);
  for (size_t i = print % room;; i = (i + 1) % room) {
    if (!seen[i].slot) seen[i] = (seen_constant){print, number};
    if (seen[i].slot == number) return number;
    if (seen[i].print == print && are_equal(&plan->slots[seen[i].slot], slot)) return seen[i].slot;
  }
}

void vg_share_constants(vg_plan *plan) {
  const size_t room = 2 * (size_t)plan->slot_count;
  seen_constant *seen = vg_pass_scratch(room, sizeof *seen);
  int *kept = vg_pass_scratch(plan->slot_count, sizeof *kept);
  for (int i = 1; i < plan->slot_count; i++) {
    vg_slot *slot = &plan->slots[i];
    const bool may_go = slot->role == VG_CONSTANT && slot->stand_in.device == VG_CPU &&
                        slot->escapes == 0 && slot->bytes >= LEAST_BYTES;
    kept[i] = may_go ? first_copy(plan, seen, room, i) : i;
    if (kept[i] == i) continue;
    vg_storage_release(slot->bound.storage);
    slot->bound.storage = NULL;
  }
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; i < node->operand_count; i++)
      node->operand[i].slot = kept[node->operand[i].slot];
  }
}
