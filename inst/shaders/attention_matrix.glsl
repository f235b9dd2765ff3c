// Attention with NVIDIA's second extension, or under CUDA. Pairs never leave the registers.
#extension GL_NV_cooperative_matrix2 : require
#define PAIR_PLANES 0
#include "attention_lines.glsl"

#define OWN(span) coopmat<HALF, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseA>
#define OTHER(rows, columns) coopmat<HALF, gl_ScopeSubgroup, rows, columns, gl_MatrixUseB>
#define SUMS(span) coopmat<float, gl_ScopeSubgroup, ROWS, span, gl_MatrixUseAccumulator>
#define PAIRS SUMS(OTHERS)
const int ALONG_ROWS = gl_CooperativeMatrixReduceRowNV;

// One side of the own lines, and the two products with that side of the staged others.
#define PRODUCTS(side, span, first)                                                                \
  OWN(span) own_##side;                                                                            \
  void load_own_##side() {                                                                         \
    coopMatLoad(own_##side, lines, own_at(first_line(), first), OWN_PITCH, BY_ROWS);               \
  }                                                                                                \
  WARPGROUP_PRODUCT(warpgroup_product_with_##side, OWN(span), PAIRS)                               \
  WARPGROUP_PRODUCT(warpgroup_product_of_##side, OWN(OTHERS), SUMS(span))                          \
  PAIRS inner_products_of_##side() {                                                               \
    if (BY_WARPGROUPS) {                                                                           \
      load_own_##side();                                                                           \
      return warpgroup_product_with_##side(own_##side, first * PLANE, PLANE, true, true,           \
                                           PAIRS(0.0));                                            \
    }                                                                                              \
    OTHER(span, OTHERS) others;                                                                    \
    coopMatLoad(others, lines, first, PITCH, BY_COLUMNS);                                          \
    return coopMatMulAdd(own_##side, others, PAIRS(0.0));                                          \
  }                                                                                                \
  SUMS(span) plus_weighted_##side(const SUMS(span) sums, const PAIRS weights) {                    \
    OWN(OTHERS) factors = OWN(OTHERS)(weights);                                                    \
    if (BY_WARPGROUPS)                                                                             \
      return warpgroup_product_of_##side(factors, first * PLANE, PLANE, false, true, sums);        \
    OTHER(OTHERS, span) others;                                                                    \
    coopMatLoad(others, lines, first, PITCH, BY_ROWS);                                             \
    return coopMatMulAdd(factors, others, sums);                                                   \
  }
PRODUCTS(keys, KEY_SPAN, 0)
PRODUCTS(values, VALUE_SPAN, VALUE_SIDE)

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
  stage_own(p.q, KEY_WIDTH, KEY_SPAN, 0);
  barrier();
  if (!BY_WARPGROUPS) load_own_keys();
  SUMS(VALUE_SPAN) sums = SUMS(VALUE_SPAN)(0.0), factors;
  PAIRS peaks = PAIRS(BELOW_ALL_SCORES), totals = PAIRS(0.0);
  [[dont_unroll]] for (first_other = 0; first_other < others_end(); first_other += OTHERS) {
    advance();
    PAIRS weights = inner_products_of_keys(), raised, corrections, added;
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
    sums = plus_weighted_values(sums, weights);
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
  stage_own(OWNS_KEYS ? p.k : p.q, KEY_WIDTH, KEY_SPAN, 0);
  stage_own(OWNS_KEYS ? p.v : p.g, VALUE_WIDTH, VALUE_SPAN, VALUE_SIDE);
  barrier();
  if (!BY_WARPGROUPS) load_own_keys(), load_own_values();
  if (!OWNS_KEYS) note_own_queries();
  SUMS(KEY_SPAN) key_sums = SUMS(KEY_SPAN)(0.0);
  SUMS(VALUE_SPAN) value_sums = SUMS(VALUE_SPAN)(0.0);
  [[dont_unroll]] for (first_other = others_begin(); first_other < others_end();
                       first_other += OTHERS) {
    advance();
    PAIRS weights = inner_products_of_keys(), gradients = inner_products_of_values();
    coopMatPerElementNV(weights, weights, weight);
    coopMatPerElementNV(gradients, gradients, gradient, weights);
    [[dont_flatten]] if (has_hidden_pairs(first_own + first_line(), ROWS)) {
      coopMatPerElementNV(gradients, gradients, if_visible, 0.0);
      if (OWNS_KEYS) coopMatPerElementNV(weights, weights, if_visible, 0.0);
    }
    key_sums = plus_weighted_keys(key_sums, gradients);
    if (!OWNS_KEYS) continue;
    if (DROPS) coopMatPerElementNV(weights, weights, if_kept);
    value_sums = plus_weighted_values(value_sums, weights);
  }
  STORE_SUMS(key_sums, p.gradient, KEY_WIDTH, KEY_SPAN, p.scale);
  if (OWNS_KEYS) STORE_SUMS(value_sums, p.value_gradient, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
}
