// A product of halves on the matrix units, with f32 sums. Tiles are staged as in tiled.glsl, but as
// raw bits: the host gives the factors' dtype as bf16, whichever HALF is.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(constant_id = 13) const uint FRAGMENT_M = 16;
layout(constant_id = 14) const uint FRAGMENT_N = 16;
layout(constant_id = 15) const uint FRAGMENT_K = 16;
layout(constant_id = 41) const uint GUARD = 0;
layout(constant_id = 43) const uint BUFFERS = 1;
layout(constant_id = 44) const uint ORDER = 0;

#define A_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define B_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define SUM_FRAGMENT coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;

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

shared uvec4 tiles[BUFFERS * BUFFER_SIZE > SUM_SIZE ? BUFFERS * BUFFER_SIZE : SUM_SIZE];

uvec4 next_a[A_LOADS], next_b[B_LOADS];
SUM_FRAGMENT sums[BLOCKS_M * BLOCKS_N];

uint share(uint i) { return gl_LocalInvocationID.x % GROUP_SIZE + i * GROUP_SIZE; }

// The (x, k) in a tile at which an octet starts.
uvec2 load_place(uint octet, bool along_k, uint extent) {
  if (along_k) return uvec2(octet / (TILE_K / 8), octet % (TILE_K / 8) * 8);
  return uvec2(octet % (extent / 8) * 8, octet / (extent / 8));
}

uint staged_at(uvec2 place, bool along_k, uint pitch) {
  return along_k ? place.x * pitch + place.y / 8 : place.y * pitch + place.x / 8;
}

void fetch_tiles(uint k) {
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uvec2 at = load_place(share(i), A_ALONG_K, TILE_M) + uvec2(first_row, k);
    uvec2 rest = at + (A_ALONG_K ? uvec2(0, 4) : uvec2(4, 0));
    next_a[i] = A_RUN == 8 ? fetch_octet_a(at.x, at.y)
                           : uvec4(upper_halves(fetch_a(at.x, at.y)), upper_halves(fetch_a(rest.x, rest.y)));
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uvec2 at = load_place(share(i), B_ALONG_K, TILE_N) + uvec2(first_column, k);
    uvec2 rest = at + (B_ALONG_K ? uvec2(0, 4) : uvec2(4, 0));
    next_b[i] = B_RUN == 8 ? fetch_octet_b(at.x, at.y)
                           : uvec4(upper_halves(fetch_b(at.x, at.y)), upper_halves(fetch_b(rest.x, rest.y)));
  }
}

uvec4 trimmed_octet(uvec4 octet, bool along_k, uint k) {
  uvec4 even = k + uvec4(0, 2, 4, 6) * uint(along_k), end = uvec4(k_end);
  return octet & (uvec4(lessThan(even, end)) * 0xffffu |
                  uvec4(lessThan(even + uint(along_k), end)) * 0xffff0000u);
}

void stage_tiles(uint start, uint k) {
  if (GUARD != 2 && k + TILE_K > k_end) {
    [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
      next_a[i] = trimmed_octet(next_a[i], A_ALONG_K, k + load_place(share(i), A_ALONG_K, TILE_M).y);
    }
    [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
      next_b[i] = trimmed_octet(next_b[i], B_ALONG_K, k + load_place(share(i), B_ALONG_K, TILE_N).y);
    }
  }
  [[unroll]] for (uint i = 0; i < A_LOADS; i++) {
    uint at = staged_at(load_place(share(i), A_ALONG_K, TILE_M), A_ALONG_K, A_PITCH);
    if (share(i) < A_OCTETS) tiles[start + at] = next_a[i];
  }
  [[unroll]] for (uint i = 0; i < B_LOADS; i++) {
    uint at = staged_at(load_place(share(i), B_ALONG_K, TILE_N), B_ALONG_K, B_PITCH);
    if (share(i) < B_OCTETS) tiles[start + B_START + at] = next_b[i];
  }
}

