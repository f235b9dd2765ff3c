// What both kinds of attention on the tensor cores share: how positions pass through shared memory.
// A subgroup has ROWS own positions, and a matrix of pairs has a column for each of OTHERS. Scores
// count in powers of two, and so do the logs of the totals.
#include "tensor_cores.glsl"
#include "attention.glsl"
#include "warpgroups.glsl"

layout(constant_id = 12) const uint ROWS = 16;
layout(constant_id = 13) const uint OTHERS = 64;
// The widths, padded with zeros to what the units take.
layout(constant_id = 14) const uint KEY_SPAN = 16;
layout(constant_id = 15) const uint VALUE_SPAN = 16;
layout(constant_id = 19) const bool IN_WORDS = false; // every position of every input starts one

const float LOG2_E = 1.4426950408889634, BELOW_ALL_SCORES = -3.0e38;
// A staged line is one position: its octets in a tensor as wide as the keys, then in one as wide as
// the values. The odd one after them spreads the lines over the banks. Sums leave the same way.
const uint VALUE_SIDE = KEY_SPAN / 8, PITCH = VALUE_SIDE + VALUE_SPAN / 8 + 1;
const uint WIDEST_SPAN = KEY_SPAN > VALUE_SPAN ? KEY_SPAN : VALUE_SPAN;
const uint SUM_PITCH = WIDEST_SPAN / 4 + 1;
const uint LINES = TILE > OTHERS ? TILE : OTHERS;
const uint KEY_LOADS = (OTHERS * KEY_SPAN / 8 + GROUP_SIZE - 1) / GROUP_SIZE,
           LOADS = KEY_LOADS + (OTHERS * VALUE_SPAN / 8 + GROUP_SIZE - 1) / GROUP_SIZE;

layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer ReadOctets {
  uvec4 at[];
};

// Past the staged others lie PAIR_PLANES matrices of pairs, with a line for each own position.
const uint PAIR_PITCH = OTHERS / 4 + 1, FIRST_PAIR = OTHERS * PITCH;
// For warpgroups, the others lie in planes, and the own lines stay past them.
const uint PLANE = OTHERS + 1, FIRST_OWN = BY_WARPGROUPS ? PLANE * (PITCH - 1) : 0;
const uint OWN_PITCH = BY_WARPGROUPS && FORM == FORWARD ? VALUE_SIDE + 1 : PITCH;
const uint STAGED_END =
    BY_WARPGROUPS ? FIRST_OWN + TILE * OWN_PITCH : FIRST_PAIR + PAIR_PLANES * TILE * PAIR_PITCH;

shared uvec4 lines[LINES * SUM_PITCH > STAGED_END ? LINES * SUM_PITCH : STAGED_END];
shared vec2 notes[LINES]; // the log of each staged query's total, and its overlap

vec2 fetched_note;

uint first_line() { return gl_SubgroupID * ROWS; }
uint own_at(uint line, uint octet) { return FIRST_OWN + line * OWN_PITCH + octet; }
uint other_at(uint line, uint octet) {
  return BY_WARPGROUPS ? octet * PLANE + line : line * PITCH + octet;
}

Octet fetched[LOADS];

// Zeros past an edge, but for those halves beyond the width that settled() clears.
Octet fetch_octet(uvec2 base, uint width, uint position, uint count, uint dimension) {
  if (position >= count || dimension >= width) return Octet(uvec4(0), 0, 0);
  uint at = position_at(position, count) * width + dimension;
  if (ALIGNED) return Octet(ReadOctets(base).at[at / 8], 0, 0);
  at = half_index(base, at);
  uvec4 later = min(at / 2 + uvec4(1, 2, 3, 4), (at + width - dimension - 1) / 2);
  Words words = word_base(base);
  return Octet(uvec4(words.at[at / 2], words.at[later.x], words.at[later.y], words.at[later.z]),
               IN_WORDS ? 0 : words.at[later.w], IN_WORDS ? 0 : at % 2 * 16);
}

uvec4 settled(Octet o, uint width, uint dimension) {
  if (ALIGNED) return o.words;
  uvec4 even = dimension + uvec4(0, 2, 4, 6);
  return settled(o) & (uvec4(lessThan(even, uvec4(width))) * 0xffffu |
                       uvec4(lessThan(even + 1, uvec4(width))) * 0xffff0000u);
}

uvec4 load_octet(uvec2 base, uint width, uint position, uint count, uint dimension) {
  return settled(fetch_octet(base, width, position, count, dimension), width, dimension);
}

void stage_own(uvec2 base, uint width, uint span, uint side) {
  const uint SHARES = (TILE * WIDEST_SPAN / 8 + GROUP_SIZE - 1) / GROUP_SIZE;
  Octet own[SHARES];
  [[unroll]] for (uint i = 0; i < SHARES; i++) {
    uint octet = gl_LocalInvocationID.x + i * GROUP_SIZE, line = octet / (span / 8);
    own[i] = fetch_octet(base, width, line < TILE ? first_own + line : own_count, own_count,
                         octet % (span / 8) * 8);
  }
  [[unroll]] for (uint i = 0; i < SHARES; i++) {
    uint octet = gl_LocalInvocationID.x + i * GROUP_SIZE;
    uint line = octet / (span / 8), place = octet % (span / 8);
    if (line < TILE) lines[own_at(line, side + place)] = settled(own[i], width, 8 * place);
  }
}

