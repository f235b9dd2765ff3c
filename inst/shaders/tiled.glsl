// A large product in f32 arithmetic. A group stages tiles of both operands in shared memory,
// fetching the next pair while it multiplies this one; a thread keeps a few blocks of 4 x 4 sums.
layout(constant_id = 40) const uint LOADER = 0;
layout(constant_id = 41) const uint GUARD = 0;
layout(constant_id = 42) const uint MAPPING = 0;
layout(constant_id = 43) const uint BUFFERS = 1;
layout(constant_id = 44) const uint ORDER = 0;

const uint THREADS_M = TILE_M / (4 * BLOCKS_M), THREADS_N = TILE_N / (4 * BLOCKS_N);
// In quads. Each four lines of k are skewed, which spreads a transposing store over the banks.
const uint A_PITCH = TILE_M / 4, B_PITCH = TILE_N / 4, SKEW = 2;
const uint B_START = TILE_K * A_PITCH + TILE_K / 4 * SKEW;
const uint BUFFER_SIZE = B_START + TILE_K * B_PITCH + TILE_K / 4 * SKEW;
const uint A_QUADS = TILE_M * TILE_K / 4, B_QUADS = TILE_N * TILE_K / 4;
const uint A_LOADS = (A_QUADS + GROUP_SIZE - 1) / GROUP_SIZE, B_LOADS = (B_QUADS + GROUP_SIZE - 1) / GROUP_SIZE;
const uint SQUARES = (A_QUADS + B_QUADS) / 4, SQUARE_LOADS = (SQUARES + GROUP_SIZE - 1) / GROUP_SIZE;
const uint SHARED_QUADS = BUFFERS * BUFFER_SIZE > 4 * GROUP_SIZE ? BUFFERS * BUFFER_SIZE : 4 * GROUP_SIZE;

shared vec4 tiles[SHARED_QUADS];

vec4 next_a[A_LOADS], next_b[B_LOADS];
mat4 next[SQUARE_LOADS];
mat4 sums[BLOCKS_M * BLOCKS_N];

uint line(uint pitch, uint k) { return k * pitch + k / 4 * SKEW; }
uint share(uint i) { return gl_LocalInvocationID.x % GROUP_SIZE + i * GROUP_SIZE; }

// The (x, k) in a tile at which a quad starts.
uvec2 load_place(uint quad, bool along_k, uint extent) {
  if (along_k) return uvec2(quad / (TILE_K / 4), quad % (TILE_K / 4) * 4);
  return uvec2(quad % (extent / 4) * 4, quad / (extent / 4));
}

uvec2 square_place(uint square, bool along_k, uint extent) {
  if (along_k) return 4 * uvec2(square / (TILE_K / 4), square % (TILE_K / 4));
  return 4 * uvec2(square % (extent / 4), square / (extent / 4));
}

void fetch_tiles(uint k) {
  if (LOADER == 1) {
    [[unroll]] for (uint i = 0; i < SQUARE_LOADS; i++) {
      if (share(i) < A_QUADS / 4) {
        uvec2 place = square_place(share(i), A_ALONG_K, TILE_M) + uvec2(first_row, k);
        [[unroll]] for (uint j = 0; j < 4; j++) next[i][j] = A_ALONG_K ? fetch_a(place.x + j, place.y) : fetch_a(place.x, place.y + j);
      } else if (share(i) < SQUARES) {
        uvec2 place = square_place(share(i) - A_QUADS / 4, B_ALONG_K, TILE_N) + uvec2(first_column, k);
        [[unroll]] for (uint j = 0; j < 4; j++) next[i][j] = B_ALONG_K ? fetch_b(place.x + j, place.y) : fetch_b(place.x, place.y + j);
      }
    }
    return;
  }
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 place = load_place(share(i), A_ALONG_K, TILE_M);
    next_a[i] = fetch_a(first_row + place.x, k + place.y);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 place = load_place(share(i), B_ALONG_K, TILE_N);
    next_b[i] = fetch_b(first_column + place.x, k + place.y);
  }
}

void stage(uint start, uint pitch, bool along_k, uvec2 place, vec4 value, uint k) {
  if (GUARD != 2 && k + TILE_K > k_end) value = trimmed(value, along_k, k + place.y);
  uint at = start + line(pitch, place.y) + place.x / 4;
  if (along_k) {
    [[unroll]] for (uint i = 0; i < 4; i++) tiles[at + i * pitch][place.x % 4] = value[i];
  } else {
    tiles[at] = value;
  }
}

