// The operands of a matrix product.
#include "product.glsl"

layout(push_constant) uniform Arguments {
  uvec2 out_address, a_address, b_address, extra_address[2];
  // With extras there is one batch axis, and their strides along it take the second one's place.
  uvec2 extra_strides[2], a_batch_strides, b_batch_strides;
  uint m, n, k, a_lead, b_lead;
  uint inner_batch, batch;
  uint k_part; // a long sum is cut into parts this long, each with an output of its own
  uint group_count;
  float constants[4];
  FIRST_GROUP;
} p;

// One matrix and one part need no divisions, which are much of a small kernel's time.
layout(constant_id = 35) const bool IS_SINGLE = false;
// One bit for each extra whose rows lie in aligned quads.
layout(constant_id = 36) const uint EXTRAS_ALIGNED = 0;

uvec2 out_base, a_base, b_base, extra_offsets;

bool locate_tile() {
  uint rest = p.first_group + group_index();
  if (rest >= p.group_count) return false;
  uint tiles_m = (p.m + TILE_M - 1) / TILE_M, tiles_n = (p.n + TILE_N - 1) / TILE_N;
  first_row = rest % tiles_m * TILE_M;
  rest /= tiles_m;
  first_column = (IS_SINGLE ? rest : rest % tiles_n) * TILE_N;
  rest = IS_SINGLE ? 0 : rest / tiles_n;
  uint matrix = IS_SINGLE ? 0 : rest % p.batch;
  uvec2 place = IS_SINGLE ? uvec2(0) : uvec2(matrix % p.inner_batch, matrix / p.inner_batch);
  uvec2 a_offsets = place * p.a_batch_strides, b_offsets = place * p.b_batch_strides;
  out_base = advanced_by(p.out_address, OUT_TYPE, rest * p.m * p.n);
  a_base = advanced_by(p.a_address, FACTOR_TYPE, a_offsets.x + a_offsets.y);
  b_base = advanced_by(p.b_address, FACTOR_TYPE, b_offsets.x + b_offsets.y);
  extra_offsets = matrix * uvec2(p.a_batch_strides.y, p.b_batch_strides.y);
  k_begin = IS_SINGLE ? 0 : rest / p.batch * p.k_part;
  k_end = min(p.k, k_begin + p.k_part);
  return true;
}

vec4 fetch_a(uint row, uint start, uint k, bool inside) {
  return fetch_plain(a_base, p.a_lead, A_ALONG_K, A_RUN, p.m, row, start, k, inside);
}

vec4 fetch_b(uint column, uint start, uint k, bool inside) {
  return fetch_plain(b_base, p.b_lead, B_ALONG_K, B_RUN, p.n, column, start, k, inside);
}

// No load goes past the aligned bytes that hold the matrix's last element.
Octet fetch_octet(uvec2 base, uint lead, bool along_k, uint run, uint extent, uint x, uint start,
                  uint k, bool inside) {
  uint at = run_place(lead, along_k, run, extent, x, start, k, inside);
  if (run == 8) return whole_octet(Octets(base).at[at]);
  uint last = along_k ? (extent - 1) * lead + p.k - 1 : (p.k - 1) * lead + extent - 1;
  if (run == 4)
    return whole_octet(uvec4(Pairs(base).at[at], Pairs(base).at[min(at + 1, last / 4)]));
  at = half_index(base, at);
  uvec4 later = min(at / 2 + uvec4(1, 2, 3, 4), half_index(base, last) / 2);
  Words words = word_base(base);
  return Octet(uvec4(words.at[at / 2], words.at[later.x], words.at[later.y], words.at[later.z]),
               words.at[later.w], at % 2 * 16);
}

Octet fetch_octet_a(uint row, uint start, uint k, bool inside) {
  return fetch_octet(a_base, p.a_lead, A_ALONG_K, A_RUN, p.m, row, start, k, inside);
}

Octet fetch_octet_b(uint column, uint start, uint k, bool inside) {
  return fetch_octet(b_base, p.b_lead, B_ALONG_K, B_RUN, p.n, column, start, k, inside);
}

vec4 load_extra(uint extra, uint row, uint column) {
  uvec2 base = p.extra_address[extra], strides = p.extra_strides[extra];
  uint type = TYPES >> 6 + 3 * extra & 7;
  uint first = extra_offsets[extra] + min(column, p.n - 1) * strides.y;
  if (ROW_STEP == 1 && (EXTRAS_ALIGNED >> extra & 1) != 0)
    return load_quad(base, type, (first + min(row, p.m - 4)) / 4);
  return load_lanes(base, type, first + min(rows_from(row), p.m - 1) * strides.x);
}

void store_rows(uint row, uint column, vec4 value) {
  if (row >= p.m || column >= p.n) return;
  if (OUT_ALIGNED) {
    store_quad(out_base, OUT_TYPE, (column * p.m + row) / 4, value);
  } else {
    store_column(out_base, column * p.m, row, p.m, value);
  }
}
