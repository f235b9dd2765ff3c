// What a warp's lanes do together, and the halves that they hold, after the PTX ISA's description.
#include <string.h>

#define __CUDA_ARCH__ 900
#include "device.h"

namespace {

typedef unsigned short half_bits;

void do_nothing(void *const *) {}

void count_votes(void *const *lanes) {
  unsigned votes = 0;
  for (int i = 0; i < MOCK_WARP; i++) votes |= unsigned(lanes[i] && *(unsigned *)lanes[i]) << i;
  for (int i = 0; i < MOCK_WARP; i++) {
    if (lanes[i]) *(unsigned *)lanes[i] = votes;
  }
}

struct shuffle {
  unsigned long long given, taken;
  unsigned lane;
  bool is_xor;
};

// What comes from a lane that takes no part is undefined; here it is NaN.
void exchange(void *const *lanes) {
  for (unsigned i = 0; i < MOCK_WARP; i++) {
    shuffle *s = (shuffle *)lanes[i];
    if (!s) continue;
    const shuffle *source = (shuffle *)lanes[(s->is_xor ? i ^ s->lane : s->lane) % MOCK_WARP];
    s->taken = source ? source->given : ~0ull;
  }
}

template <class T> T &lane_of_whole_warp(void *const *lanes, int lane) {
  if (!lanes[lane]) mock_fault(MOCK_LAUNCH_FAILED, "a matrix instruction lacks a lane");
  return *(T *)lanes[lane];
}

struct matrix_load {
  const half_bits *row;
  half_bits registers[4][2];
};

// ldmatrix.m8n8.x4: eight lanes in turn give the rows of each matrix, and four in turn get one row.
template <bool is_transposed> void load_four(void *const *lanes) {
  for (int matrix = 0; matrix < 4; matrix++) {
    for (int stored_row = 0; stored_row < 8; stored_row++) {
      const half_bits *stored = lane_of_whole_warp<matrix_load>(lanes, 8 * matrix + stored_row).row;
      for (int i = 0; i < 8; i++) {
        const int row = is_transposed ? i : stored_row, column = is_transposed ? stored_row : i;
        auto &owner = lane_of_whole_warp<matrix_load>(lanes, 4 * row + column / 2);
        owner.registers[matrix][column % 2] = stored[i];
      }
    }
  }
}

uint4 load_matrices(const void *row, mock_warp_op *op) {
  if ((unsigned long)row % 16) mock_fault(MOCK_MISALIGNED_ADDRESS, "a misaligned row of a matrix");
  if (!mock_is_shared(row, 16)) mock_fault(MOCK_LAUNCH_FAILED, "a row is not in shared memory");
  matrix_load load = {(const half_bits *)row, {}};
  mock_meet_warp(~0u, op, &load);
  return __builtin_bit_cast(uint4, load.registers);
}

// A register holds two elements of `a` or `b`, the first in its low half.
struct fragments {
  unsigned a[4], b[2];
  float c[4];
};

float from_bf16(unsigned bits) { return __uint_as_float(bits << 16); }

// mma.m16n8k16.row.col
template <float widen(unsigned)> void multiply(void *const *lanes) {
  float a[16][16], b[16][8], product[16][8] = {};
  for (int lane = 0; lane < MOCK_WARP; lane++) {
    const fragments &f = lane_of_whole_warp<fragments>(lanes, lane);
    const int group = lane >> 2, pair = lane % 4 * 2;
    for (int i = 0; i < 8; i++) {
      const int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
      a[row][pair + (i & 1) + (i >= 4 ? 8 : 0)] = widen(f.a[i / 2] >> 16 * (i & 1));
    }
    for (int i = 0; i < 4; i++) {
      b[pair + (i & 1) + (i >= 2 ? 8 : 0)][group] = widen(f.b[i / 2] >> 16 * (i & 1));
    }
  }
  for (int m = 0; m < 16; m++) {
    for (int k = 0; k < 16; k++) {
      for (int n = 0; n < 8; n++) product[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int lane = 0; lane < MOCK_WARP; lane++) {
    float *c = ((fragments *)lanes[lane])->c;
    for (int i = 0; i < 4; i++)
      c[i] += product[(lane >> 2) + (i >= 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)];
  }
}

float4 mma(fragments f, mock_warp_op *op) {
  mock_meet_warp(~0u, op, &f);
  return {f.c[0], f.c[1], f.c[2], f.c[3]};
}

const unsigned CANONICAL_NAN = 0x7fff;

unsigned to_f16(float x) {
  return x != x ? CANONICAL_NAN : __builtin_bit_cast(half_bits, _Float16(x));
}

unsigned to_bf16(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? CANONICAL_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

} // namespace

void __syncwarp(unsigned mask) { mock_meet_warp(mask, do_nothing, &mask); }

unsigned __ballot_sync(unsigned mask, int vote) {
  unsigned votes = vote;
  mock_meet_warp(mask, count_votes, &votes);
  return votes;
}

void mock_shuffle(unsigned mask, void *value, unsigned bytes, unsigned lane, bool is_xor) {
  shuffle s = {0, 0, lane, is_xor};
  memcpy(&s.given, value, bytes);
  mock_meet_warp(mask, exchange, &s);
  memcpy(value, &s.taken, bytes);
}

float vg_from_f16(unsigned bits) { return __builtin_bit_cast(_Float16, half_bits(bits)); }
unsigned vg_pack_f16(float low, float high) { return to_f16(low) | to_f16(high) << 16; }
unsigned vg_pack_bf16(float low, float high) { return to_bf16(low) | to_bf16(high) << 16; }

uint4 vg_load_matrices(const void *row) { return load_matrices(row, load_four<false>); }
uint4 vg_load_transposed(const void *row) { return load_matrices(row, load_four<true>); }

float4 vg_mma_f16(MOCK_MMA_PARAMETERS) {
  return mma({{a0, a1, a2, a3}, {b0, b1}, {c0, c1, c2, c3}}, multiply<vg_from_f16>);
}

float4 vg_mma_bf16(MOCK_MMA_PARAMETERS) {
  return mma({{a0, a1, a2, a3}, {b0, b1}, {c0, c1, c2, c3}}, multiply<from_bf16>);
}

// wgmma.m64nNk16 without swizzling, of which this warp has 16 rows.
void mock_warpgroup_product(bool is_bf16, bool adds, uint4 a, mock_factor b, float *const *sums,
                            int n) {
  const uint4 *row = b.first + threadIdx.x % 8 + threadIdx.x / 8 % 2 * b.k_step;
  for (; n > 0; n -= 8, sums += 4, row += b.n_step) {
    const uint4 own = b.is_turned ? vg_load_transposed(row) : vg_load_matrices(row);
    for (int i = 0; i < 4 && !adds; i++) *sums[i] = 0;
    const float4 c = (is_bf16 ? vg_mma_bf16 : vg_mma_f16)(a.x, a.y, a.z, a.w, own.x, own.y,
                                                          *sums[0], *sums[1], *sums[2], *sums[3]);
    *sums[0] = c.x, *sums[1] = c.y, *sums[2] = c.z, *sums[3] = c.w;
  }
}
