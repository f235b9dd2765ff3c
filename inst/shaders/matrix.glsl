// A product of halves on the tensor cores, with f32 sums. Tiles are staged as in tiled.glsl, but as
// raw bits: the host gives the factors' dtype as bf16, whichever HALF is.
#include "fragments.glsl"

const uint PATCH_M = BLOCKS_M * FRAGMENT_M, PATCH_N = BLOCKS_N * FRAGMENT_N; // of a subgroup
const uint SUBGROUPS_M = TILE_M / PATCH_M, SUBGROUPS_N = TILE_N / PATCH_N;
// In octets. The odd one spreads a fragment's lines over the banks.
const uint A_PITCH = (A_ALONG_K ? TILE_K : TILE_M) / 8 + 1;
const uint B_PITCH = (B_ALONG_K ? TILE_K : TILE_N) / 8 + 1;
const uint B_START = A_PITCH * (A_ALONG_K ? TILE_M : TILE_K);
const uint BUFFER_SIZE = B_START + B_PITCH * (B_ALONG_K ? TILE_N : TILE_K);
const uint A_OCTETS = TILE_M * TILE_K / 8, B_OCTETS = TILE_N * TILE_K / 8;
const uint A_LOADS = (A_OCTETS + GROUP_SIZE - 1) / GROUP_SIZE;
const uint B_LOADS = (B_OCTETS + GROUP_SIZE - 1) / GROUP_SIZE;
// The sums leave by the same memory, one column of fragments at a time.
const uint SUM_PITCH = TILE_M / 4 + 1, SUM_COLUMNS = SUBGROUPS_N * FRAGMENT_N;
const uint SUM_SIZE = SUM_PITCH * SUM_COLUMNS;

shared uvec4 tiles[BUFFER_SIZE > SUM_SIZE ? BUFFER_SIZE : SUM_SIZE];

// What is on its way, and what has arrived.
Octet next_a[A_LOADS], next_b[B_LOADS];
uvec4 ready_a[A_LOADS], ready_b[B_LOADS];
A_FRAGMENT a[BLOCKS_M];
B_FRAGMENT b[BLOCKS_N];
SUM_FRAGMENT sums[BLOCKS_M * BLOCKS_N];

// The (x, k) in a tile at which an octet starts.
uvec2 load_place(uint octet, bool along_k, uint extent) {
#ifdef PACKED
  // Neighbouring threads take neighbouring octets, which here are those of neighbouring pixels.
  if (along_k) return uvec2(octet % extent, octet / extent * 8);
  return uvec2(octet / TILE_K * 8, octet % TILE_K);
#else
  // Neighbouring threads take lines four apart, whose stores fall in different banks.
  uint line = octet / (TILE_K / 8);
  if (along_k) return uvec2(line / 8 * 8 + line % 2 * 4 + line % 8 / 2, octet % (TILE_K / 8) * 8);
  return uvec2(octet % (extent / 8) * 8, octet / (extent / 8));
#endif
}

uint staged_at(uvec2 place, bool along_k, uint pitch) {
  return along_k ? place.x * pitch + place.y / 8 : place.y * pitch + place.x / 8;
}

void fetch_tiles(uint start, bool inside) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 at = load_place(share(i) % A_OCTETS, A_ALONG_K, TILE_M);
    next_a[i] = fetch_octet_a(first_row + at.x, start, at.y, inside);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 at = load_place(share(i) % B_OCTETS, B_ALONG_K, TILE_N);
    next_b[i] = fetch_octet_b(first_column + at.x, start, at.y, inside);
  }
}

void receive_tiles() {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) ready_a[i] = settled(next_a[i]);
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) ready_b[i] = settled(next_b[i]);
}

uvec4 trimmed_octet(uvec4 octet, bool along_k, uint k) {
  uvec4 even = k + uvec4(0, 2, 4, 6) * uint(along_k), end = uvec4(k_end);
  return octet & (uvec4(lessThan(even, end)) * 0xffffu |
                  uvec4(lessThan(even + uint(along_k), end)) * 0xffff0000u);
}

void stage_tiles(uint start, bool inside) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 place = load_place(share(i), A_ALONG_K, TILE_M);
    if (share(i) >= A_OCTETS) continue;
    tiles[staged_at(place, A_ALONG_K, A_PITCH)] =
        inside ? ready_a[i] : trimmed_octet(ready_a[i], A_ALONG_K, start + place.y);
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 place = load_place(share(i), B_ALONG_K, TILE_N);
    if (share(i) >= B_OCTETS) continue;
    tiles[B_START + staged_at(place, B_ALONG_K, B_PITCH)] =
        inside ? ready_b[i] : trimmed_octet(ready_b[i], B_ALONG_K, start + place.y);
  }
}

void load_fragments(uvec2 subgroup, uint k) {
  [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
    uint at = staged_at(uvec2(subgroup.x * PATCH_M + i * FRAGMENT_M, k), A_ALONG_K, A_PITCH);
    if (A_ALONG_K) {
      coopMatLoad(a[i], tiles, at, A_PITCH, BY_ROWS);
    } else {
      coopMatLoad(a[i], tiles, at, A_PITCH, BY_COLUMNS);
    }
  }
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    uint at =
        B_START + staged_at(uvec2(subgroup.y * PATCH_N + j * FRAGMENT_N, k), B_ALONG_K, B_PITCH);
    if (B_ALONG_K) {
      coopMatLoad(b[j], tiles, at, B_PITCH, BY_COLUMNS);
    } else {
      coopMatLoad(b[j], tiles, at, B_PITCH, BY_ROWS);
    }
  }
}

