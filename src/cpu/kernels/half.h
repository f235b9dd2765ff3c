// Conversions to and from the two-byte floats. Both round to the nearest, ties to even.
#ifndef VG_KERNELS_HALF_H
#define VG_KERNELS_HALF_H

#include "cpu/kernels/vector.h"

typedef float singles __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

FUNCTION words either(words condition, words yes, words no) {
  return (condition & yes) | (~condition & no);
}

FUNCTION words half_bits(vector x, vg_dtype dtype) {
  words bits = (words) __builtin_convertvector(x, singles), size = bits & 0x7fffffffU;
  words is_nan = (words)(size > 0x7f800000U);
  if (dtype == VG_BF16)
    return either(is_nan, bits | 0x00400000U, bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
  // Adding a half leaves a subnormal's rounded digits at the low end.
  words subnormal = (words)((singles)size + 0.5F) - 0x3f000000U;
  words half = (size - 0x38000000U + 0xfffU + (size >> 13 & 1)) >> 13;
  half = either((words)(size < 0x38800000U), subnormal, half);
  half = either((words)(size >= 0x477ff000U), 0x7c00U | (is_nan & 0x200U), half);
  return half | (bits >> 16 & 0x8000U);
}

FUNCTION vector half_value(words half, vg_dtype dtype) {
  words bits = half << 16, size = half & 0x7fffU;
  if (dtype == VG_F16) {
    words subnormal = (words)((singles)(size | 0x3f000000U) - 0.5F);
    words normal = ((size << 13) + 0x38000000U) | ((words)(size >= 0x7c00U) & 0x7f800000U);
    bits = either((words)(size < 0x400U), subnormal, normal) | (bits & 0x80000000U);
  }
  return __builtin_convertvector((singles)bits, vector);
}

FUNCTION vector v_to_f16(vector x) { return half_value(half_bits(x, VG_F16), VG_F16); }
FUNCTION vector v_to_bf16(vector x) { return half_value(half_bits(x, VG_BF16), VG_BF16); }

// Writes whole vectors.
KERNEL void read_halves(real *to, const uint16_t *from, int64_t stride, int64_t count,
                        vg_dtype dtype) {
  for (int64_t i = 0; i < count; i += LANES) {
    halves some = {0};
    if (stride == 1 && i + LANES <= count) {
      memcpy(&some, from + i, sizeof some);
    } else {
      for (int64_t lane = 0; lane < vg_min(LANES, count - i); lane++)
        some[lane] = from[(i + lane) * stride];
    }
    store(to + i, half_value(__builtin_convertvector(some, words), dtype));
  }
}

KERNEL void write_halves(uint16_t *to, int64_t stride, const real *from, int64_t count,
                         vg_dtype dtype) {
  for (int64_t i = 0; i < count; i += LANES) {
    halves some = __builtin_convertvector(half_bits(load_some(from + i, count - i), dtype), halves);
    if (stride == 1 && i + LANES <= count) {
      memcpy(to + i, &some, sizeof some);
    } else {
      for (int64_t lane = 0; lane < vg_min(LANES, count - i); lane++)
        to[(i + lane) * stride] = some[lane];
    }
  }
}

#endif