void multiply_step(uint start, uvec2 subgroup, uint k) {
  A_FRAGMENT a[BLOCKS_M];
  [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
    uint at = start + staged_at(uvec2(subgroup.x * PATCH_M + i * FRAGMENT_M, k), A_ALONG_K, A_PITCH);
    if (A_ALONG_K) {
      coopMatLoad(a[i], tiles, at, A_PITCH, BY_ROWS);
    } else {
      coopMatLoad(a[i], tiles, at, A_PITCH, BY_COLUMNS);
    }
  }
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    B_FRAGMENT b;
    uint at = start + B_START + staged_at(uvec2(subgroup.y * PATCH_N + j * FRAGMENT_N, k), B_ALONG_K, B_PITCH);
    if (B_ALONG_K) {
      coopMatLoad(b, tiles, at, B_PITCH, BY_COLUMNS);
    } else {
      coopMatLoad(b, tiles, at, B_PITCH, BY_ROWS);
    }
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      sums[j * BLOCKS_M + i] = coopMatMulAdd(a[i], b, sums[j * BLOCKS_M + i]);
    }
  }
}

void multiply_tiles(uint start, uvec2 subgroup) {
  if (ORDER == 2) {
    [[dont_unroll]] for (uint k = 0; k < TILE_K; k += FRAGMENT_K) multiply_step(start, subgroup, k);
    return;
  }
  [[unroll]] for (uint k = 0; k < TILE_K; k += FRAGMENT_K) multiply_step(start, subgroup, k);
}

void finish_column(uvec2 subgroup, uint block) {
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    if (j != block) continue;
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      uint at = subgroup.y * FRAGMENT_N * SUM_PITCH + (subgroup.x * PATCH_M + i * FRAGMENT_M) / 4;
      coopMatStore(sums[j * BLOCKS_M + i], tiles, at, SUM_PITCH, BY_COLUMNS);
    }
  }
  barrier();
  [[dont_unroll]] for (uint quad = share(0); quad < SUM_COLUMNS * TILE_M / 4; quad += GROUP_SIZE) {
    uint x = quad % (TILE_M / 4), y = quad / (TILE_M / 4), row = first_row + 4 * x;
    uint column = first_column + y / FRAGMENT_N * PATCH_N + block * FRAGMENT_N + y % FRAGMENT_N;
    load_extras(row, column);
    store_rows(row, column, finish(uintBitsToFloat(tiles[y * SUM_PITCH + x]), p.constants));
  }
  barrier();
}

void main() {
  if (!locate_tile()) return;
  uvec2 subgroup = uvec2(gl_SubgroupID % SUBGROUPS_M, gl_SubgroupID / SUBGROUPS_M);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = SUM_FRAGMENT(0.0);
  fetch_tiles(k_begin);
  if (BUFFERS == 2) {
    uint start = 0;
    stage_tiles(0, k_begin);
    barrier();
    for (uint k = k_begin + TILE_K; k < k_end + TILE_K; k += TILE_K) {
      if (GUARD == 0 || k < k_end) fetch_tiles(k);
      multiply_tiles(start, subgroup);
      start = BUFFER_SIZE - start;
      stage_tiles(start, k);
      barrier();
    }
  } else if (ORDER == 3) {
    for (uint k = k_begin; k < k_end; k += TILE_K) {
      fetch_tiles(k);
      barrier();
      stage_tiles(0, k);
      barrier();
      multiply_tiles(0, subgroup);
    }
    barrier();
  } else {
    for (uint k = k_begin; k < k_end; k += TILE_K) {
      stage_tiles(0, k);
      barrier();
      if (GUARD == 0 || k + TILE_K < k_end) fetch_tiles(k + TILE_K);
      multiply_tiles(0, subgroup);
      barrier();
    }
  }
  [[dont_unroll]] for (uint block = 0; block < BLOCKS_N; block++) finish_column(subgroup, block);
}