// The line, and the octet within its side.
uvec2 place_of_load(uint load) {
  uint octets = (load < KEY_LOADS ? KEY_SPAN : VALUE_SPAN) / 8;
  uint share = gl_LocalInvocationID.x % GROUP_SIZE +
               (load < KEY_LOADS ? load : load - KEY_LOADS) * GROUP_SIZE;
  return uvec2(share / octets, share % octets);
}

void fetch_others(uint first) {
  [[unroll]] for (uint i = 0; i < LOADS; i++) {
    uvec2 place = place_of_load(i);
    uvec2 base = i < KEY_LOADS ? (OWNS_KEYS ? p.q : p.k) : (OWNS_KEYS ? p.g : p.v);
    fetched[i] =
        fetch_octet(base, i < KEY_LOADS ? KEY_WIDTH : VALUE_WIDTH,
                    place.x < OTHERS ? first + place.x : other_count, other_count, 8 * place.y);
  }
  if (!OWNS_KEYS) return;
  uint query = head * p.queries + min(first + gl_LocalInvocationID.x % OTHERS, p.queries - 1);
  fetched_note = vec2(p.log_totals.at[query], p.overlaps.at[query]);
}

// Stages the tile that was fetched, and sets off the loads of the next.
void advance() {
  barrier();
  [[unroll]] for (uint i = 0; i < LOADS; i++) {
    uvec2 place = place_of_load(i);
    uvec4 octet = settled(fetched[i], i < KEY_LOADS ? KEY_WIDTH : VALUE_WIDTH, 8 * place.y);
    if (place.x < OTHERS)
      lines[other_at(place.x, (i < KEY_LOADS ? 0 : VALUE_SIDE) + place.y)] = octet;
  }
  if (OWNS_KEYS && gl_LocalInvocationID.x < OTHERS) notes[gl_LocalInvocationID.x] = fetched_note;
  if (BY_WARPGROUPS) publish_to_warpgroups();
  fetch_others(first_other + OTHERS);
  barrier();
}

void store_lines(uvec2 base, uint width, uint span, float factor) {
  for (uint quad = gl_LocalInvocationID.x; quad < TILE * span / 4; quad += GROUP_SIZE) {
    uint line = quad / (span / 4), dimension = quad % (span / 4) * 4;
    if (first_own + line >= own_count || dimension >= width) continue;
    uint at = position_at(first_own + line, own_count) * width + dimension;
    vec4 value = factor * uintBitsToFloat(lines[line * SUM_PITCH + dimension / 4]);
    if (ALIGNED) {
      store_quad(base, TYPE, at / 4, value);
    } else {
      store_run(base, TYPE, at, width - dimension, value);
    }
  }
}

void note_own_queries() {
  uint line = gl_LocalInvocationID.x, query = first_own + line;
  if (line >= TILE) return;
  float overlap = 0.0;
  [[unroll]] for (uint octet = 0; octet < VALUE_SPAN / 8; octet++) {
    uvec4 g = lines[own_at(line, VALUE_SIDE + octet)],
          y = load_octet(p.y, VALUE_WIDTH, query, p.queries, 8 * octet);
    [[unroll]] for (uint i = 0; i < 4; i++) overlap +=
        dot(unpacked(g[i], TYPE), unpacked(y[i], TYPE));
  }
  notes[line] = vec2(p.log_totals.at[head * p.queries + min(query, p.queries - 1)], overlap);
  if (query < p.queries) p.overlaps.at[head * p.queries + query] = overlap;
}

shared uint key_bounds[2];
uint first_masked = 0;

// A mask that is the same for all queries is mostly padding. The keys before that need no tests,
// and those in it no visit.
void find_padding() {
  if (gl_LocalInvocationID.x < 2) key_bounds[gl_LocalInvocationID.x] = 0;
  barrier();
  uvec4 from_end = uvec4(0), ends = uvec4(0);
  for (uint first = 4 * gl_LocalInvocationID.x; first < p.keys; first += 4 * GROUP_SIZE) {
    uvec4 keys = min(first + LANES, p.keys - 1);
    bvec4 is_seen = sees(uvec4(p.queries - 1), keys, MASK_AXES);
    from_end = max(from_end, mix(p.keys - keys, uvec4(0), is_seen));
    ends = max(ends, mix(uvec4(0), keys + 1, is_seen));
  }
  atomicMax(key_bounds[0], max(max(from_end.x, from_end.y), max(from_end.z, from_end.w)));
  atomicMax(key_bounds[1], max(max(ends.x, ends.y), max(ends.z, ends.w)));
  barrier();
  first_masked = p.keys - key_bounds[0];
  end_of_keys = key_bounds[1];
}

// Whether some of these own positions may not meet some of the staged others.
bool has_hidden_pairs(uint first, uint count) {
  bool crosses_diagonal =
      OWNS_KEYS ? first + count > first_other + 1 : first_other + OTHERS > first + 1;
  bool meets_mask = MASKED && (OWNS_KEYS ? first + count : first_other + OTHERS) > first_masked;
  return meets_mask || first_other + OTHERS > other_count || CAUSAL && crosses_diagonal;
}

void attend();
void differentiate();

void main() {
  if (!locate_own()) return;
  fetch_others(others_begin());
  if (MASKED && (MASK_AXES & 2) == 0) find_padding();
  if (FORM == FORWARD) {
    attend();
  } else {
    differentiate();
  }
}