void multiply_columns(uint first, uint end) {
  [[unroll]] for (uint j = first; j < end; j++) {
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      sums[j * BLOCKS_M + i] = coopMatMulAdd(a[i], b[j], sums[j * BLOCKS_M + i]);
    }
  }
}

// Of a tile's two steps, leaves the second one's fragments loaded.
void begin_tile(uvec2 subgroup) {
  load_fragments(subgroup, 0);
  multiply_columns(0, BLOCKS_N);
  load_fragments(subgroup, FRAGMENT_K);
}

// Other groups on the multiprocessor work while this one stages.
void multiply_in_turns(uvec2 subgroup, uint last) {
  barrier();
  for (uint k = k_begin; k < last; k += TILE_K) {
    fetch_tiles(k, true);
    begin_tile(subgroup);
    multiply_columns(0, BLOCKS_N);
    barrier();
    receive_tiles();
    stage_tiles(k, true);
    barrier();
  }
}

// A tall group is alone there. So it saves some multiplying for then, and fetches two tiles ahead,
// so that no thread waits for memory between the barriers. Its sum is always several tiles long.
void multiply_while_staging(uvec2 subgroup, uint last) {
  fetch_tiles(k_begin, true);
  receive_tiles();
  barrier();
  for (uint k = k_begin; k < last; k += TILE_K) {
    fetch_tiles(min(k + TILE_K, last - TILE_K), true);
    begin_tile(subgroup);
    barrier();
    stage_tiles(k, true);
    multiply_columns(0, BLOCKS_N - 1);
    barrier();
    multiply_columns(BLOCKS_N - 1, BLOCKS_N);
    receive_tiles();
  }
}

// The row and the column of one of the quads that leave together.
uvec2 output_place(uint block, uint quad) {
  uint y = quad / (TILE_M / 4);
  return uvec2(first_row + quad % (TILE_M / 4) * (OUT_ALIGNED ? 4 : 1),
               first_column + y / FRAGMENT_N * PATCH_N + block * FRAGMENT_N + y % FRAGMENT_N);
}

vec4 staged_sums(uint quad) {
  uint column = quad / (TILE_M / 4) * SUM_PITCH, row = quad % (TILE_M / 4);
  if (OUT_ALIGNED) return uintBitsToFloat(tiles[column + row]);
  uvec4 bits;
  [[unroll]] for (uint i = 0; i < 4; i++) {
    bits[i] = tiles[column + row / 4 + i * (ROW_STEP / 4)][row % 4];
  }
  return uintBitsToFloat(bits);
}

void finish_column(uvec2 subgroup, uint block) {
  const uint QUADS = SUM_COLUMNS * TILE_M / 4, SHARES = (QUADS + GROUP_SIZE - 1) / GROUP_SIZE;
  const uint TOGETHER = RESULT == 0 ? 1 : SHARES < 4 ? SHARES : 4;
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    if (j != block) continue;
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      uint at = subgroup.y * FRAGMENT_N * SUM_PITCH + (subgroup.x * PATCH_M + i * FRAGMENT_M) / 4;
      coopMatStore(sums[j * BLOCKS_M + i], tiles, at, SUM_PITCH, BY_COLUMNS);
    }
  }
  barrier();
  // A few quads a turn, to have their extras' loads in flight together.
  [[dont_unroll]] for (uint first = 0; first < SHARES; first += TOGETHER) {
    mat2x4 extras[TOGETHER];
    vec4 values[TOGETHER];
    [[unroll]] for (uint i = 0; i < TOGETHER; i++) {
      uint quad = share(first + i) % QUADS;
      uvec2 place = output_place(block, quad);
      extras[i] = load_extras(place.x, place.y);
      values[i] = staged_sums(quad);
    }
    [[unroll]] for (uint i = 0; i < TOGETHER; i++) values[i] =
        finish(values[i], extras[i], p.constants);
    [[unroll]] for (uint i = 0; i < TOGETHER; i++) {
      uvec2 place = output_place(block, share(first + i));
      if (QUADS % GROUP_SIZE == 0 || share(first + i) < QUADS)
        store_rows(place.x, place.y, values[i]);
    }
  }
  barrier();
}

void main() {
  if (!locate_tile()) return;
  uvec2 subgroup = uvec2(gl_SubgroupID % SUBGROUPS_M, gl_SubgroupID / SUBGROUPS_M);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = SUM_FRAGMENT(0.0);
  uint last = last_tile_start();
  fetch_tiles(last, false);
  receive_tiles();
  stage_tiles(last, false);
  if (SUBGROUPS_M * SUBGROUPS_N > 4) {
    multiply_while_staging(subgroup, last);
  } else {
    multiply_in_turns(subgroup, last);
  }
  begin_tile(subgroup);
  multiply_columns(0, BLOCKS_N);
  barrier();
  [[dont_unroll]] for (uint block = 0; block < BLOCKS_N; block++) finish_column(subgroup, block);
}
