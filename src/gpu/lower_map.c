#include <string.h>

#include "gpu/transfer.h"

enum { RANK = 1, INPUT_COUNT, ALIGNED, REPEATED, TYPES, SPILLED, DENSE, QUADS };

// From so many halves on, the device is full even if each thread takes eight.
#define MANY_ELEMENTS ((int64_t)1 << 20)

static bool is_aligned(const vg_tensor *x, int rank) {
  int64_t steps = 0;
  for (int axis = 1; axis < rank; axis++) steps |= x->stride[axis];
  return x->stride[0] == 1 && gpu_run_length(x, steps) >= 4;
}

static bool is_flat(const vg_tensor *x) { return vg_is_dense(x) && gpu_run_length(x, 0) >= 4; }

// Sets DENSE and QUADS, and gives the number of threads. Odd columns would leave most quads
// unaligned, so runs then ignore them.
static int64_t choose_runs(uint32_t *c, const vg_tensor *operand, int count) {
  const int64_t rows = operand->shape.dim[0], elements = vg_count(operand);
  bool takes_octets = elements >= MANY_ELEMENTS && rows >= 8;
  c[QUADS] = 1;
  for (int i = 0; i < count; i++) {
    if (!is_flat(&operand[i])) continue;
    c[DENSE] |= 1U << i;
    takes_octets &= gpu_run_length(&operand[i], 0) == 8;
  }
  if (!is_flat(operand) || rows < 4 || (!takes_octets && (rows % 4 == 0 || rows == elements))) {
    c[DENSE] = 0;
    return vg_ceil_div(rows, 4) * vg_split_at(&operand->shape, 0).outer;
  }
  if (rows % 4 != 0) c[ALIGNED] = 0;
  if (takes_octets) c[QUADS] = 2;
  return vg_ceil_div(elements, 4L * c[QUADS]);
}

static gpu_plain_copy plain_copy(const vg_tensor *to, const vg_tensor *from) {
  const gpu_plain_copy copy = {vg_address(to), vg_address(from), vg_bytes(to)};
  const bool is_plain = vg_is_dense(to) && vg_is_dense(from) && vg_count(from) == vg_count(to) &&
                        (copy.to | copy.from | copy.bytes) % 4 == 0;
  return is_plain ? copy : (gpu_plain_copy){0};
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
  uint32_t *word = words + 1;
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
  const int64_t threads = choose_runs(variant.constant, operand, count);
  words[0] = (uint32_t)threads;
  if (word - words <= VG_ARGUMENT_WORDS) {
    gpu_add_launch(work, &variant, gpu_groups_for(threads), words, (word - words) * sizeof *word);
    if (moves_bits) work->launch[work->launch_count - 1].copy = plain_copy(operand, operand + 1);
    return;
  }
  uint64_t table = gpu_table(work, words, word - words);
  variant.constant[SPILLED] = true;
  gpu_add_launch(work, &variant, gpu_groups_for(threads), &table, sizeof table);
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
