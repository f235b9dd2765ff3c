// Philox4x32-10 (Salmon et al., 2011), as in random.comp. A number is an odd multiple of 2^-24,
// so f32 and f64 hold the same one.
#include "cpu/cpu.h"

// Counters go through the rounds side by side, which the compiler turns into vector code.
#define BLOCKS 16

static void philox(uint32_t state[4][BLOCKS], uint32_t first, const uint32_t *key) {
  for (uint32_t i = 0; i < BLOCKS; i++) {
    state[0][i] = first + i;
    state[1][i] = state[2][i] = state[3][i] = 0;
  }
  for (uint32_t round = 0, key0 = key[0], key1 = key[1]; round < 10; round++) {
    for (int i = 0; i < BLOCKS; i++) {
      uint64_t left = (uint64_t)0xd2511f53U * state[0][i],
               right = (uint64_t)0xcd9e8d57U * state[2][i];
      state[0][i] = (uint32_t)(right >> 32) ^ state[1][i] ^ key0;
      state[1][i] = (uint32_t)right;
      state[2][i] = (uint32_t)(left >> 32) ^ state[3][i] ^ key1;
      state[3][i] = (uint32_t)left;
    }
    key0 += 0x9e3779b9U;
    key1 += 0xbb67ae85U;
  }
}

static void random_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const vg_tensor *out = node->operand;
  const int64_t count = vg_count(out), width = (int64_t)4 * BLOCKS,
                groups = vg_ceil_div(count, width);
  void *values = vg_host_data(out);
  for (int64_t group = vg_part_start(groups, part, parts);
       group < vg_part_start(groups, part + 1, parts); group++) {
    uint32_t state[4][BLOCKS];
    philox(state, (uint32_t)(group * BLOCKS), vg_host_data(&node->operand[1]));
    for (int64_t i = 0, at = group * width; i < width && at < count; i++, at++) {
      float value = (float)(int32_t)(state[i % 4][i / 4] >> 8 | 1) / 16777216.0F;
      if (out->dtype == VG_F64) {
        ((double *)values)[at] = value;
      } else {
        ((float *)values)[at] = value;
      }
    }
  }
}

void vg_cpu_random(const vg_node *node) {
  vg_parallel(random_part, node,
              vg_parts_for(8 * (double)vg_count(node->operand), VG_ELEMENTS_PER_PART));
}
