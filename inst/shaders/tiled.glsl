// A large product in f32 arithmetic. A group stages tiles of both operands in shared memory,
// fetching the next pair while it multiplies this one; a thread keeps a few blocks of 4 x 4 sums.
const uint THREADS_M = TILE_M / (4 * BLOCKS_M), THREADS_N = TILE_N / (4 * BLOCKS_N);
// In quads. Each four lines of k are skewed, which spreads a transposing store over the banks.
const uint A_PITCH = TILE_M / 4, B_PITCH = TILE_N / 4, SKEW = 32 / TILE_K;
const uint B_START = TILE_K * A_PITCH + TILE_K / 4 * SKEW;
const uint A_LOADS = TILE_M * TILE_K / 4 / GROUP_SIZE, B_LOADS = TILE_N * TILE_K / 4 / GROUP_SIZE;
// Short tiles leave room for a second pair, which spares a barrier.
const uint PAIR = B_START + TILE_K * B_PITCH + TILE_K / 4 * SKEW, PAIRS = 16 / TILE_K;
const uint MAX_BLOCKS = 4;

shared vec4 tiles[PAIRS * PAIR];

// What a thread needs of both operands for one step of the sum.
struct Factors {
  vec4 a[MAX_BLOCKS], b[MAX_BLOCKS];
};

vec4 next_a[A_LOADS], next_b[B_LOADS];
mat4 sums[BLOCKS_M * BLOCKS_N];

uint line(uint pitch, uint k) { return k * pitch + k / 4 * SKEW; }

// The (x, k) in a tile at which a thread's i-th quad starts.
uvec2 load_place(uint i, bool along_k, uint extent, uint loads) {
  uint quad = gl_LocalInvocationID.x % GROUP_SIZE;
  if (along_k)
    return uvec2(quad / (TILE_K / 4) + i * (GROUP_SIZE / (TILE_K / 4)), quad % (TILE_K / 4) * 4);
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

void stage_tiles(uint pair) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    stage(pair, A_PITCH, A_ALONG_K, load_place(i, A_ALONG_K, TILE_M, A_LOADS), next_a[i]);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    stage(pair + B_START, B_PITCH, B_ALONG_K, load_place(i, B_ALONG_K, TILE_N, B_LOADS), next_b[i]);
  }
  barrier();
}

Factors read_line(uvec2 thread, uint pair, uint k) {
  Factors f;
  [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) f.a[i] =
      tiles[pair + line(A_PITCH, k) + i * THREADS_M + thread.x];
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) f.b[j] =
      tiles[pair + B_START + line(B_PITCH, k) + j * THREADS_N + thread.y];
  return f;
}

// It goes up one column and down the next, so that neighbouring multiply-adds share an operand.
void multiply(Factors f) {
  [[unroll]] for (uint j = 0; j < 4 * BLOCKS_N; j++) {
    [[unroll]] for (uint turn = 0; turn < 4 * BLOCKS_M; turn++) {
      uint i = j % 2 == 1 ? turn : 4 * BLOCKS_M - 1 - turn, block = j / 4 * BLOCKS_M + i / 4;
      sums[block][j % 4][i % 4] =
          fma(f.a[i / 4][i % 4], f.b[j / 4][j % 4], sums[block][j % 4][i % 4]);
    }
  }
}

// The loops keep the program from being compiled many times over, and pick their values without an
// index that would move the sums out of registers.
void finish_blocks(uvec2 thread) {
  [[dont_unroll]] for (uint block = 0; block < sums.length(); block++) {
    mat4 values = sums[0];
    [[unroll]] for (uint i = 1; i < sums.length(); i++) {
      if (i == block) values = sums[i];
    }
    uint row = first_row + 4 * (block % BLOCKS_M * THREADS_M + thread.x);
    uint column = first_column + 4 * (block / BLOCKS_M * THREADS_N + thread.y);
    mat2x4 extras[4];
    [[unroll]] for (uint j = 0; j < 4; j++) extras[j] = load_extras(row, column + j);
    [[dont_unroll]] for (uint j = 0; j < 4; j++) {
      store_rows(row, column + j, finish(values[0], extras[0], p.constants));
      values = mat4(values[1], values[2], values[3], values[3]);
      extras = mat2x4[](extras[1], extras[2], extras[3], extras[3]);
    }
  }
}

void main() {
  if (!locate_tile()) return;
  // Runs of 32 threads cover 8 x 4 blocks, which needs the fewest distinct shared reads.
  uint id = gl_LocalInvocationID.x, run = id / 32, runs_m = THREADS_M / 8;
  uvec2 thread = uvec2(run % runs_m * 8 + id / 2 % 8, run / runs_m * 4 + id % 2 + id / 16 % 2 * 2);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = mat4(0.0);

  uint last = last_tile_start();
  fetch_tiles(last, false);
  stage_tiles(0);
  uint pair = 0;
  // Each line is read a step early, so a tile's last step hides the wait for the next one's first.
  Factors now = read_line(thread, 0, 0);
  for (uint start = k_begin; start < last; start += TILE_K) {
    fetch_tiles(start, true);
    [[unroll]] for (uint k = 1; k < TILE_K; k++) {
      Factors next = read_line(thread, pair, k);
      multiply(now);
      now = next;
    }
    if (PAIRS == 1) {
      barrier();
    } else {
      pair = PAIR - pair;
    }
    stage_tiles(pair);
    Factors next = read_line(thread, pair, 0);
    multiply(now);
    now = next;
  }
  [[dont_unroll]] for (uint k = 0; k < TILE_K; k++) multiply(read_line(thread, pair, k));
  finish_blocks(thread);
}
