#include "vulkan/work.h"

#include <string.h>

#include "vulkan/hazards.h"
#include "vulkan/stream.h"

#define GROUPS_PER_AXIS 65535
// Moving an element takes about as long as this many multiply-adds.
#define COST_PER_ELEMENT 32
// A GPU drains between pieces, so they are longer than batches.
#define BATCHES_PER_PIECE 8

void vk_lower_none(vk_work *work, const vg_node *node) {
  (void)work;
  vg_fail(VG_DEVICE_ERROR, "`%s` runs only on the CPU. Move its tensors with ag_to_device().",
          vg_primitive_names[node->primitive]);
}

void vk_lower(vk_work *work, const vg_node *node, vk_spares *spares) {
  static void (*const lowerings[VG_PRIMITIVE_COUNT])(vk_work *, const vg_node *) = {
#define PRIMITIVE(NAME, name, op, cpu, gpu) [VG_##NAME] = vk_lower_##gpu,
#include "core/primitives.def"
#undef PRIMITIVE
  };
  work->launch_count = work->scratch_count = 0;
  work->spares = spares;
  lowerings[node->primitive](work, node);
  for (int i = 0; i < node->operand_count && work->launch_count > 0; i++)
    work->launch->piece_cost +=
        COST_PER_ELEMENT * (double)vg_count(&node->operand[i]) / work->launch->pieces;
}

void vk_record_launch(VkCommandBuffer commands, const vk_launch *launch, uint32_t piece) {
  const vk_bindings *bindings = launch->bindings;
  VkPipelineLayout layout = bindings ? bindings->layout : vk_layout;
  vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                     bindings ? launch->users_pipeline : vk_handle_of(launch->pipeline));
  if (bindings) {
    vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &bindings->set,
                             0, NULL);
  }
  vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof launch->words,
                      launch->words);
  uint32_t pieces = launch->pieces;
  if (launch->rounds > 1) {
    pieces /= launch->rounds;
    const uint32_t round = piece / pieces;
    piece %= pieces;
    if (round > 0 && piece == 0) vk_record_kernel_barrier(commands);
    vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, VK_ROUND_OFFSET,
                        sizeof round, &round);
  }
  if (pieces > 1) {
    // Not vkCmdDispatchBase: pieces placed that way gave a wrong product on an H100.
    const uint32_t first_group = piece * launch->groups[0];
    vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, VK_FIRST_GROUP_OFFSET,
                        sizeof first_group, &first_group);
    vk.CmdDispatch(commands, launch->groups[0], 1, 1);
  } else {
    vk.CmdDispatch(commands, launch->groups[0], launch->groups[1], launch->groups[2]);
  }
}

vk_variant vk_variant_of(uint32_t shader) { return (vk_variant){shader, {gpu.group_size}, false}; }

void vk_set_program(vk_variant *variant, const vg_program *program) {
  uint32_t *constant = variant->constant + VK_FIRST_PROGRAM_CONSTANT;
  *constant++ = program->step_count;
  *constant++ = program->constant_count;
  *constant++ = program->result;
  for (const vg_step *step = program->step; step < program->step + program->step_count; step++) {
    *constant++ =
        step->op | step->argument[0] << 8 | step->argument[1] << 16 | step->argument[2] << 24;
  }
}

// Enough to fill the largest devices of each kind several times over.
static int64_t least_groups_per_piece(void) {
  const VkPhysicalDeviceType type = gpu.adapter->core.deviceType;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 2048
         : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 2
                                                      : 256;
}

void vk_add_long_launch(vk_work *work, const vk_variant *variant, int64_t groups, double cost,
                        const void *arguments, size_t bytes) {
  groups = vg_max(groups, 1);
  const int64_t wished = 1 + (int64_t)(cost / (BATCHES_PER_PIECE * vk_cost_per_batch()));
  const int64_t pieces =
      vg_max(1, vg_min(wished, vg_min(groups / least_groups_per_piece(), GROUPS_PER_AXIS)));
  const int64_t columns = vg_ceil_div(groups, vg_max(pieces, vg_ceil_div(groups, GROUPS_PER_AXIS)));
  const uint32_t rows = (uint32_t)vg_ceil_div(groups, columns);
  vk_launch *launch = &work->launch[work->launch_count++];
  *launch = (vk_launch){vk_pipeline_for(variant), .groups = {(uint32_t)columns, rows, 1},
                        .pieces = pieces > 1 ? rows : 1};
  launch->piece_cost = cost / launch->pieces;
  if (launch > work->launch) launch->turn = launch[-1].turn + 1;
  memcpy(launch->words, arguments, bytes);
}

void vk_add_launch(vk_work *work, const vk_variant *variant, int64_t groups, const void *arguments,
                   size_t bytes) {
  vk_add_long_launch(work, variant, groups, 0, arguments, bytes);
}

void vk_repeat_launch(vk_work *work, int64_t rounds) {
  vk_launch *launch = &work->launch[work->launch_count - 1];
  launch->rounds = (uint32_t)rounds;
  launch->pieces *= launch->rounds;
}

// The smallest free one that will do, or else a new one.
static vg_storage *take_spare(vk_spares *spares, size_t bytes) {
  int best = spares->count;
  for (int i = spares->taken; i < spares->count; i++) {
    const size_t size = spares->items[i]->requested_bytes;
    if (size >= bytes && (best == spares->count || size < spares->items[best]->requested_bytes))
      best = i;
  }
  if (best == spares->count) {
    spares->items = vg_grow(spares->items, &spares->capacity, best + 1, sizeof(vg_storage *));
    spares->items[best] = vg_storage_new(VG_GPU, bytes);
    vg_storage_retain(spares->items[spares->count++]);
  }
  vg_storage *storage = spares->items[best];
  spares->items[best] = spares->items[spares->taken];
  return spares->items[spares->taken++] = storage;
}

static vg_tensor own_scratch(vk_work *work, vg_dtype dtype, vg_shape shape) {
  return work->scratch[work->scratch_count++] = vg_tensor_new(VG_GPU, dtype, &shape);
}

vg_tensor vk_scratch(vk_work *work, vg_dtype dtype, vg_shape shape) {
  if (!work->spares) return own_scratch(work, dtype, shape);
  const size_t bytes = vg_shape_count(&shape) * vg_dtype_size(dtype);
  return vg_tensor_over(take_spare(work->spares, bytes), dtype, &shape);
}

// It is filled only once, so a plan cannot share it.
uint64_t vk_table(vk_work *work, const void *words, int64_t count) {
  vg_tensor table = own_scratch(work, VG_F32, vg_matrix_shape(count, 1));
  vk_upload(&table, words);
  return vg_address(&table);
}

uint32_t vk_run_length(const vg_tensor *x, int64_t steps) {
  steps |= (int64_t)(vg_address(x) / vg_dtype_size(x->dtype) % 8);
  return vg_is_half(x->dtype) && steps % 8 == 0 ? 8 : steps % 4 == 0 ? 4 : 1;
}
