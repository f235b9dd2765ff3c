#version 450
// A large product. A group stages tiles of both operands in shared memory, fetching the next pair
// while it multiplies this one; a thread keeps a few blocks of 4 x 4 sums.
#include "gemm.glsl"

layout(constant_id = 9) const uint TILE_K = 16;
layout(constant_id = 10) const uint BLOCKS_M = 2;
layout(constant_id = 11) const uint BLOCKS_N = 2;
layout(constant_id = 12) const uint BUFFERS = 1;

const uint THREADS_M = TILE_M / (4 * BLOCKS_M), THREADS_N = TILE_N / (4 * BLOCKS_N);
// The padding spreads a transposing store over the banks.
const uint A_PITCH = TILE_M + 4, B_PITCH = TILE_N + 4;
const uint A_LOADS = TILE_M * TILE_K / (4 * GROUP_SIZE),
           B_LOADS = TILE_N * TILE_K / (4 * GROUP_SIZE);
const uint B_START = TILE_K * A_PITCH, BUFFER_SIZE = TILE_K * (A_PITCH + B_PITCH);

shared float tiles[BUFFERS * BUFFER_SIZE];

vec4 next_a[A_LOADS], next_b[B_LOADS];
vec4 sums[BLOCKS_M * BLOCKS_N * 4];

// The (x, k) in a tile at which this thread's i-th load starts.
uvec2 load_place(uint i, bool along_k, uint extent) {
  uint quad = gl_LocalInvocationID.x + i * GROUP_SIZE;
  if (along_k) return uvec2(quad / (TILE_K / 4), quad % (TILE_K / 4) * 4);
  return uvec2(quad % (extent / 4) * 4, quad / (extent / 4));
}

void fetch_tiles(uint k, bool inside) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 place = load_place(i, A_ALONG_K, TILE_M);
    next_a[i] = fetch_a(first_row + place.x, k + place.y, inside);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 place = load_place(i, B_ALONG_K, TILE_N);
    next_b[i] = fetch_b(first_column + place.x, k + place.y, inside);
  }
}

void stage(uint start, uint pitch, bool along_k, uvec2 place, vec4 value) {
  uint at = start + place.y * pitch + place.x;
  [[unroll]] for (uint i = 0; i < 4; i++) tiles[at + i * (along_k ? pitch : 1)] = value[i];
}

void stage_tiles(uint start) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    stage(start, A_PITCH, A_ALONG_K, load_place(i, A_ALONG_K, TILE_M), next_a[i]);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    stage(start + B_START, B_PITCH, B_ALONG_K, load_place(i, B_ALONG_K, TILE_N), next_b[i]);
  }
}

vec4 staged(uint quad) {
  return vec4(tiles[4 * quad], tiles[4 * quad + 1], tiles[4 * quad + 2], tiles[4 * quad + 3]);
}

void multiply_tiles(uint start, uvec2 thread) {
  [[unroll]] for (uint k = 0; k < TILE_K; k++) {
    vec4 a[BLOCKS_M], b[BLOCKS_N];
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      a[i] = staged(start / 4 + k * (A_PITCH / 4) + i * THREADS_M + thread.x);
    }
    [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
      b[j] = staged(start / 4 + B_START / 4 + k * (B_PITCH / 4) + j * THREADS_N + thread.y);
    }
    [[unroll]] for (uint j = 0; j < 4 * BLOCKS_N; j++) {
      [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
        sums[j * BLOCKS_M + i] = fma(a[i], vec4(b[j / 4][j % 4]), sums[j * BLOCKS_M + i]);
      }
    }
  }
}

uvec2 output_place(uvec2 thread, uint sum) {
  uint i = sum % BLOCKS_M, j = sum / BLOCKS_M;
  return uvec2(first_row + 4 * (i * THREADS_M + thread.x),
               first_column + 4 * (j / 4 * THREADS_N + thread.y) + j % 4);
}

void main() {
  if (!locate_tile()) return;
  // Runs of 32 threads cover 8 x 4 blocks, which needs the fewest distinct shared reads.
  uint id = gl_LocalInvocationID.x, run = id / 32, runs_m = THREADS_M / 8;
  uvec2 thread = uvec2(run % runs_m * 8 + id % 8, run / runs_m * 4 + id / 8 % 4);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = vec4(0.0);

  uint start = 0;
  fetch_tiles(k_begin, false);
  for (uint k = k_begin + TILE_K; k < k_end + TILE_K; k += TILE_K) {
    stage_tiles(start);
    barrier();
    if (k + TILE_K <= k_end) {
      fetch_tiles(k, true);
    } else {
      fetch_tiles(k, false);
    }
    multiply_tiles(start, thread);
    if (BUFFERS == 1) {
      barrier();
    } else {
      start = BUFFER_SIZE - start;
    }
  }

  [[unroll]] for (uint i = 0; i < sums.length(); i++) {
    uvec2 place = output_place(thread, i);
    store_rows(place.x, place.y, sums[i]);
  }
  if (RESULT == 0) return;
  // Reading the sums back keeps the program in a loop, and the sums in registers until then.
  [[dont_unroll]] for (uint i = 0; i < sums.length(); i++) {
    uvec2 place = output_place(thread, i);
    if (place.x >= p.m || place.y >= p.n) continue;
    load_extras(place.x, place.y);
    store_rows(place.x, place.y, finish(load_rows(out_base, uvec2(1, p.m), place.x, place.y)));
  }
}
