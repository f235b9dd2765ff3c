#include "gpu/recording.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/compiler.h"
#include "gpu/edges.h"
#include "gpu/queue.h"
#include "gpu/submitter.h"
#include "gpu/work.h"

// A long plan is cut into segments, so that it can be spread over several submissions.
typedef struct {
  void *handle; // the driver's
  int first, launches;
  double cost;
} segment;

typedef struct recording {
  gpu_command *commands;
  segment *segments;
  vg_storage **scratch;
  gpu_spares spares;
  gpu_footprint *footprints; // by node
  int node_count;
  int command_count, command_capacity, segment_count, segment_capacity, scratch_count,
      scratch_capacity;
  int64_t last_batch; // that used it
  bool is_discarded;
  struct recording *next;
} recording;

static recording *recordings;

static segment *segment_with_room(recording *r) {
  segment *last = r->segment_count > 0 ? &r->segments[r->segment_count - 1] : NULL;
  if (last && last->cost < gpu_cost_per_batch()) return last;
  r->segments = vg_grow(r->segments, &r->segment_capacity, r->segment_count + 1, sizeof(segment));
  r->segments[r->segment_count] = (segment){.first = r->command_count};
  return &r->segments[r->segment_count++];
}

static void lower_and_keep(recording *r, gpu_work *work, const vg_node *node) {
  gpu_lower(work, node, &r->spares);
  gpu_footprint *footprint = &r->footprints[r->node_count++];
  footprint->count = node->operand_count + work->scratch_count;
  footprint->accesses = vg_calloc(footprint->count, sizeof(gpu_access));
  for (int i = 0; i < footprint->count; i++) footprint->accesses[i] = gpu_access_at(node, work, i);
  r->scratch = vg_grow(r->scratch, &r->scratch_capacity, r->scratch_count + work->scratch_count,
                       sizeof(vg_storage *));
  for (int i = 0; i < work->scratch_count; i++) {
    r->scratch[r->scratch_count++] = work->scratch[i].storage;
    vg_storage_retain(work->scratch[i].storage);
  }
}

static void add_pieces(recording *r, const gpu_work *work, const gpu_launch *launch, int node,
                       bool waits) {
  const size_t binding_bytes = launch->kernel->binding_count * sizeof(gpu_range);
  const uint32_t in_round = launch->pieces / vg_max(launch->rounds, 1);
  for (uint32_t piece = 0; piece < launch->pieces; piece++) {
    segment *s = segment_with_room(r);
    r->commands =
        vg_grow(r->commands, &r->command_capacity, r->command_count + 1, sizeof(gpu_command));
    gpu_command *command = &r->commands[r->command_count];
    *command = (gpu_command){GPU_LAUNCH, .waits = waits && piece == 0, .node = node,
                             .step = launch->turn + GPU_MAX_LAUNCHES * (int)(piece / in_round)};
    gpu_write_piece(command, work, launch, piece);
    if (binding_bytes > 0)
      command->launch.bindings = memcpy(vg_calloc(1, binding_bytes), work->bindings, binding_bytes);
    r->command_count++;
    s->launches++;
    s->cost += launch->piece_cost;
  }
}

// All the stage's nodes take their first turn together, then their second, and so on.
static void add_stage(recording *r, const gpu_work *works, int count) {
  for (int turn = 0; turn < GPU_MAX_LAUNCHES; turn++) {
    bool waits = r->command_count > 0;
    for (const gpu_work *work = works; work < works + count; work++) {
      for (int i = 0; i < work->launch_count; i++) {
        if (work->launch[i].turn != turn) continue;
        add_pieces(r, work, &work->launch[i], r->node_count - count + (int)(work - works), waits);
        waits = false;
      }
    }
  }
}

static void give_to_driver(recording *r) {
  const gpu_job *failed = gpu_await_kernels(r->commands, r->command_count);
  if (failed) gpu_fail_to_compile(failed);
  for (segment *s = r->segments; s < r->segments + r->segment_count; s++) {
    gpu_reverse_if_asked(r->commands + s->first, s->launches);
    if (gpu.driver->follows_edges)
      gpu_find_edges(r->commands + s->first, s->launches, r->footprints);
    void *handle;
    gpu_lock_driver();
    const gpu_status status =
        GPU_CREATING(gpu.driver->record(r->commands + s->first, s->launches, &handle));
    gpu_unlock_driver();
    if (status.kind != GPU_OK) gpu_fail(status, "recording a plan", "");
    s->handle = handle;
  }
}

