// Attention with NVIDIA's second extension, or under CUDA. Pairs never leave the registers.
#extension GL_NV_cooperative_matrix2 : require
#define PAIR_PLANES 0
#include "attention_lines.glsl"

#define OWN(span) coopmat<HALF, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseA>
#define OTHER(rows, columns) coopmat<HALF, gl_ScopeSubgroup, rows, columns, gl_MatrixUseB>
#define SUMS(span) coopmat<float, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseAccumulator>
#define PAIRS SUMS(OTHERS)
const int ALONG_ROWS = gl_CooperativeMatrixReduceRowNV;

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

// The query and the key of a pair.
uvec2 pair_at(uint row, uint column) {
  uvec2 pair = uvec2(first_own + first_line() + row, first_other + column);
  return OWNS_KEYS ? pair.yx : pair;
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

float gradient(ELEMENT, const in float weight) {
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
    [[dont_flatten]] if (has_hidden_pairs(first_own + first_line(), ROWS)) {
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
    PAIRS weights = PAIRS(0.0), gradients = PAIRS(0.0);
    ADD_INNER_PRODUCTS(weights, key_side, KEY_SPAN, 0);
    ADD_INNER_PRODUCTS(gradients, value_side, VALUE_SPAN, VALUE_SIDE);
    coopMatPerElementNV(weights, weights, weight);
    coopMatPerElementNV(gradients, gradients, gradient, weights);
    [[dont_flatten]] if (has_hidden_pairs(first_own + first_line(), ROWS)) {
      coopMatPerElementNV(gradients, gradients, if_visible, 0.0);
      if (OWNS_KEYS) coopMatPerElementNV(weights, weights, if_visible, 0.0);
    }
    ADD_WEIGHTED(key_sums, gradients, KEY_SPAN, 0);
    if (!OWNS_KEYS) continue;
    if (DROPS) coopMatPerElementNV(weights, weights, if_kept);
    ADD_WEIGHTED(value_sums, weights, VALUE_SPAN, VALUE_SIDE);
  }
  STORE_SUMS(key_sums, p.gradient, KEY_WIDTH, KEY_SPAN, p.scale);
  if (OWNS_KEYS) STORE_SUMS(value_sums, p.value_gradient, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
}
