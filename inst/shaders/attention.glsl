// What the kernels of flash attention and its gradients share. A group owns a tile of queries, or
// of keys, and visits the tiles of the other kind in turn; scores exist only in registers.
#include "math.glsl"
#define WORD uint
#define WORDS uvec4
#include "scramble.def"

const uint FORWARD = 0, TO_QUERIES = 1, TO_KEYS = 2;
layout(constant_id = 1) const uint FORM = FORWARD;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint TILE = 32; // the own positions
layout(constant_id = 4) const uint KEY_WIDTH = 1;
layout(constant_id = 5) const uint VALUE_WIDTH = 1;
layout(constant_id = 6) const bool INTERLEAVED = false; // the heads of one position lie together
layout(constant_id = 7) const bool CAUSAL = false;
layout(constant_id = 8) const bool MASKED = false;
layout(constant_id = 9) const uint MASK_AXES = 0; // a bit for each along which it varies
layout(constant_id = 10) const bool DROPS = false;
layout(constant_id = 11) const
    bool ALIGNED = false; // every position of every input is whole vectors

layout(push_constant) uniform Arguments {
  uvec2 q, k, v, y, g, mask;
  uvec2 gradient, value_gradient;    // of the own positions
  Floats log_totals, overlaps; // for each query; an overlap is the sum of g * y
  Words seed;
  uint queries, keys, heads, head_count; // the last counts the heads of all samples
  uint drop_below;
  float scale, keep_scale;
  ROUND;
  FIRST_GROUP;
} p;

const bool OWNS_KEYS = FORM == TO_KEYS;
const uvec4 LANES = uvec4(0, 1, 2, 3);

uint head, first_own, first_other, own_count, other_count;
uint end_of_keys; // none from here on is seen

// Finds this group's tile; false if it has none.
bool locate_own() {
  own_count = OWNS_KEYS ? p.keys : p.queries;
  other_count = OWNS_KEYS ? p.queries : p.keys;
  end_of_keys = p.keys;
  uint group = p.first_group + group_index();
  uint tiles = (own_count + TILE - 1) / TILE, tile = group / p.head_count;
  // Under a causal mask the last queries and the first keys have most to do, so they go first.
  first_own = (OWNS_KEYS ? tile : tiles - 1 - tile) * TILE;
  head = group % p.head_count;
  return tile < tiles;
}

uint others_begin() { return CAUSAL && OWNS_KEYS ? first_own : 0; }

uint others_end() {
  if (OWNS_KEYS) return first_own < end_of_keys ? other_count : 0;
  return CAUSAL ? min(end_of_keys, first_own + TILE) : end_of_keys;
}

uint position_at(uint position, uint count) {
  if (!INTERLEAVED) return head * count + position;
  return (head / p.heads * count + position) * p.heads + head % p.heads;
}

// The axes are an argument, since some tools misfold a constant expression of vectors.
bvec4 sees(uvec4 query, uvec4 key, uint mask_axes) {
  uvec4 seen = uvec4(lessThan(query, uvec4(p.queries))) & uvec4(lessThan(key, uvec4(p.keys)));
  if (CAUSAL) seen &= uvec4(lessThanEqual(key, query));
  if (MASKED) {
    uvec4 varies = uvec4(mask_axes) >> LANES & 1u,
          extent = 1u + varies * (uvec4(p.keys, p.queries, p.heads, 1) - 1u);
    uint plane = varies.z * (head % p.heads) + varies.w * (head / p.heads) * extent.z;
    uvec4 at = varies.x * key + extent.x * (varies.y * query + extent.y * plane);
    seen &= uvec4(notEqual(load_lanes(p.mask, TYPE, seen * at), vec4(0.0)));
  }
  return bvec4(seen);
}

bvec4 is_dropped(uvec4 query, uvec4 key) {
  uvec4 draw = pair_draw(head * p.queries + query, key, p.seed.at[0], p.seed.at[1]);
  return lessThan(draw, uvec4(p.drop_below));
}