static void take_from_driver(recording *r) {
  gpu_lock_driver();
  for (segment *s = r->segments; s < r->segments + r->segment_count; s++) {
    if (s->handle) gpu.driver->discard(s->handle);
    s->handle = NULL;
  }
  gpu_unlock_driver();
}

static void free_discarded(bool is_idle) {
  for (recording **link = &recordings; *link;) {
    recording *r = *link;
    if (!r->is_discarded || !(is_idle || gpu_queue_has_finished(r->last_batch))) {
      link = &r->next;
      continue;
    }
    *link = r->next;
    take_from_driver(r);
    for (int i = 0; i < r->command_count; i++) {
      free((void *)r->commands[i].launch.bindings);
      free((void *)r->commands[i].launch.edges);
    }
    for (int i = 0; i < r->node_count; i++) free(r->footprints[i].accesses);
    free(r->footprints);
    free(r->commands);
    free(r->segments);
    free(r->scratch);
    free(r->spares.items);
    free(r->spares.loans);
    free(r);
  }
}

static void begin_stage(gpu_spares *spares, int stage) {
  spares->stage = stage;
  spares->loan_count = 0;
  spares->surplus_taken = 0;
}

// The current scope owns it, and the recording retains it with each scratch buffer in it.
static void reserve_surplus(gpu_spares *spares, const vg_node *nodes, int count) {
  const int mark = vg_scope_mark();
  int64_t most = 0;
  spares->is_trial = true;
  for (const vg_node *node = nodes; node < nodes + count; node++) {
    gpu_work work;
    if (node == nodes || node->stage != node[-1].stage) begin_stage(spares, node->stage);
    if (vg_is_kernel(node)) gpu_lower(&work, node, spares);
    most = vg_max(most, (int64_t)spares->surplus_taken);
  }
  spares->is_trial = false;
  vg_scope_release_to(mark);
  if (most > 0)
    spares->surplus = vg_storage_to_last(VG_GPU, vg_min(most, (int64_t)gpu.buffer_limit));
}

void gpu_record(void **result, const vg_node *nodes, int count, vg_lender lender) {
  gpu_require_device();
  free_discarded(false);
  recording *r = *result = vg_calloc(1, sizeof *r);
  r->next = recordings;
  recordings = r;
  r->footprints = vg_calloc(count + 1, sizeof(gpu_footprint));
  r->spares.lender = lender;
  reserve_surplus(&r->spares, nodes, count);
  vg_storage *room = NULL;
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && nodes[end].stage == nodes[first].stage) end++;
    size_t bytes = (end - first) * sizeof(gpu_work);
    if (!room || room->bytes < bytes) room = vg_storage_new(VG_CPU, 2 * bytes);
    gpu_work *works = (gpu_work *)room->host;
    int lowered = 0;
    begin_stage(&r->spares, nodes[first].stage);
    for (int n = first; n < end; n++) {
      if (vg_is_kernel(&nodes[n])) lower_and_keep(r, &works[lowered++], &nodes[n]);
    }
    add_stage(r, works, lowered);
  }
  give_to_driver(r);
}

void gpu_replay(void *data) {
  recording *r = data;
  gpu_require_device();
  for (const segment *s = r->segments; s < r->segments + r->segment_count; s++) {
    gpu_make_room(0);
    gpu_add_command(GPU_REPLAY, true)->recording = s->handle;
    gpu_note_unknown_accesses(&gpu_pending);
    r->last_batch = gpu_queue_open_batch();
    gpu_queue_account(s->launches, s->cost);
  }
}

// The collector may call this at any time, so it makes no call to the driver.
void gpu_discard(void *data) {
  recording *r = data;
  for (int i = 0; i < r->scratch_count; i++) vg_storage_release(r->scratch[i]);
  for (int i = 0; i < r->spares.count; i++) vg_storage_release(r->spares.items[i].storage);
  r->is_discarded = true;
}

void gpu_recordings_close(void) {
  free_discarded(true);
  for (recording *r = recordings; r; r = r->next) take_from_driver(r);
}
