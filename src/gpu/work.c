#include "gpu/work.h"

#include <string.h>

#include "gpu/memory.h"
#include "gpu/queue.h"

#define GROUPS_PER_AXIS 65535
// Moving an element takes about as long as this many multiply-adds.
#define COST_PER_ELEMENT 32
// A GPU drains between pieces, so they are longer than batches.
#define BATCHES_PER_PIECE 8

void gpu_lower_none(gpu_work *work, const vg_node *node) {
  (void)work;
  vg_fail(VG_DEVICE_ERROR, "`%s` runs only on the CPU. Move its tensors with ag_to_device().",
          vg_primitive_names[node->primitive]);
}

void gpu_lower(gpu_work *work, const vg_node *node, gpu_spares *spares) {
  static void (*const lowerings[VG_PRIMITIVE_COUNT])(gpu_work *, const vg_node *) = {
#define PRIMITIVE(NAME, name, op, cpu, gpu) [VG_##NAME] = gpu_lower_##gpu,
#include "core/primitives.def"
#undef PRIMITIVE
  };
  work->launch_count = work->scratch_count = 0;
  work->spares = spares;
  work->marks = gpu_marks_of(node->operand, node->operand_count);
  lowerings[node->primitive](work, node);
  work->marks |= gpu_marks_of(work->scratch, work->scratch_count);
  for (int i = 0; i < node->operand_count && work->launch_count > 0; i++)
    work->launch->piece_cost +=
        COST_PER_ELEMENT * (double)vg_count(&node->operand[i]) / work->launch->pieces;
}

gpu_access gpu_access_at(const vg_node *node, const gpu_work *work, int at) {
  const bool is_scratch = at >= node->operand_count;
  const vg_tensor *x = is_scratch ? &work->scratch[at - node->operand_count] : &node->operand[at];
  return (gpu_access){vg_address(x), vg_address(x) + vg_span(x) * vg_dtype_size(x->dtype),
                      is_scratch || at < node->output_count};
}

void gpu_write_piece(gpu_command *command, const gpu_work *work, const gpu_launch *launch,
                     uint32_t piece) {
  command->launch.marks = work->marks;
  command->launch.kernel = launch->kernel;
  command->launch.copy = launch->copy;
  command->launch.bindings = NULL;
  command->launch.edges = NULL;
  uint32_t *groups = memcpy(command->launch.groups, launch->groups, sizeof launch->groups);
  uint32_t *words = memcpy(command->launch.words, launch->words, sizeof launch->words);
  uint32_t pieces = launch->pieces;
  if (launch->rounds > 1) {
    pieces /= launch->rounds;
    command->waits |= piece > 0 && piece % pieces == 0;
    words[GPU_ROUND_OFFSET / 4] = piece / pieces;
  }
  if (pieces == 1) return;
  // Not vkCmdDispatchBase: pieces placed that way gave a wrong product on an H100.
  words[GPU_FIRST_GROUP_OFFSET / 4] = piece % pieces * groups[0];
  groups[1] = 1;
}

static bool must_wait(const vg_node *node, const gpu_work *work, const gpu_launch *launch) {
  if (launch > work->launch) return launch->turn > launch[-1].turn;
  for (int i = 0; i < node->operand_count + work->scratch_count; i++) {
    if (gpu_conflicts(&gpu_pending, gpu_access_at(node, work, i))) return true;
  }
  return false;
}

// The user may interrupt wherever room is made, and a handler may then use the device.
void gpu_queue_launch(const vg_node *node, const gpu_work *work, const gpu_launch *launch,
                      double *seconds) {
  const size_t binding_bytes = launch->kernel->binding_count * sizeof(gpu_range);
  for (uint32_t piece = 0; piece < launch->pieces; piece++) {
    gpu_make_room(0);
    const bool begins_timing = seconds && launch == work->launch && piece == 0;
    if (begins_timing) gpu_time_into(seconds);
    gpu_command *command =
        gpu_add_command(GPU_LAUNCH, piece == 0 && (begins_timing || must_wait(node, work, launch)));
    gpu_write_piece(command, work, launch, piece);
    if (binding_bytes > 0) command->launch.bindings = gpu_keep(work->bindings, binding_bytes);
    for (int i = 0; piece == 0 && i < node->operand_count + work->scratch_count; i++)
      gpu_note_access(&gpu_pending, gpu_access_at(node, work, i));
    if (seconds && launch == work->launch + work->launch_count - 1 && piece == launch->pieces - 1)
      gpu_time_into(NULL);
    gpu_queue_account(1, launch->piece_cost);
  }
}

