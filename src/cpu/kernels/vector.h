// The vector type and the few operations that differ between instruction sets. Functions carry
// their own target, so the package needs no -m flag.
#ifndef VG_KERNELS_VECTOR_H
#define VG_KERNELS_VECTOR_H

#include <math.h>
#include <string.h>

#include "cpu/kernels.h"
#if VECTOR_BITS > 128
#include "cpu/kernels/unaligned_moves.h"
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define REAL_DTYPE VG_F32
#define BY_TYPE(f32, f64) f32
#else
typedef double real;
typedef int64_t real_bits;
#define REAL_DTYPE VG_F64
#define BY_TYPE(f32, f64) f64
#endif

#define LANES (VECTOR_BITS / REAL_BITS + 0L)
typedef real vector __attribute__((vector_size(VECTOR_BITS / 8)));
typedef real_bits mask __attribute__((vector_size(VECTOR_BITS / 8)));

#if VECTOR_BITS == 512
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512dq,avx2,fma")))
#define VECTOR_REGISTERS 32
#define FMA BY_TYPE(_mm512_fmadd_ps, _mm512_fmadd_pd)
#define v_sqrt BY_TYPE(_mm512_sqrt_ps, _mm512_sqrt_pd)
#define STORE_PAST_CACHE BY_TYPE(_mm512_stream_ps, _mm512_stream_pd)
#elif VECTOR_BITS == 256
#include <immintrin.h>
#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_REGISTERS 16
#define FMA BY_TYPE(_mm256_fmadd_ps, _mm256_fmadd_pd)
#define v_sqrt BY_TYPE(_mm256_sqrt_ps, _mm256_sqrt_pd)
#define STORE_PAST_CACHE BY_TYPE(_mm256_stream_ps, _mm256_stream_pd)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define TARGET
#define VECTOR_REGISTERS 32
#define NEON(x) ((BY_TYPE(float32x4_t, float64x2_t))(x))
#define FMA(a, b, c) ((vector)BY_TYPE(vfmaq_f32, vfmaq_f64)(NEON(c), NEON(a), NEON(b)))
#define v_sqrt(x) ((vector)BY_TYPE(vsqrtq_f32, vsqrtq_f64)(NEON(x)))
#else
#define TARGET
#define VECTOR_REGISTERS 16
#define FMA(a, b, c) ((a) * (b) + (c))
#ifdef __SSE2__
#include <emmintrin.h>
#define v_sqrt BY_TYPE(_mm_sqrt_ps, _mm_sqrt_pd)
#endif
#endif

#define KERNEL static TARGET
#define FUNCTION static inline TARGET __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// Subtracting zero keeps a negative zero and compiles to a plain broadcast.
#define K(x) ((real)(x) - (vector){0})
#define PICK(condition, yes, no) pick((mask)(condition), yes, no)

FUNCTION vector pick(mask condition, vector yes, vector no) {
  return (vector)((condition & (mask)yes) | (~condition & (mask)no));
}

// The second, unless the first is larger, or smaller. So a NaN counts only as the second.
#if VECTOR_BITS == 512
#define LARGER BY_TYPE(_mm512_max_ps, _mm512_max_pd)
#define SMALLER BY_TYPE(_mm512_min_ps, _mm512_min_pd)
#elif VECTOR_BITS == 256
#define LARGER BY_TYPE(_mm256_max_ps, _mm256_max_pd)
#define SMALLER BY_TYPE(_mm256_min_ps, _mm256_min_pd)
#else
#define LARGER(a, b) PICK((a) > (b), a, b)
#define SMALLER(a, b) PICK((a) < (b), a, b)
#endif

FUNCTION vector load(const real *from) {
  vector value;
  memcpy(&value, from, sizeof value);
  return value;
}

FUNCTION void store(real *to, vector value) { memcpy(to, &value, sizeof value); }

// Otherwise the compiler may load a vector again for each of its uses.
FUNCTION vector in_register(vector x) {
#if VECTOR_BITS > 128
  __asm__("" : "+v"(x));
#endif
  return x;
}

