// A node lowered to dispatches, ready to be recorded.
#ifndef VG_GPU_WORK_H
#define VG_GPU_WORK_H

#include "gpu/hazards.h"
#include "gpu/pipeline.h"

#define GPU_MAX_LAUNCHES 10
#define GPU_MAX_SCRATCH 8
// The most iterations that all of a thread's loops may take together; a lowering cuts up work that
// would need more. It is half of what lavapipe allows before it leaves each loop without a word.
#define GPU_MAX_ITERATIONS 32768L
#define GPU_ROUND_OFFSET 120       // of common.glsl's ROUND
#define GPU_FIRST_GROUP_OFFSET 124 // of common.glsl's FIRST_GROUP
#define GPU_LEAVES_ROOM_FOR_FIRST_GROUP(bytes)                                                     \
  _Static_assert((bytes) <= GPU_FIRST_GROUP_OFFSET, "too many arguments")

typedef struct {
  const gpu_kernel *kernel;
  uint32_t groups[3], words[VG_ARGUMENT_WORDS];
  // A long launch has a piece for each row of its groups, so that a submission can end between two.
  uint32_t pieces;
  uint32_t rounds;   // if more than 1, the pieces are those of each round in turn
  double piece_cost; // in multiply-adds
  int turn;          // it waits for its node's launches of earlier turns
  gpu_plain_copy copy;
} gpu_launch;

typedef struct {
  vg_storage *storage;
  int last_stage; // that used it
} gpu_spare;

// Scratch memory that the nodes of a plan share. A small buffer is one of the `items`. A large one
// is lent by the plan if it can be, and else is cut from the `surplus`, which each stage uses anew.
typedef struct {
  gpu_spare *items;
  int count, capacity, stage;
  vg_lender lender;
  vg_loan *loans; // of this stage
  int loan_count, loan_capacity;
  vg_storage *surplus;
  size_t surplus_taken;
  bool is_trial; // nothing is allocated, and the work is only for measuring the surplus
} gpu_spares;

// A new launch has the turn after the one before it.
typedef struct {
  int launch_count, scratch_count;
  gpu_launch launch[GPU_MAX_LAUNCHES];
  vg_tensor scratch[GPU_MAX_SCRATCH]; // the current scope owns them, or the spares do
  gpu_spares *spares;
  uint64_t marks;
  gpu_range bindings[VG_MAX_BINDINGS]; // of a user's kernel
} gpu_work;

// `spares` may be null.
void gpu_lower(gpu_work *work, const vg_node *node, gpu_spares *spares);
// Of the node's operands, then of the work's scratch.
gpu_access gpu_access_at(const vg_node *node, const gpu_work *work, int at);
// Fills in a command, but for its bindings. A piece that begins a later round is made to wait.
void gpu_write_piece(gpu_command *command, const gpu_work *work, const gpu_launch *launch,
                     uint32_t piece);
// Unless `seconds` is null, the time of the work's launches is added to it.
void gpu_queue_launch(const vg_node *node, const gpu_work *work, const gpu_launch *launch,
                      double *seconds);

// For the lowering of each primitive.
gpu_variant gpu_variant_of(uint32_t shader);
void gpu_set_program(gpu_variant *variant, const vg_program *program);
// The same, for a shader that takes the program's constants among its arguments.
void gpu_set_program_with(gpu_variant *variant, const vg_program *program, float *constants);
// Copies `bytes` of arguments, which must match the shader's push constants.
void gpu_add_launch(gpu_work *work, const gpu_variant *variant, int64_t groups,
                    const void *arguments, size_t bytes);
// For one that does more than pass over its operands. Its shader's arguments end with FIRST_GROUP.
void gpu_add_long_launch(gpu_work *work, const gpu_variant *variant, int64_t groups, double cost,
                         const void *arguments, size_t bytes);
// Of one group, until the caller says more.
gpu_launch *gpu_add_kernel(gpu_work *work, const gpu_kernel *kernel, double cost,
                           const void *arguments, size_t bytes);
// Runs the last launch this many times, one after another. Its shader's arguments have ROUND.
void gpu_repeat_launch(gpu_work *work, int64_t rounds);
// The longest run that starts aligned at every multiple of `steps` elements from the first of `x`.
uint32_t gpu_run_length(const vg_tensor *x, int64_t steps);
vg_tensor gpu_scratch(gpu_work *work, vg_dtype dtype, vg_shape shape);
// Likewise, but no other node of a plan shares it.
vg_tensor gpu_own_scratch(gpu_work *work, vg_dtype dtype, vg_shape shape);
// Scratch for what the next launch makes of a convolution's weights. After that launch, the second
// takes it out of the work if the weights are frozen, and runs it just once.
vg_tensor gpu_room_for_weights(gpu_work *work, const vg_node *node, vg_shape shape);
void gpu_keep_weights(gpu_work *work, const vg_node *node);

// A number with its multiplier, for divided() in common.glsl; or any other uvec2.
typedef struct {
  uint32_t x, y;
} gpu_pair;

gpu_pair gpu_divisor(int64_t d);
// Lets the last launch run beside the one before it.
void gpu_share_turn(gpu_work *work);

#define PRIMITIVE(NAME, name, op, cpu, gpu)                                                        \
  void gpu_lower_##gpu(gpu_work *work, const vg_node *node);
#include "core/primitives.def"
#undef PRIMITIVE

static inline int64_t gpu_groups_for(int64_t threads) {
  return vg_ceil_div(threads, gpu.group_size);
}

// The power of two, up to `most`, at which each lane has about `share` elements.
static inline uint32_t gpu_lanes_for(int64_t length, int64_t share, int64_t most) {
  uint32_t lanes = 1;
  while (lanes < most && lanes * share < length) lanes *= 2;
  return lanes;
}

#endif
