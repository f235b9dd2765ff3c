// Lets g++ build a printed kernel: CUDA's keywords and built-in functions, and the functions that
// src/spirv/prelude_cuda.c writes in PTX. Those that are only declared are in warp.cc.
#ifndef MOCK_DEVICE_H
#define MOCK_DEVICE_H

#include <math.h>

#include "kernel.h"

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((used, section("mock_shared")))
#define __activemask() mock_active_lanes(__COUNTER__)

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

// Macros, since a kernel has thousands of these and is built with little inlining.
#define make_uint2(...) (uint2{__VA_ARGS__})
#define make_uint4(...) (uint4{__VA_ARGS__})
#define __cvta_global_to_generic(address) ((void *)(address))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define min(a, b) ((a) < (b) ? (a) : (b))

inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

// PTX clamps a conversion to an integer.
template <class T> T mock_clamped(double x, T least, T most, T for_nan) {
  return x != x ? for_nan : x <= least ? least : x >= most ? most : T(x);
}
inline int __float2int_rz(float x) { return mock_clamped(x, -__INT_MAX__ - 1, __INT_MAX__, 0); }
inline unsigned __float2uint_rz(float x) { return mock_clamped(x, 0u, ~0u, 0u); }
inline long long __double2ll_rz(double x) {
  return mock_clamped(x, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__, -__LONG_LONG_MAX__ - 1);
}
inline unsigned long long __double2ull_rz(double x) {
  return mock_clamped(x, 0ull, ~0ull, 1ull << 63);
}

// A fiber is never interrupted, so atomics and fences are plain code.
inline void __threadfence() {}
inline void __threadfence_block() {}
#define MOCK_ATOMIC(name, result, ...)                                                             \
  template <class T> T atomic##name(T *place, __VA_ARGS__ decltype(T()) x) {                       \
    const T old = *place;                                                                          \
    return *place = result, old;                                                                   \
  }
MOCK_ATOMIC(Add, old + x)
MOCK_ATOMIC(Sub, old - x)
MOCK_ATOMIC(Exch, x)
MOCK_ATOMIC(Min, x < old ? x : old)
MOCK_ATOMIC(Max, x > old ? x : old)
MOCK_ATOMIC(And, (old & x))
MOCK_ATOMIC(Or, old | x)
MOCK_ATOMIC(Xor, old ^ x)
MOCK_ATOMIC(CAS, old == expected ? x : old, decltype(T()) expected, )

void __syncwarp(unsigned mask = ~0u);
unsigned __ballot_sync(unsigned mask, int vote);
void mock_shuffle(unsigned mask, void *value, unsigned bytes, unsigned lane, bool is_xor);
template <class T> T __shfl_sync(unsigned mask, T x, int lane) {
  return mock_shuffle(mask, &x, sizeof x, lane, false), x;
}
template <class T> T __shfl_xor_sync(unsigned mask, T x, int bits) {
  return mock_shuffle(mask, &x, sizeof x, bits, true), x;
}

inline unsigned long long vg_past_halves(unsigned long long address, unsigned count) {
  return address + 2ull * count;
}
inline float vg_divide(float a, float b) { return a / b; }
inline float vg_exp2(float x) { return x < -126 ? 0 : exp2f(x); } // .ftz
inline float vg_log2(float x) { return log2f(x); }
inline float vg_sqrt(float x) { return sqrtf(x); }
inline float vg_inverse_sqrt(float x) { return 1 / sqrtf(x); }

float vg_from_f16(unsigned bits);
unsigned vg_pack_f16(float low, float high);
#define MOCK_MMA_PARAMETERS                                                                        \
  unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1, float c0,          \
      float c1, float c2, float c3
#if __CUDA_ARCH__ >= 750
uint4 vg_load_matrices(const void *row);
uint4 vg_load_transposed(const void *row);
float4 vg_mma_f16(MOCK_MMA_PARAMETERS);
#endif
#if __CUDA_ARCH__ >= 800
inline void vg_copy_octet(uint4 *to, const uint4 *from) { *to = *from; }
inline void vg_await_copies() {}
unsigned vg_pack_bf16(float low, float high);
float4 vg_mma_bf16(MOCK_MMA_PARAMETERS);
#endif
#if __CUDA_ARCH__ == 900
// The products are done at once.
struct mock_factor {
  const uint4 *first;
  unsigned k_step, n_step;
  bool is_turned;
};
void mock_warpgroup_product(bool is_bf16, bool adds, uint4 a, mock_factor b, float *const *sums,
                            int n);
#define vg_warpgroup_product(type, n, adds, turns, matrices, low, high, a0, a1, a2, a3, array, at, \
                             more, step, ...)                                                      \
  do {                                                                                             \
    float *const sums[] = {__VA_ARGS__};                                                           \
    const mock_factor b = {array + (at + more) % 65536, (at + more) >> 16, step, turns};           \
    mock_warpgroup_product(#type[0] == 'b', adds, {a0, a1, a2, a3}, b, sums, n);                   \
  } while (0)
#define vg_old_sum(x) &x
#define vg_new_sum(x) &x
#define vg_pin_float
#define vg_pin_word
#define vg_warpgroup_publish()
#define vg_warpgroup_begin()
#define vg_warpgroup_commit()
#define vg_warpgroup_wait(pending)
#endif

template <auto kernel> struct mock_call;
template <class Words, void (*kernel)(Words)> struct mock_call<kernel> {
  static constexpr unsigned first = sizeof(Words), second = 0;
  static void run(void *const *values) { kernel(*(Words *)values[0]); }
};
template <class Words, class Bindings, void (*kernel)(Words, Bindings)> struct mock_call<kernel> {
  static constexpr unsigned first = sizeof(Words), second = sizeof(Bindings);
  static void run(void *const *values) { kernel(*(Words *)values[0], *(Bindings *)values[1]); }
};

// The linker defines these if the kernel has shared memory.
extern char __start_mock_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_mock_shared[] __attribute__((weak, visibility("hidden")));

#define MOCK_ENTRY(kernel)                                                                         \
  extern "C" const mock_kernel mock_entry = {                                                      \
      {mock_call<kernel>::first, mock_call<kernel>::second},                                       \
      __start_mock_shared,                                                                         \
      __stop_mock_shared,                                                                          \
      mock_call<kernel>::run};

#endif