// An FMA that leaves the sum in its register. With AVX2's few, GCC would move sums and spill one.
FUNCTION vector add_product(vector sum, vector a, vector b) {
#if VECTOR_BITS == 256
  __asm__ volatile("vfmadd231p" BY_TYPE("s", "d") " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return FMA(a, b, sum);
#endif
}

// The address may lie outside the array, so it is computed as a number.
FUNCTION void fetch_ahead(const real *place, size_t bytes) {
  __builtin_prefetch((const void *)((uintptr_t)place + bytes)); // NOLINT(performance-no-int-to-ptr)
}

#ifdef STORE_PAST_CACHE
#define HAS_STORE_PAST_CACHE 1
#else
#define HAS_STORE_PAST_CACHE 0
#define STORE_PAST_CACHE store
#endif

// For a long read: a processor's own fetching stops at the end of each page.
FUNCTION void fetch_next_page(const real *place) { fetch_ahead(place, 4096); }

FUNCTION mask lane_numbers(void) {
  static const real_bits numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  mask lanes;
  memcpy(&lanes, numbers, sizeof lanes);
  return lanes;
}

FUNCTION mask first_lanes(int64_t count) {
  return (mask)(lane_numbers() < (real_bits)vg_min(count, LANES));
}

// Both touch only the first `count` elements, or a whole vector if there are more. The lanes that
// are not loaded are zero.
FUNCTION vector load_some(const real *from, int64_t count) {
  if (count >= LANES) return load(from);
#if VECTOR_BITS == 512
  return BY_TYPE(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)((1U << count) - 1, from);
#elif VECTOR_BITS == 256
  return BY_TYPE(_mm256_maskload_ps, _mm256_maskload_pd)(from, (__m256i)first_lanes(count));
#else
  vector value = {0};
  for (int64_t i = 0; i < count; i++) value[i] = from[i];
  return value;
#endif
}

FUNCTION void store_some(real *to, vector value, int64_t count) {
  if (count >= LANES) {
    store(to, value);
    return;
  }
#if VECTOR_BITS == 512
  BY_TYPE(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, (1U << count) - 1, value);
#else
  // A plain loop would become a call of memcpy(), and a masked store is slow on AMD's processors.
  const real *from = (const real *)&value;
  UNROLLED for (int64_t step = LANES / 2; step > 0; step /= 2) {
    if (!(count & step)) continue;
    memcpy(to, from, step * sizeof(real));
    to += step;
    from += step;
  }
#endif
}

FUNCTION vector load_padded(const real *from, int64_t count, real padding) {
  if (count >= LANES) return load(from);
  return pick(first_lanes(count), load_some(from, count), K(padding));
}

// A shuffle of two vectors, whose lanes 2i and 2i + 1 are the two that `pair(i)` names.
#define PAIRS2(pair, i) pair(i), pair((i) + 1)
#define PAIRS4(pair, i) PAIRS2(pair, i), PAIRS2(pair, (i) + 2)
#if LANES == 2
#define PAIRS(pair, i) pair(i)
#elif LANES == 4
#define PAIRS PAIRS2
#elif LANES == 8
#define PAIRS PAIRS4
#else
#define PAIRS(pair, i) PAIRS4(pair, i), PAIRS4(pair, (i) + 4)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, pair, from) __builtin_shufflevector(a, b, PAIRS(pair, from))
#else
#define SHUFFLE(a, b, pair, from) __builtin_shuffle(a, b, (mask){PAIRS(pair, from)})
#endif

// The first or second halves of two vectors, lane by lane in turn.
#define ONE_OF_EACH(i) (i), LANES + (i)
#define ZIP(a, b, from) SHUFFLE(a, b, ONE_OF_EACH, from)

#define TWO_EVEN(i) 4 * (i), 4 * (i) + 2
#define EVEN_LANES(a, b) SHUFFLE(a, b, TWO_EVEN, 0)
#define TWO_ODD(i) 4 * (i) + 1, 4 * (i) + 3
#define ODD_LANES(a, b) SHUFFLE(a, b, TWO_ODD, 0)

FUNCTION void transpose(vector *rows) {
  UNROLLED for (int64_t round = 1; round < LANES; round *= 2) {
    vector zipped[LANES];
    UNROLLED for (int64_t i = 0; i < LANES / 2; i++) {
      zipped[2 * i] = ZIP(rows[i], rows[i + LANES / 2], 0);
      zipped[2 * i + 1] = ZIP(rows[i], rows[i + LANES / 2], LANES / 2);
    }
    UNROLLED for (int64_t i = 0; i < LANES; i++) rows[i] = zipped[i];
  }
}

// to[j + i * to_lead] <- from[i + j * from_lead]
KERNEL __attribute__((noinline)) void copy_turned(real *to, int64_t to_lead, const real *from,
                                                  int64_t from_lead, int64_t rows,
                                                  int64_t columns) {
  for (int64_t j = 0; j < columns; j += LANES) {
    for (int64_t i = 0; i < rows; i += LANES) {
      vector square[LANES];
      UNROLLED for (int k = 0; k < LANES; k++) {
        square[k] = load_some(from + i + vg_min(j + k, columns - 1) * from_lead, rows - i);
      }
      transpose(square);
      UNROLLED for (int k = 0; k < LANES; k++) {
        if (i + k < rows) store_some(to + j + (i + k) * to_lead, square[k], columns - j);
      }
    }
  }
}

#endif