void stage_square(uint start, uint pitch, bool along_k, uvec2 place, mat4 square, uint k) {
  if (along_k) square = transpose(square);
  if (GUARD != 2 && k + TILE_K > k_end) {
    [[unroll]] for (uint j = 0; j < 4; j++) square[j] = trimmed(square[j], false, k + place.y + j);
  }
  [[unroll]] for (uint j = 0; j < 4; j++) tiles[start + line(pitch, place.y) + place.x / 4 + j * pitch] = square[j];
}

void stage_tiles(uint start, uint k) {
  if (LOADER == 1) {
    [[unroll]] for (uint i = 0; i < SQUARE_LOADS; i++) {
      if (share(i) < A_QUADS / 4) {
        stage_square(start, A_PITCH, A_ALONG_K, square_place(share(i), A_ALONG_K, TILE_M), next[i], k);
      } else if (share(i) < SQUARES) {
        stage_square(start + B_START, B_PITCH, B_ALONG_K, square_place(share(i) - A_QUADS / 4, B_ALONG_K, TILE_N), next[i], k);
      }
    }
    return;
  }
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    if (share(i) < A_QUADS) stage(start, A_PITCH, A_ALONG_K, load_place(share(i), A_ALONG_K, TILE_M), next_a[i], k);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    if (share(i) < B_QUADS) stage(start + B_START, B_PITCH, B_ALONG_K, load_place(share(i), B_ALONG_K, TILE_N), next_b[i], k);
  }
}

void multiply_line(uint start, uvec2 thread, uint k) {
  vec4 a[BLOCKS_M], b[BLOCKS_N];
  [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
    a[i] = tiles[start + line(A_PITCH, k) + i * THREADS_M + thread.x];
  }
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    b[j] = tiles[start + B_START + line(B_PITCH, k) + j * THREADS_N + thread.y];
  }
  if (ORDER == 1) {
    [[unroll]] for (uint i = 0; i < 4 * BLOCKS_M; i++) {
      [[unroll]] for (uint j = 0; j < 4 * BLOCKS_N; j++) {
        uint block = j / 4 * BLOCKS_M + i / 4;
        sums[block][j % 4][i % 4] = fma(a[i / 4][i % 4], b[j / 4][j % 4], sums[block][j % 4][i % 4]);
      }
    }
    return;
  }
  [[unroll]] for (uint j = 0; j < 4 * BLOCKS_N; j++) {
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      uint block = j / 4 * BLOCKS_M + i;
      sums[block][j % 4] = fma(a[i], vec4(b[j / 4][j % 4]), sums[block][j % 4]);
    }
  }
}

void multiply_tiles(uint start, uvec2 thread) {
  if (ORDER == 2) {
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
  if (BUFFERS == 2) barrier();
  [[dont_unroll]] for (uint block = 0; block < sums.length(); block++) {
    [[unroll]] for (uint i = 0; i < sums.length(); i++) {
      if (i != block) continue;
      [[unroll]] for (uint j = 0; j < 4; j++) tiles[share(j)] = sums[i][j];
    }
    uvec2 place = block_place(thread, block);
    [[dont_unroll]] for (uint j = 0; j < 4; j++) {
      load_extras(place.x, place.y + j);
      store_rows(place.x, place.y + j, finish(tiles[share(j)], p.constants));
    }
  }
}

void main() {
  if (!locate_tile()) return;
  // Runs of 32 threads cover 8 x 4 blocks, which needs the fewest distinct shared reads.
  uint id = gl_LocalInvocationID.x, run = id / 32, runs_m = THREADS_M / 8;
  uvec2 thread = uvec2(run % runs_m * 8 + id % 8, run / runs_m * 4 + id / 8 % 4);
  if (MAPPING == 1) thread = uvec2(id % THREADS_M, id / THREADS_M);
  if (MAPPING == 2) thread = uvec2(run % runs_m * 8 + id / 2 % 8, run / runs_m * 4 + id % 2 + id / 16 % 2 * 2);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = mat4(0.0);

  uint start = 0;
  fetch_tiles(k_begin);
  for (uint k = k_begin; k < k_end; k += TILE_K) {
    stage_tiles(start, k);
    barrier();
    if (GUARD == 0 || k + TILE_K < k_end) fetch_tiles(k + TILE_K);
    multiply_tiles(start, thread);
    if (BUFFERS == 1) {
      barrier();
    } else {
      start = BUFFER_SIZE - start;
    }
  }

  if (RESULT != 0 || !OUT_ALIGNED) {
    finish_blocks(thread);
    return;
  }
  [[unroll]] for (uint i = 0; i < sums.length(); i++) {
    uvec2 place = block_place(thread, i);
    [[unroll]] for (uint j = 0; j < 4; j++) store_rows(place.x, place.y + j, sums[i][j]);
  }
}
