// Attention on the tensor cores. A subgroup has ROWS own positions, and a matrix of pairs has a
// column for each of OTHERS. Scores count in powers of two, and so do the logs of the totals.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_NV_cooperative_matrix2 : require
#include "attention.glsl"

layout(constant_id = 12) const uint ROWS = 16;
layout(constant_id = 13) const uint OTHERS = 64;
// The widths, padded with zeros to what the units take.
layout(constant_id = 14) const uint KEY_SPAN = 16;
layout(constant_id = 15) const uint VALUE_SPAN = 16;

#define OWN(span) coopmat<HALF, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseA>
#define OTHER(rows, columns) coopmat<HALF, gl_ScopeSubgroup, rows, columns, gl_MatrixUseB>
#define SUMS(span) coopmat<float, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseAccumulator>
#define PAIRS SUMS(OTHERS)
const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor,
          BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor,
          ALONG_ROWS = gl_CooperativeMatrixReduceRowNV;

const float LOG2_E = 1.4426950408889634, BELOW_ALL_SCORES = -3.0e38;
// A staged line is one position: its octets in a tensor as wide as the keys, then in one as wide as
// the values. The odd one after them spreads the lines over the banks. Sums leave the same way.
const uint VALUE_SIDE = KEY_SPAN / 8, PITCH = VALUE_SIDE + VALUE_SPAN / 8 + 1;
const uint SUM_PITCH = (KEY_SPAN > VALUE_SPAN ? KEY_SPAN : VALUE_SPAN) / 4 + 1;
const uint LINES = TILE > OTHERS ? TILE : OTHERS;
const uint KEY_LOADS = (OTHERS * KEY_SPAN / 8 + GROUP_SIZE - 1) / GROUP_SIZE,
           LOADS = KEY_LOADS + (OTHERS * VALUE_SPAN / 8 + GROUP_SIZE - 1) / GROUP_SIZE;

layout(buffer_reference, std430, buffer_reference_align = 16) readonly buffer ReadOctets {
  uvec4 at[];
};

shared uvec4 lines[LINES * SUM_PITCH];
shared vec2 notes[LINES]; // the log of each staged query's total, and its overlap

uvec4 fetched[LOADS];
vec2 fetched_note;

uint first_line() { return gl_SubgroupID * ROWS; }

// Raw bits, which pass through f32 unchanged when they are read as bf16. Zeros past an edge.
uvec4 load_octet(uvec2 base, uint width, uint position, uint count, uint dimension) {
  if (position >= count || dimension >= width) return uvec4(0);
  uint at = position_at(position, count) * width + dimension, left = width - dimension;
  if (ALIGNED) return ReadOctets(base).at[at / 8];
  return uvec4(upper_halves(load_ragged(base, BF16, at, left)),
               left > 4 ? upper_halves(load_ragged(base, BF16, at + 4, left - 4)) : uvec2(0));
}

