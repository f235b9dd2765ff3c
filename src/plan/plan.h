// A plan is a recorded list of nodes whose operands name slots in place of storage. Each slot is
// written once (or in disjoint parts), which is what lets the passes rearrange the list.
#ifndef VG_PLAN_H
#define VG_PLAN_H

#include "core/backend.h"

typedef enum {
  VG_COMPUTED,
  VG_FED,      // filled by the host in each run
  VG_ARGUMENT, // bound in each run, to a different tensor as a rule
  VG_CAPTURED, // bound in each run, to the same tensor as a rule
  VG_CONSTANT
} vg_slot_role;

typedef struct {
  vg_slot_role role;
  size_t bytes;
  int64_t origin;         // the offset of the tensor that it was recorded from
  int escapes;            // how many results and assignments show it
  int overwrites;         // the captured slot whose memory it takes over, or 0
  bool reassigned;        // its tensor gets a new value from the plan
  bool overwritten;       // in place
  bool is_used, in_arena; // by a node; in the plan's own memory
  int arena;
  size_t arena_offset;
  int first_stage, last_stage; // between which it has that room to itself
  bool is_prepared_from;
  vg_tensor prepared_from; // what was bound then; it is retained
  vg_storage stand_in;     // what the nodes' operands point to
  vg_tensor bound; // what holds the slot's value outside the arena; a constant's is retained
} vg_slot;

// A new value for the tensor behind a captured slot.
typedef struct {
  vg_tensor before, after;
} vg_assignment;

typedef struct {
  vg_device device;
  size_t bytes;
  vg_storage *storage;
} vg_arena;

typedef struct {
  vg_node *nodes; // each owns its operands
  vg_slot *slots; // from 1
  vg_assignment *assignments;
  vg_arena *arenas;
  int node_count, slot_count, assignment_count, arena_count;
  int node_capacity, slot_capacity, assignment_capacity, arena_capacity;
  vg_scalar_code *scalar_codes; // a linked list
  int *moving, moving_count;    // the slots that each run must find again
  // Where the captured tensors are frozen: the nodes that run once, and what kernels keep.
  vg_node *preparations;
  vg_storage **kept;
  int preparation_count, kept_count;
  bool is_prepared;
  bool has_run;
  bool may_fail; // on some values of its inputs
  int recorded_kernels;
  bool on_gpu_alone; // so the device can keep it as a recording
  bool has_launches; // of users' kernels, so bound tensors must start where their storage does
  void *recording;
  bool recording_is_stale;
} vg_plan;

// record.c. While a plan is being recorded, vg_run() adds to it. A tensor that enters from outside
// is given a slot first.
vg_plan *vg_plan_new(void);
void vg_plan_free(vg_plan *plan);
// Null stops the recording.
void vg_plan_record_into(vg_plan *plan);
void vg_plan_add_node(vg_plan *plan, vg_node *node);
void vg_plan_admit(vg_plan *plan, vg_tensor *x, vg_slot_role role);
// Both return the value as the plan sees it, for vg_plan_value().
vg_tensor vg_plan_keep(vg_plan *plan, const vg_tensor *x);
vg_tensor vg_plan_assign(vg_plan *plan, const vg_tensor *before, const vg_tensor *after);

// fingerprint.c. Each stirs something into a hash. A plan must not yet be optimized, and the values
// of its constants are left out.
void vg_mix(uint64_t *print, uint64_t word);
void vg_mix_bytes(uint64_t *print, const void *bytes, size_t count);
void vg_mix_view(uint64_t *print, const vg_tensor *x);
void vg_mix_plan(uint64_t *print, const vg_plan *plan);

// optimize.c. `skipped` has a bit for each pass to leave out.
void vg_plan_optimize(vg_plan *plan, unsigned skipped, bool is_frozen);
int vg_plan_kernel_count(const vg_plan *plan);
int vg_plan_stage_count(const vg_plan *plan);
double vg_plan_bytes(const vg_plan *plan);

// pass_frozen.c. The first runs the preparations, unless they hold for what is now bound.
void vg_plan_prepare(vg_plan *plan);
void vg_plan_forget_preparations(vg_plan *plan);

// pass_arena.c. A vg_lender of the plan's arenas.
bool vg_plan_lend(void *plan, vg_loan *loans, int count, int stage);

// replay.c. Runs a VG_HOST_CALL or fills a VG_FEED's output.
typedef void (*vg_host_step)(void *context, const vg_node *node);
// Whether a run changes the storage that is bound to this slot, which must then be unshared.
bool vg_plan_overwrites(const vg_plan *plan, int slot);
void vg_plan_bind(vg_plan *plan, int slot, const vg_tensor *value);
// False if a guard ended the run, which then has no results.
bool vg_plan_run(vg_plan *plan, vg_host_step host, void *context);
// After a run, and until the scope ends.
vg_tensor vg_plan_value(const vg_plan *plan, const vg_tensor *kept);

static inline bool vg_is_host_step(const vg_node *node) {
  return node->primitive == VG_HOST_CALL || node->primitive == VG_FEED;
}

#endif
