// Runs a plan: as the device's own recording where it can, else node by node.
#include "core/backend.h"
#include "core/ids.h"
#include "core/profile.h"
#include "plan/plan.h"

static bool is_made_by_plan(const vg_slot *slot) {
  return slot->role == VG_COMPUTED || slot->role == VG_FED;
}

static void point_at(vg_plan *plan, vg_slot *slot, const vg_storage *storage, size_t offset) {
  uint64_t address = storage->device == VG_GPU ? storage->address + offset : 0;
  if (slot->stand_in.address != address) plan->recording_is_stale = true;
  slot->stand_in.address = address;
  slot->stand_in.host = storage->device == VG_CPU ? storage->host + offset : NULL;
  slot->stand_in.block = storage->block;
  slot->stand_in.ids = storage->ids;
  if (offset > 0) slot->stand_in.ids.rows = 0;
}

static void point_at_bound(vg_plan *plan, vg_slot *slot) {
  point_at(plan, slot, slot->bound.storage, slot->bound.offset * vg_dtype_size(slot->bound.dtype));
}

// Only the GPU's slots are copied. Their bytes move as f32 or bf16, which a copy leaves as they
// are.
static void copy_slot(vg_slot *slot, bool into_arena) {
  vg_dtype unit = vg_is_half(slot->bound.dtype) || slot->bytes % 4 != 0 ? VG_BF16 : VG_F32;
  vg_shape units = vg_matrix_shape((int64_t)(slot->bytes / vg_dtype_size(unit)), 1);
  vg_tensor inside = vg_tensor_over(&slot->stand_in, unit, &units);
  vg_tensor outside = vg_tensor_over(slot->bound.storage, unit, &units);
  outside.offset = slot->bound.offset;
  vg_tensor operand[2] = {into_arena ? inside : outside, into_arena ? outside : inside};
  vg_execute(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

bool vg_plan_overwrites(const vg_plan *plan, int slot) { return plan->slots[slot].overwritten; }

void vg_plan_bind(vg_plan *plan, int slot, const vg_tensor *value) {
  plan->slots[slot].bound = *value;
}

// Everything that could run out of memory comes before the first effect.
static void prepare_slots(vg_plan *plan) {
  for (vg_arena *arena = plan->arenas; arena < plan->arenas + plan->arena_count; arena++) {
    if (arena->storage) continue;
    arena->storage = vg_storage_to_last(arena->device, arena->bytes);
    vg_storage_retain(arena->storage);
  }
  const int count = plan->has_run ? plan->moving_count : plan->slot_count - 1;
  for (int i = 0; i < count; i++) {
    vg_slot *slot = &plan->slots[plan->has_run ? plan->moving[i] : i + 1];
    if (slot->overwrites) {
      slot->bound = plan->slots[slot->overwrites].bound;
    } else if (is_made_by_plan(slot) && slot->escapes > 0) {
      slot->bound = (vg_tensor){.storage = vg_storage_new(slot->stand_in.device, slot->bytes)};
    }
    if (slot->in_arena) {
      point_at(plan, slot, plan->arenas[slot->arena].storage, slot->arena_offset);
      if (!is_made_by_plan(slot)) copy_slot(slot, true);
    } else if (slot->is_used) {
      point_at_bound(plan, slot);
    }
    if (slot->overwrites) slot->bound.storage->ids = (vg_id_range){0};
  }
  plan->has_run = true;
}

// Whether what is known of the inputs shows that every check of ids will pass.
static bool checks_will_pass(const vg_plan *plan) {
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    if (node->primitive == VG_CHECK_IDS && !vg_ids_surely_valid(node->operand, &node->ids))
      return false;
    vg_track_ids(node);
  }
  return true;
}

static void run_recording(vg_plan *plan, vg_host_step host, void *context) {
  const vg_backend *backend = vg_backends[VG_GPU];
  if (plan->recording_is_stale || !plan->recording) {
    if (plan->recording) backend->discard(plan->recording);
    plan->recording = NULL;
    plan->recording_is_stale = true;
    backend->record(&plan->recording, plan->nodes, plan->node_count,
                    (vg_lender){vg_plan_lend, plan});
    plan->recording_is_stale = false;
  }
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    if (vg_is_host_step(node)) host(context, node);
  }
  backend->replay(plan->recording);
}

static bool guard_holds(const vg_node *guard) {
  const double *found = vg_host_data(&guard->operand[0]);
  const double *expected = vg_host_data(&guard->operand[1]);
  for (int64_t i = vg_count(guard->operand) - 1; i >= 0; i--) {
    if (!vg_numbers_agree(found[i], expected[i])) return false;
  }
  return true;
}

static bool run_nodes(const vg_plan *plan, vg_host_step host, void *context) {
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    if (vg_is_host_step(node)) {
      host(context, node);
    } else if (node->primitive == VG_GUARD) {
      if (!guard_holds(node)) return false;
    } else {
      vg_execute(node);
      if (node->primitive == VG_SCALARS && node->scalars->was_stopped) return false;
    }
  }
  return true;
}

bool vg_plan_run(vg_plan *plan, vg_host_step host, void *context) {
  prepare_slots(plan);
  if (plan->preparations) vg_plan_prepare(plan);
  if (plan->on_gpu_alone && !vg_profiling && checks_will_pass(plan)) {
    run_recording(plan, host, context);
  } else if (!run_nodes(plan, host, context)) {
    return false;
  }
  for (int i = 0; i < plan->moving_count; i++) {
    vg_slot *slot = &plan->slots[plan->moving[i]];
    if (is_made_by_plan(slot) && slot->escapes > 0 && slot->in_arena) copy_slot(slot, false);
  }
  return true;
}

vg_tensor vg_plan_value(const vg_plan *plan, const vg_tensor *kept) {
  const vg_tensor *bound = &plan->slots[kept->slot].bound;
  vg_tensor value = *kept;
  value.storage = bound->storage;
  value.offset += bound->offset;
  return value;
}
