// A large product in f32 arithmetic. A group stages tiles of both operands in shared memory,
// fetching the next pair while it multiplies this one; a thread keeps a few blocks of 4 x 4 sums.
layout(constant_id = 40) const uint LOADER = 0;
layout(constant_id = 41) const uint GUARD = 0;
layout(constant_id = 42) const uint MAPPING = 2;
layout(constant_id = 43) const uint BUFFERS = 1;
layout(constant_id = 44) const uint ORDER = 0;

const uint THREADS_M = TILE_M / (4 * BLOCKS_M), THREADS_N = TILE_N / (4 * BLOCKS_N);
// In quads. Each four lines of k are skewed, which spreads a transposing store over the banks.
const uint A_PITCH = TILE_M / 4, B_PITCH = TILE_N / 4, SKEW = 32 / TILE_K;
const uint B_START = TILE_K * A_PITCH + TILE_K / 4 * SKEW;
const uint BUFFER_SIZE = B_START + TILE_K * B_PITCH + TILE_K / 4 * SKEW;
const uint A_LOADS = TILE_M * TILE_K / 4 / GROUP_SIZE, B_LOADS = TILE_N * TILE_K / 4 / GROUP_SIZE;

shared vec4 tiles[BUFFERS * BUFFER_SIZE > 4 * GROUP_SIZE ? BUFFERS * BUFFER_SIZE : 4 * GROUP_SIZE];

vec4 next_a[A_LOADS], next_b[B_LOADS];
mat4 sums[BLOCKS_M * BLOCKS_N];

uint line(uint pitch, uint k) { return k * pitch + k / 4 * SKEW; }
uint share(uint i) { return gl_LocalInvocationID.x % GROUP_SIZE + i * GROUP_SIZE; }

// The (x, k) in a tile at which a thread's i-th quad starts.
uvec2 load_place(uint i, bool along_k, uint extent, uint loads) {
  uint quad = share(0);
  if (along_k && LOADER == 1) return uvec2(quad / (TILE_K / 4) * loads + i, quad % (TILE_K / 4) * 4);
  if (along_k) return uvec2(quad / (TILE_K / 4) + i * (GROUP_SIZE / (TILE_K / 4)), quad % (TILE_K / 4) * 4);
  return uvec2(quad % (extent / 4) * 4, quad / (extent / 4) * loads + i);
}

void fetch_tiles(uint start, bool inside) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 place = load_place(i, A_ALONG_K, TILE_M, A_LOADS);
    next_a[i] = fetch_a(first_row + place.x, start, place.y, inside);
    if (!inside) next_a[i] = trimmed(next_a[i], A_ALONG_K, start + place.y);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 place = load_place(i, B_ALONG_K, TILE_N, B_LOADS);
    next_b[i] = fetch_b(first_column + place.x, start, place.y, inside);
    if (!inside) next_b[i] = trimmed(next_b[i], B_ALONG_K, start + place.y);
  }
}

void stage(uint start, uint pitch, bool along_k, uvec2 place, vec4 value) {
  uint at = start + line(pitch, place.y) + place.x / 4;
  if (along_k) {
    [[unroll]] for (uint i = 0; i < 4; i++) tiles[at + i * pitch][place.x % 4] = value[i];
  } else {
    tiles[at] = value;
  }
}

void stage_tiles(uint start) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) stage(start, A_PITCH, A_ALONG_K, load_place(i, A_ALONG_K, TILE_M, A_LOADS), next_a[i]);
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) stage(start + B_START, B_PITCH, B_ALONG_K, load_place(i, B_ALONG_K, TILE_N, B_LOADS), next_b[i]);
  barrier();
}

void multiply_line(uint start, uvec2 thread, uint k) {
  vec4 a[BLOCKS_M], b[BLOCKS_N];
  [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
    a[i] = tiles[start + line(A_PITCH, k) + i * THREADS_M + thread.x];
  }
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    b[j] = tiles[start + B_START + line(B_PITCH, k) + j * THREADS_N + thread.y];
  }
  const uint OUTER = ORDER % 2 == 0 ? 4 * BLOCKS_N : 4 * BLOCKS_M, INNER = 16 * BLOCKS_M * BLOCKS_N / OUTER;
  [[unroll]] for (uint o = 0; o < OUTER; o++) {
    [[unroll]] for (uint n = 0; n < INNER; n++) {
      uint turn = ORDER % 4 >= 2 && o % 2 == 1 ? INNER - 1 - n : n;
      uint i = ORDER % 2 == 0 ? turn : o, j = ORDER % 2 == 0 ? o : turn, block = j / 4 * BLOCKS_M + i / 4;
      sums[block][j % 4][i % 4] = fma(a[i / 4][i % 4], b[j / 4][j % 4], sums[block][j % 4][i % 4]);
    }
  }
}

