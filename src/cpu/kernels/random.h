// Philox4x32-10 (Salmon et al., 2011), as in random.comp. A number is an odd multiple of 2^-24,
// so f32 and f64 hold the same one.
#ifndef VG_KERNELS_RANDOM_H
#define VG_KERNELS_RANDOM_H

#include "cpu/kernels/half.h"

#if REAL_BITS == 32

typedef uint64_t word_pairs __attribute__((vector_size(4 * LANES)));

// The products of the lower words of each pair.
FUNCTION word_pairs wide_products(word_pairs x, uint32_t factor) {
#if VECTOR_BITS == 512
  return (word_pairs)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi32((int)factor));
#elif VECTOR_BITS == 256
  return (word_pairs)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi32((int)factor));
#else
  return (x & 0xffffffffU) * factor;
#endif
}

// The lower words of `a` and of `b`.
FUNCTION words in_turn(word_pairs a, word_pairs b) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
  return (words)((b & 0xffffffffU) | a << 32);
#else
  return (words)((a & 0xffffffffU) | b << 32);
#endif
}

// The numbers from `first`, a multiple of 4, on. Each counter goes through the rounds in the lower
// words of pairs, whose upper words do not matter.
KERNEL void draw_uniform(float *out, int64_t first, int64_t count, const uint32_t *key) {
  for (int64_t at = 0; at < count; at += 2 * LANES) {
    word_pairs state[4] = {0};
    UNROLLED for (int i = 0; i < LANES / 2; i++) state[0][i] = i;
    state[0] += (uint64_t)(first + at) / 4;
    uint32_t key0 = key[0], key1 = key[1];
    UNROLLED for (int round = 0; round < 10; round++, key0 += 0x9e3779b9U, key1 += 0xbb67ae85U) {
      const word_pairs left = wide_products(state[0], 0xd2511f53U),
                       right = wide_products(state[2], 0xcd9e8d57U);
      state[0] = right >> 32 ^ state[1] ^ key0;
      state[1] = right;
      state[2] = left >> 32 ^ state[3] ^ key1;
      state[3] = left;
    }
    const words even = in_turn(state[0], state[2]), odd = in_turn(state[1], state[3]);
    const words bits[2] = {ZIP(even, odd, 0), ZIP(even, odd, LANES / 2)};
    UNROLLED for (int i = 0; i < 2; i++) {
      const vector value = __builtin_convertvector((mask)(bits[i] >> 8 | 1), vector) * K(0x1p-24);
      if (at + i * LANES < count) store_some(out + at + i * LANES, value, count - at - i * LANES);
    }
  }
}

#define RANDOM_KERNEL draw_uniform
#else
#define RANDOM_KERNEL NULL
#endif

#endif