gpu_variant gpu_variant_of(uint32_t shader) {
  return (gpu_variant){shader, {gpu.group_size}, false};
}

void gpu_set_program(gpu_variant *variant, const vg_program *program) {
  uint32_t *constant = variant->constant + GPU_FIRST_PROGRAM_CONSTANT;
  *constant++ = program->step_count;
  *constant++ = program->constant_count;
  *constant++ = program->result;
  for (const vg_step *step = program->step; step < program->step + program->step_count; step++) {
    *constant++ =
        step->op | step->argument[0] << 8 | step->argument[1] << 16 | step->argument[2] << 24;
  }
}

void gpu_set_program_with(gpu_variant *variant, const vg_program *program, float *constants) {
  gpu_set_program(variant, program);
  for (int i = 0; i < program->constant_count; i++) constants[i] = (float)program->constant[i];
}

// Enough to fill the largest devices of each kind several times over.
static int64_t least_groups_per_piece(void) { return (int64_t)gpu_by_type(2048, 256, 2); }

gpu_launch *gpu_add_kernel(gpu_work *work, const gpu_kernel *kernel, double cost,
                           const void *arguments, size_t bytes) {
  gpu_launch *launch = &work->launch[work->launch_count++];
  *launch = (gpu_launch){kernel, .groups = {1, 1, 1}, .pieces = 1, .piece_cost = cost};
  if (launch > work->launch) launch->turn = launch[-1].turn + 1;
  memcpy(launch->words, arguments, bytes);
  return launch;
}

void gpu_add_long_launch(gpu_work *work, const gpu_variant *variant, int64_t groups, double cost,
                         const void *arguments, size_t bytes) {
  groups = vg_max(groups, 1);
  const int64_t wished = 1 + (int64_t)(cost / (BATCHES_PER_PIECE * gpu_cost_per_batch()));
  const int64_t pieces =
      vg_max(1, vg_min(wished, vg_min(groups / least_groups_per_piece(), GROUPS_PER_AXIS)));
  const int64_t columns = vg_ceil_div(groups, vg_max(pieces, vg_ceil_div(groups, GROUPS_PER_AXIS)));
  const uint32_t rows = (uint32_t)vg_ceil_div(groups, columns);
  gpu_launch *launch = gpu_add_kernel(work, gpu_kernel_for(variant), cost, arguments, bytes);
  launch->groups[0] = (uint32_t)columns;
  launch->groups[1] = rows;
  launch->pieces = pieces > 1 ? rows : 1;
  launch->piece_cost /= launch->pieces;
}

void gpu_add_launch(gpu_work *work, const gpu_variant *variant, int64_t groups,
                    const void *arguments, size_t bytes) {
  gpu_add_long_launch(work, variant, groups, 0, arguments, bytes);
}

void gpu_repeat_launch(gpu_work *work, int64_t rounds) {
  gpu_launch *launch = &work->launch[work->launch_count - 1];
  launch->rounds = (uint32_t)rounds;
  launch->pieces *= launch->rounds;
}

