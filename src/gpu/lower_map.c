#include <string.h>

#include "gpu/work.h"

enum { RANK = 1, INPUT_COUNT, ALIGNED, REPEATED, TYPES, SPILLED };

static bool is_aligned(const vg_tensor *x, int rank) {
  int64_t steps = 0;
  for (int axis = 1; axis < rank; axis++) steps |= x->stride[axis];
  return x->stride[0] == 1 && gpu_run_length(x, steps) >= 4;
}

void gpu_lower_map(gpu_work *work, const vg_node *node) {
  const int count = node->operand_count;
  vg_tensor operand[1 + VG_MAX_INPUTS];
  memcpy(operand, node->operand, count * sizeof *operand);
  int rank = (int)vg_max(1, vg_collapse(operand, count, 0));
  const vg_shape *shape = &operand[0].shape;
  // A copy moves bits as f32 or bf16, since f32 would round integers and may flush subnormals.
  bool moves_bits = vg_program_copies(&node->program) && operand[0].dtype == operand[1].dtype;

  gpu_variant variant = gpu_variant_of(GPU_SHADER_map);
  gpu_set_program(&variant, &node->program);
  variant.constant[RANK] = rank;
  variant.constant[INPUT_COUNT] = count - 1;
  uint32_t words[1 + VG_MAX_RANK + (1 + VG_MAX_INPUTS) * (2 + VG_MAX_RANK) + VG_MAX_CONSTANTS];
  uint32_t *word = words;
  int64_t quads = vg_ceil_div(shape->dim[0], 4) * vg_split_at(shape, 0).outer;
  *word++ = (uint32_t)quads;
  for (int axis = 0; axis < rank; axis++) *word++ = (uint32_t)shape->dim[axis];
  for (int i = 0; i < count; i++) {
    const vg_tensor *x = &operand[i];
    *word++ = (uint32_t)vg_address(x);
    *word++ = (uint32_t)(vg_address(x) >> 32);
    for (int axis = 0; axis < rank; axis++) *word++ = (uint32_t)x->stride[axis];
    variant.constant[ALIGNED] |= (uint32_t)is_aligned(x, rank) << i;
    variant.constant[REPEATED] |= (uint32_t)(x->stride[0] == 0) << i;
    vg_dtype type = !moves_bits ? x->dtype : vg_is_half(x->dtype) ? VG_BF16 : VG_F32;
    variant.constant[TYPES] |= (uint32_t)type << 3 * i;
  }
  for (int i = 0; i < node->program.constant_count; i++) {
    float constant = (float)node->program.constant[i];
    memcpy(word++, &constant, sizeof constant);
  }
  if (word - words <= VG_ARGUMENT_WORDS) {
    gpu_add_launch(work, &variant, gpu_groups_for(quads), words, (word - words) * sizeof *word);
    return;
  }
  uint64_t table = gpu_table(work, words, word - words);
  variant.constant[SPILLED] = true;
  gpu_add_launch(work, &variant, gpu_groups_for(quads), &table, sizeof table);
}

void gpu_lower_random(gpu_work *work, const vg_node *node) {
  struct {
    uint64_t result, key;
    uint32_t count;
  } arguments = {vg_address(&node->operand[0]), vg_address(&node->operand[1]),
                 (uint32_t)vg_count(node->operand)};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_random);
  gpu_add_launch(work, &variant, gpu_groups_for(vg_ceil_div(arguments.count, 4)), &arguments,
                 sizeof arguments);
}