void stage_own(uvec2 base, uint width, uint span, uint side) {
  for (uint octet = gl_LocalInvocationID.x; octet < TILE * span / 8; octet += GROUP_SIZE) {
    uint line = octet / (span / 8), place = octet % (span / 8);
    lines[line * PITCH + side + place] =
        load_octet(base, width, first_own + line, own_count, 8 * place);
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
        load_octet(base, i < KEY_LOADS ? KEY_WIDTH : VALUE_WIDTH,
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
    if (place.x < OTHERS)
      lines[place.x * PITCH + (i < KEY_LOADS ? 0 : VALUE_SIDE) + place.y] = fetched[i];
  }
  if (OWNS_KEYS && gl_LocalInvocationID.x < OTHERS) notes[gl_LocalInvocationID.x] = fetched_note;
  fetch_others(first_other + OTHERS);
  barrier();
}

#define ADD_INNER_PRODUCTS(pairs, own, span, side)                                                 \
  {                                                                                                \
    OTHER(span, OTHERS) others;                                                                    \
    coopMatLoad(others, lines, side, PITCH, BY_COLUMNS);                                           \
    pairs = coopMatMulAdd(own, others, pairs);                                                     \
  }

#define ADD_WEIGHTED(sums, weights, span, side)                                                    \
  {                                                                                                \
    OTHER(OTHERS, span) others;                                                                    \
    coopMatLoad(others, lines, side, PITCH, BY_ROWS);                                              \
    sums = coopMatMulAdd(OWN(OTHERS)(weights), others, sums);                                      \
  }

#define STORE_SUMS(sums, base, width, span, factor)                                                \
  {                                                                                                \
    barrier();                                                                                     \
    coopMatStore(sums, lines, first_line() * SUM_PITCH, SUM_PITCH, BY_ROWS);                       \
    barrier();                                                                                     \
    store_lines(base, width, span, factor);                                                        \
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

// The query and the key of a pair.
uvec2 pair_at(uint row, uint column) {
  uvec2 pair = uvec2(first_own + first_line() + row, first_other + column);
  return OWNS_KEYS ? pair.yx : pair;
}

bool has_hidden_pairs() {
  uint first = first_own + first_line();
  bool crosses_diagonal =
      OWNS_KEYS ? first + ROWS > first_other + 1 : first_other + OTHERS > first + 1;
  return MASKED || first_other + OTHERS > other_count || CAUSAL && crosses_diagonal;
}

// What the matrices are reduced with, and what is done to their elements.
float larger(const in float a, const in float b) { return max(a, b); }
float plus(const in float a, const in float b) { return a + b; }
float either(const in float a, const in float b) { return a; }
#define ELEMENT const in uint row, const in uint column, const in float x

// Never fused with what follows, so that a huge score cancels against the peak that it gave.
float score(ELEMENT) {
  precise float scaled = x * (p.scale * LOG2_E);
  return scaled;
}

float if_visible(ELEMENT, const in float otherwise) {
  uvec2 pair = pair_at(row, column);
  return sees(pair.xxxx, pair.yyyy, MASK_AXES).x ? x : otherwise;
}

float if_kept(ELEMENT) {
  uvec2 pair = pair_at(row, column);
  return is_dropped(pair.xxxx, pair.yyyy).x ? 0.0 : x;
}

float at_least(ELEMENT, const in float least) { return max(x, least); }
float weight_below(ELEMENT, const in float peak) { return exp2(x - peak); }
float share_of(ELEMENT, const in float total) { return total == 0.0 ? 0.0 : x / total; }
float log_total(ELEMENT, const in float peak) { return x == 0.0 ? INFINITY : peak + log2(x); }

vec2 note_of(uint row, uint column) { return notes[OWNS_KEYS ? column : first_line() + row]; }
float weight(ELEMENT) { return exp2(score(row, column, x) - note_of(row, column).x); }

float slope(ELEMENT, const in float weight) {
  return weight * ((DROPS ? if_kept(row, column, x * p.keep_scale) : x) - note_of(row, column).y);
}

// A row's peak and total stand in each of its elements.
void attend() {
  OWN(KEY_SPAN) queries;
  stage_own(p.q, KEY_WIDTH, KEY_SPAN, 0);
  barrier();
  coopMatLoad(queries, lines, first_line() * PITCH, PITCH, BY_ROWS);
  SUMS(VALUE_SPAN) sums = SUMS(VALUE_SPAN)(0.0), factors;
  PAIRS peaks = PAIRS(BELOW_ALL_SCORES), totals = PAIRS(0.0);
  [[dont_unroll]] for (first_other = 0; first_other < others_end(); first_other += OTHERS) {
    advance();
    PAIRS weights = PAIRS(0.0), raised, corrections, added;
    ADD_INNER_PRODUCTS(weights, queries, KEY_SPAN, 0);
    coopMatPerElementNV(weights, weights, score);
    [[dont_flatten]] if (has_hidden_pairs()) {
      coopMatPerElementNV(weights, weights, if_visible, -INFINITY);
    }
    coopMatReduceNV(raised, weights, ALONG_ROWS, larger);
    coopMatPerElementNV(raised, raised, at_least, peaks);
    coopMatPerElementNV(corrections, peaks, weight_below, raised);
    coopMatPerElementNV(weights, weights, weight_below, raised);
    coopMatReduceNV(added, weights, ALONG_ROWS, plus);
    coopMatReduceNV(factors, corrections, ALONG_ROWS, either);
    peaks = raised;
    totals = totals * corrections + added;
    sums *= factors;
    if (DROPS) coopMatPerElementNV(weights, weights, if_kept);
    ADD_WEIGHTED(sums, weights, VALUE_SPAN, VALUE_SIDE);
  }
  coopMatReduceNV(factors, totals, ALONG_ROWS, either);
  coopMatPerElementNV(sums, sums, share_of, factors);
  STORE_SUMS(sums, p.y, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
  coopMatPerElementNV(totals, totals, log_total, peaks);
  SUMS(ROWS) logs;
  coopMatReduceNV(logs, totals, ALONG_ROWS, either);
  barrier();
  coopMatStore(logs, lines, first_line() * SUM_PITCH, SUM_PITCH, BY_ROWS);
  barrier();
  uint line = gl_LocalInvocationID.x;
  if (line < TILE && first_own + line < p.queries)
    p.log_totals.at[head * p.queries + first_own + line] =
        uintBitsToFloat(lines[line * SUM_PITCH].x);
}

void note_own_queries() {
  uint line = gl_LocalInvocationID.x, query = first_own + line;
  if (line >= TILE) return;
  float overlap = 0.0;
  for (uint octet = 0; octet < VALUE_SPAN / 8; octet++) {
    uvec4 g = lines[line * PITCH + VALUE_SIDE + octet],
          y = load_octet(p.y, VALUE_WIDTH, query, p.queries, 8 * octet);
    [[unroll]] for (uint i = 0; i < 4; i++) overlap +=
        dot(unpacked(g[i], TYPE), unpacked(y[i], TYPE));
  }
  notes[line] = vec2(p.log_totals.at[head * p.queries + min(query, p.queries - 1)], overlap);
  if (query < p.queries) p.overlaps.at[head * p.queries + query] = overlap;
}

void differentiate() {
  OWN(KEY_SPAN) key_side;
  OWN(VALUE_SPAN) value_side;
  stage_own(OWNS_KEYS ? p.k : p.q, KEY_WIDTH, KEY_SPAN, 0);
  stage_own(OWNS_KEYS ? p.v : p.g, VALUE_WIDTH, VALUE_SPAN, VALUE_SIDE);
  barrier();
  coopMatLoad(key_side, lines, first_line() * PITCH, PITCH, BY_ROWS);
  coopMatLoad(value_side, lines, first_line() * PITCH + VALUE_SIDE, PITCH, BY_ROWS);
  if (!OWNS_KEYS) note_own_queries();
  SUMS(KEY_SPAN) key_sums = SUMS(KEY_SPAN)(0.0);
  SUMS(VALUE_SPAN) value_sums = SUMS(VALUE_SPAN)(0.0);
  [[dont_unroll]] for (first_other = others_begin(); first_other < others_end();
                       first_other += OTHERS) {
    advance();
    PAIRS weights = PAIRS(0.0), slopes = PAIRS(0.0);
    ADD_INNER_PRODUCTS(weights, key_side, KEY_SPAN, 0);
    ADD_INNER_PRODUCTS(slopes, value_side, VALUE_SPAN, VALUE_SIDE);
    coopMatPerElementNV(weights, weights, weight);
    coopMatPerElementNV(slopes, slopes, slope, weights);
    [[dont_flatten]] if (has_hidden_pairs()) {
      coopMatPerElementNV(slopes, slopes, if_visible, 0.0);
      if (OWNS_KEYS) coopMatPerElementNV(weights, weights, if_visible, 0.0);
    }
    ADD_WEIGHTED(key_sums, slopes, KEY_SPAN, 0);
    if (!OWNS_KEYS) continue;
    if (DROPS) coopMatPerElementNV(weights, weights, if_kept);
    ADD_WEIGHTED(value_sums, weights, VALUE_SPAN, VALUE_SIDE);
  }
  STORE_SUMS(key_sums, p.slope, KEY_WIDTH, KEY_SPAN, p.scale);
  if (OWNS_KEYS) STORE_SUMS(value_sums, p.value_slope, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
}

void main() {
  if (!locate_own()) return;
  fetch_others(others_begin());
  if (FORM == FORWARD) {
    attend();
  } else {
    differentiate();
  }
}