// The smallest free one that will do, or else a new one.
static vg_storage *take_spare(gpu_spares *spares, size_t bytes) {
  gpu_spare *best = NULL;
  for (gpu_spare *spare = spares->items; spare && spare < spares->items + spares->count; spare++) {
    const size_t size = spare->storage->requested_bytes;
    if (size >= bytes && spare->last_stage + vg_resting_stages(size) < spares->stage &&
        (!best || size < best->storage->requested_bytes))
      best = spare;
  }
  if (!best) {
    spares->items = vg_grow(spares->items, &spares->capacity, spares->count + 1, sizeof *best);
    best = &spares->items[spares->count];
    best->storage = vg_storage_new(VG_GPU, bytes);
    vg_storage_retain(best->storage);
    spares->count++;
  }
  best->last_stage = spares->stage;
  return best->storage;
}

vg_tensor gpu_own_scratch(gpu_work *work, vg_dtype dtype, vg_shape shape) {
  return work->scratch[work->scratch_count++] = vg_tensor_new(VG_GPU, dtype, &shape);
}

static vg_loan find_room(gpu_spares *spares, size_t bytes) {
  static vg_storage nowhere = {.device = VG_GPU};
  if (vg_resting_stages(bytes) == 0) {
    const int count = spares->loan_count + 1;
    spares->loans = vg_grow(spares->loans, &spares->loan_capacity, count, sizeof(vg_loan));
    spares->loans[count - 1] = (vg_loan){.bytes = bytes};
    if (spares->lender.lend(spares->lender.owner, spares->loans, count, spares->stage))
      return spares->loans[spares->loan_count++];
    const size_t offset = spares->surplus_taken;
    spares->surplus_taken += vg_round_up((int64_t)bytes, 256);
    if (spares->surplus && spares->surplus_taken <= spares->surplus->requested_bytes)
      return (vg_loan){bytes, offset, spares->surplus};
  }
  return (vg_loan){bytes, 0, spares->is_trial ? &nowhere : take_spare(spares, bytes)};
}

vg_tensor gpu_scratch(gpu_work *work, vg_dtype dtype, vg_shape shape) {
  if (!work->spares) return gpu_own_scratch(work, dtype, shape);
  const vg_loan room = find_room(work->spares, vg_shape_count(&shape) * vg_dtype_size(dtype));
  vg_tensor scratch = vg_tensor_over(room.storage, dtype, &shape);
  scratch.offset = (int64_t)(room.offset / vg_dtype_size(dtype));
  return work->scratch[work->scratch_count++] = scratch;
}

static bool keeps(const gpu_work *work, const vg_node *node) {
  return node->kept && !(work->spares && work->spares->is_trial);
}

vg_tensor gpu_room_for_weights(gpu_work *work, const vg_node *node, vg_shape shape) {
  const vg_dtype dtype = node->operand[2].dtype;
  if (!keeps(work, node)) return gpu_scratch(work, dtype, shape);
  if (!*node->kept) return gpu_own_scratch(work, dtype, shape);
  return work->scratch[work->scratch_count++] = vg_tensor_over(*node->kept, dtype, &shape);
}

void gpu_keep_weights(gpu_work *work, const vg_node *node) {
  if (!keeps(work, node)) return;
  const gpu_launch *launch = &work->launch[--work->launch_count];
  if (*node->kept) return;
  gpu_work once = {.launch_count = 1, .scratch_count = 1};
  once.launch[0] = *launch;
  once.scratch[0] = work->scratch[work->scratch_count - 1];
  once.marks = work->marks | gpu_marks_of(once.scratch, 1);
  gpu_queue_launch(node, &once, once.launch, NULL);
  vg_storage_retain(*node->kept = once.scratch->storage);
}

uint32_t gpu_run_length(const vg_tensor *x, int64_t steps) {
  steps |= (int64_t)(vg_address(x) / vg_dtype_size(x->dtype) % 8);
  return vg_is_half(x->dtype) && steps % 8 == 0 ? 8 : steps % 4 == 0 ? 4 : 1;
}

// Granlund and Montgomery, 1994.
gpu_pair gpu_divisor(int64_t d) {
  uint64_t power = 1;
  while (power < (uint64_t)d) power *= 2;
  return (gpu_pair){d, ((power - d) << 32) / d + 1};
}

void gpu_share_turn(gpu_work *work) { work->launch[work->launch_count - 1].turn--; }