void multiply_tiles(uint start, uvec2 thread) {
  if (ORDER >= 4) {
    [[dont_unroll]] for (uint k = 0; k < TILE_K / 8; k++) {
      [[unroll]] for (uint j = 0; j < 8; j++) multiply_line(start, thread, 8 * k + j);
    }
    return;
  }
  [[unroll]] for (uint k = 0; k < TILE_K; k++) multiply_line(start, thread, k);
}

uvec2 block_place(uvec2 thread, uint block) {
  return uvec2(first_row, first_column) +
         4 * (uvec2(block % BLOCKS_M * THREADS_M, block / BLOCKS_M * THREADS_N) + thread);
}

// A block passes through shared memory, so that the program is compiled once, in a loop, while the
// sums stay in registers.
void finish_blocks(uvec2 thread) {
  barrier();
  [[dont_unroll]] for (uint block = 0; block < sums.length(); block++) {
    [[unroll]] for (uint i = 0; i < sums.length(); i++) {
      if (i != block) continue;
      [[unroll]] for (uint j = 0; j < 16; j++) tiles[share(j / 4)][j % 4] = sums[i][j / 4][j % 4];
    }
    uvec2 place = block_place(thread, block);
    [[dont_unroll]] for (uint j = 0; j < 4; j++) {
      store_rows(place.x, place.y + j, finish(tiles[share(j)], load_extras(place.x, place.y + j), p.constants));
    }
  }
}

void main() {
  if (!locate_tile()) return;
  // Runs of 32 threads cover 8 x 4 blocks, which needs the fewest distinct shared reads.
  uint id = gl_LocalInvocationID.x, run = id / 32, runs_m = THREADS_M / 8;
  uvec2 thread = uvec2(run % runs_m * 8 + id / 2 % 8, run / runs_m * 4 + id % 2 + id / 16 % 2 * 2);
  if (MAPPING == 5) thread = uvec2(run % (THREADS_M / 4) * 4 + id % 2 + id / 16 % 2 * 2, run / (THREADS_M / 4) * 8 + id / 2 % 8);
  if (MAPPING == 6) thread = uvec2(run % runs_m * 8 + id % 8, run / runs_m * 4 + id / 8 % 4);
  if (MAPPING == 7) thread = uvec2(run % runs_m * 8 + id / 4 % 8, run / runs_m * 4 + id % 4);
  if (MAPPING == 1) thread = uvec2(id % THREADS_M, id / THREADS_M);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = mat4(0.0);

  uint last = last_tile_start(), start = 0;
  fetch_tiles(last, false);
  if (GUARD == 0) {
    stage_tiles(0);
    for (uint k = k_begin; k < last; k += TILE_K) {
      fetch_tiles(k, true);
      multiply_tiles(start, thread);
      if (BUFFERS == 1) barrier(); else start = BUFFER_SIZE - start;
      stage_tiles(start);
    }
    [[dont_unroll]] for (uint k = 0; k < TILE_K; k++) multiply_line(start, thread, k);
  } else {
    for (uint k = k_begin; k <= last; k += TILE_K) {
      stage_tiles(start);
      if (k < last) fetch_tiles(k, true);
      multiply_tiles(start, thread);
      if (BUFFERS == 1) barrier(); else start = BUFFER_SIZE - start;
    }
  }

  if (RESULT != 0 || !OUT_ALIGNED || MAPPING == 3) {
    finish_blocks(thread);
    return;
  }
  [[unroll]] for (uint i = 0; i < sums.length(); i++) {
    uvec2 place = block_place(thread, i);
    [[unroll]] for (uint j = 0; j < 4; j++) store_rows(place.x, place.y + j, sums[i][j] * (MAPPING == 4 ? 1.0 + p.constants[0] : 1.0));
  }
}
