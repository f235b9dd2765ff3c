// A node lowered to dispatches, ready to be recorded.
#ifndef VG_VULKAN_WORK_H
#define VG_VULKAN_WORK_H

#include "vulkan/bindings.h"
#include "vulkan/pipeline.h"

#define VK_MAX_LAUNCHES 8
#define VK_MAX_SCRATCH 8
// The most iterations that all of a thread's loops may take together; a lowering cuts up work that
// would need more. It is half of what lavapipe allows before it leaves each loop without a word.
#define VK_MAX_ITERATIONS 32768L
#define VK_ROUND_OFFSET 120       // of common.glsl's ROUND
#define VK_FIRST_GROUP_OFFSET 124 // of common.glsl's FIRST_GROUP
#define VK_LEAVES_ROOM_FOR_FIRST_GROUP(bytes)                                                      \
  _Static_assert((bytes) <= VK_FIRST_GROUP_OFFSET, "too many arguments")

typedef struct {
  vk_pipeline *pipeline;
  // A user's kernel has these instead.
  VkPipeline users_pipeline;
  vk_bindings *bindings;
  uint32_t groups[3], words[VG_ARGUMENT_WORDS];
  // A long launch has a piece for each row of its groups, so that a submission can end between two.
  uint32_t pieces;
  uint32_t rounds;   // if more than 1, the pieces are those of each round in turn
  double piece_cost; // in multiply-adds
  int turn;          // it waits for its node's launches of earlier turns
} vk_launch;

// Scratch buffers that the nodes of a plan share. The first `taken` are in use in this stage.
typedef struct {
  vg_storage **items;
  int count, capacity, taken;
} vk_spares;

// A new launch has the turn after the one before it.
typedef struct {
  int launch_count, scratch_count;
  vk_launch launch[VK_MAX_LAUNCHES];
  vg_tensor scratch[VK_MAX_SCRATCH]; // the current scope owns them
  vk_spares *spares;
} vk_work;

// `spares` may be null.
void vk_lower(vk_work *work, const vg_node *node, vk_spares *spares);
void vk_record_launch(VkCommandBuffer commands, const vk_launch *launch, uint32_t piece);

// For the lowering of each primitive.
vk_variant vk_variant_of(uint32_t shader);
void vk_set_program(vk_variant *variant, const vg_program *program);
// Copies `bytes` of arguments, which must match the shader's push constants.
void vk_add_launch(vk_work *work, const vk_variant *variant, int64_t groups, const void *arguments,
                   size_t bytes);
// For one that does more than pass over its operands. Its shader's arguments end with FIRST_GROUP.
void vk_add_long_launch(vk_work *work, const vk_variant *variant, int64_t groups, double cost,
                        const void *arguments, size_t bytes);
// Runs the last launch this many times, one after another. Its shader's arguments have ROUND.
void vk_repeat_launch(vk_work *work, int64_t rounds);
// The longest run that starts aligned at every multiple of `steps` elements from the first of `x`.
uint32_t vk_run_length(const vg_tensor *x, int64_t steps);
vg_tensor vk_scratch(vk_work *work, vg_dtype dtype, vg_shape shape);
// The address of a device copy of these words.
uint64_t vk_table(vk_work *work, const void *words, int64_t count);

#define PRIMITIVE(NAME, name, op, cpu, gpu) void vk_lower_##gpu(vk_work *work, const vg_node *node);
#include "core/primitives.def"
#undef PRIMITIVE

static inline int64_t vk_groups_for(int64_t threads) {
  return vg_ceil_div(threads, gpu.group_size);
}

#endif
