// Bit streams: drawing them, and counting the bits that two share.
#ifndef VG_KERNELS_STREAMS_H
#define VG_KERNELS_STREAMS_H

#include "cpu/kernels/scramble.h"

#if REAL_BITS == 32
#include "streams.def"

typedef uint64_t longs __attribute__((vector_size(VECTOR_BITS / 8)));

// The places from `begin` to `end` count vectors of rows, column after column.
KERNEL void draw_streams(const vg_node *node, int64_t begin, int64_t end) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  const vg_streams *streams = &node->streams;
  const int64_t rows = in->shape.dim[0], vectors = vg_ceil_div(rows, LANES);
  const int64_t numbers = vg_ceil_div(streams->length, 32);
  const uint32_t *key = vg_host_data(&in[1]);
  const words zero = {0}, last_bits = zero + (UINT32_MAX >> (32 * numbers - streams->length));
  words lanes = {0}, salt[2];
  for (int i = 0; i < LANES; i++) lanes[i] = i;
  for (int i = 0; i < 2; i++)
    salt[i] = stream_salt(zero + key[0], zero + key[1], streams->for_weights, i);
  for (int64_t place = begin; place < end; place++) {
    const int64_t column = place / vectors, row = place % vectors * LANES;
    const int64_t element = column * rows + row;
    // Halved first, since vectors convert only to signed integers.
    vector scaled = load_some((const real *)vg_host_data(in) + element, rows - row) * 0x1p30F;
    mask whole = __builtin_convertvector(scaled, mask);
    mask has_half = scaled - __builtin_convertvector(whole, vector) >= 0.5F;
    const words chance = 2 * (words)whole - (words)has_half;
    const words start = scrambled((lanes + ((uint32_t)element + streams->first_element)) ^ salt[0]);
    const words twist = scrambled(start + salt[1]);
    real *column_start = (real *)vg_host_data(out) + column * out->shape.dim[0];
    for (int64_t number = 0; number < numbers; number++) {
      words bits = stream_word(chance, start, twist, (uint32_t)number);
      if (number == numbers - 1) bits &= last_bits;
      store_some(column_start + number * rows + row, (vector)bits, rows - row);
    }
    if (row == 0)
      memset(column_start + numbers * rows, 0, (out->shape.dim[0] - numbers * rows) * 4);
  }
}

// Adds two bits to each bit of `sum`, and returns the carries.
FUNCTION longs carry_of(longs *sum, longs a, longs b) {
  longs odd = a ^ b, carries = (a & b) | (odd & *sum);
  *sum ^= odd;
  return carries;
}

FUNCTION longs ones_per_byte(longs x) {
  x -= x >> 1 & 0x5555555555555555U;
  x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
  return (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fU;
}

FUNCTION longs byte_pair_sums(longs x) {
  return (x & 0x00ff00ff00ff00ffU) + (x >> 8 & 0x00ff00ff00ff00ffU);
}

FUNCTION longs shared_bits(const uint32_t *a, const uint32_t *b, int64_t vector_number) {
  longs x, y;
  memcpy(&x, a + vector_number * LANES, sizeof x);
  memcpy(&y, b + vector_number * LANES, sizeof y);
  return x & y;
}

// Carry-save adders (the method of Harley and Seal) leave one vector in eight to be counted. A
// byte's count of eights stays below 256 for 31 rounds.
#define MATCH_BLOCK_WORDS (16L * 8 * LANES)

FUNCTION uint32_t matches_in_block(const uint32_t *a, const uint32_t *b, int64_t size) {
  longs ones = {0}, twos = {0}, fours = {0}, eights = {0};
  for (const uint32_t *end = a + size; a < end; a += 8 * LANES, b += 8 * LANES) {
    longs carries[2];
    UNROLLED for (int64_t i = 0; i < 2; i++) {
      longs low = carry_of(&ones, shared_bits(a, b, 4 * i), shared_bits(a, b, 4 * i + 1));
      longs high = carry_of(&ones, shared_bits(a, b, 4 * i + 2), shared_bits(a, b, 4 * i + 3));
      carries[i] = carry_of(&twos, low, high);
    }
    eights += ones_per_byte(carry_of(&fours, carries[0], carries[1]));
  }
  longs rest = ones_per_byte(ones) + (ones_per_byte(twos) << 1) + (ones_per_byte(fours) << 2);
  longs shorts = (byte_pair_sums(eights) << 3) + byte_pair_sums(rest);
  uint64_t sums = 0;
  UNROLLED for (int64_t i = 0; i < LANES / 2; i++) sums += shorts[i];
  sums = (sums & 0x0000ffff0000ffffU) + (sums >> 16 & 0x0000ffff0000ffffU);
  return (uint32_t)(sums + (sums >> 32));
}

// A block of each column of `b` stays in the first-level cache while those of `a` pass it.
KERNEL void count_matches(uint32_t *counts, const uint32_t *a, const uint32_t *b, int64_t rows,
                          int64_t columns, int64_t size) {
  for (int64_t first = 0; first < size; first += MATCH_BLOCK_WORDS) {
    const int64_t block = vg_min(MATCH_BLOCK_WORDS, size - first);
    for (int64_t j = 0; j < columns; j++) {
      for (int64_t i = 0; i < rows; i++)
        counts[i + rows * j] += matches_in_block(a + i * size + first, b + j * size + first, block);
    }
  }
}

#define STREAM_KERNELS LANES, draw_streams, count_matches
#else
#define STREAM_KERNELS 0, NULL, NULL
#endif

#endif
