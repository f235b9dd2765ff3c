// Attention with only the KHR extension, which hides what element of a fragment a thread holds. So
// pairs pass through shared memory, where a few threads share each own position's line of them.
#define PAIR_PLANES 2
#include "attention_lines.glsl"

layout(constant_id = 17) const uint FRAGMENT_N = 16;
layout(constant_id = 18) const uint FRAGMENT_K = 16;

#define OWN coopmat<HALF, gl_ScopeSubgroup, ROWS, FRAGMENT_K, gl_MatrixUseA>
#define OTHER coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define SUMS coopmat<float, gl_ScopeSubgroup, ROWS, FRAGMENT_N, gl_MatrixUseAccumulator>
#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

const uint SHARERS = GROUP_SIZE / TILE, QUADS = OTHERS / 4 / SHARERS;
const uint WEIGHTS = 0, GRADIENTS = 1; // the planes

shared float shares[GROUP_SIZE];

OWN key_side[KEY_SPAN / FRAGMENT_K], value_side[VALUE_SPAN / FRAGMENT_K];
SUMS key_sums[KEY_SPAN / FRAGMENT_N], value_sums[VALUE_SPAN / FRAGMENT_N];

uint own_line() { return gl_LocalInvocationID.x % TILE; }
uint sharer() { return gl_LocalInvocationID.x / TILE; }
uint pairs_at(uint plane, uint line) { return FIRST_PAIR + (plane * TILE + line) * PAIR_PITCH; }

#define LOAD_OWN(own, side)                                                                        \
  EACH(k, own.length())                                                                            \
  coopMatLoad(own[k], lines, first_line() * PITCH + side + k * FRAGMENT_K / 8, PITCH, BY_ROWS)

#define STORE_INNER_PRODUCTS(plane, own, side)                                                     \
  EACH(j, OTHERS / FRAGMENT_N) {                                                                   \
    SUMS pairs = SUMS(0.0);                                                                        \
    EACH(k, own.length()) {                                                                        \
      OTHER others;                                                                                \
      coopMatLoad(others, lines, j * FRAGMENT_N * PITCH + side + k * FRAGMENT_K / 8, PITCH,        \
                  BY_COLUMNS);                                                                     \
      pairs = coopMatMulAdd(own[k], others, pairs);                                                \
    }                                                                                              \
    coopMatStore(pairs, lines, pairs_at(plane, first_line()) + j * FRAGMENT_N / 4, PAIR_PITCH,     \
                 BY_ROWS);                                                                         \
  }

#define ADD_WEIGHTED(sums, plane, side)                                                            \
  EACH(k, OTHERS / FRAGMENT_K) {                                                                   \
    OWN weights;                                                                                   \
    coopMatLoad(weights, lines, pairs_at(plane, first_line()) + k * FRAGMENT_K / 8, PAIR_PITCH,    \
                BY_ROWS);                                                                          \
    EACH(j, sums.length()) {                                                                       \
      OTHER others;                                                                                \
      coopMatLoad(others, lines, k * FRAGMENT_K * PITCH + side + j * FRAGMENT_N / 8, PITCH,        \
                  BY_ROWS);                                                                        \
      sums[j] = coopMatMulAdd(weights, others, sums[j]);                                           \
    }                                                                                              \
  }

#define STORE_SUMS(sums, base, width, span, factor)                                                \
  {                                                                                                \
    barrier();                                                                                     \
    EACH(j, sums.length())                                                                         \
    coopMatStore(sums[j], lines, first_line() * SUM_PITCH + j * FRAGMENT_N / 4, SUM_PITCH,         \
                 BY_ROWS);                                                                         \
    barrier();                                                                                     \
    store_lines(base, width, span, factor);                                                        \
  }

uint first_column(uint quad) { return 4 * (sharer() * QUADS + quad); }

vec4 own_pairs(uint plane, uint quad) {
  return uintBitsToFloat(lines[pairs_at(plane, own_line()) + first_column(quad) / 4]);
}

// Over the start of their line, which every sharer must have read.
void store_halves(uint plane, vec4 values[QUADS]) {
  EACH(i, QUADS / 2) {
    lines[pairs_at(plane, own_line()) + sharer() * QUADS / 2 + i] =
        uvec4(packed_halves(values[2 * i], TYPE), packed_halves(values[2 * i + 1], TYPE));
  }
}

// Never fused with what follows, so that a huge score cancels against the peak that it gave.
vec4 scores(uint quad) {
  precise vec4 scaled = own_pairs(WEIGHTS, quad) * (p.scale * LOG2_E);
  return scaled;
}

vec4 if_visible(uint quad, vec4 x, float otherwise) {
  if (!has_hidden_pairs(first_own, TILE)) return x;
  uvec4 own = uvec4(first_own + own_line()), other = first_other + first_column(quad) + LANES;
  return mix(vec4(otherwise), x, sees(OWNS_KEYS ? other : own, OWNS_KEYS ? own : other, MASK_AXES));
}

vec4 if_kept(uint quad, vec4 x) {
  if (!DROPS) return x;
  uvec4 own = uvec4(first_own + own_line()), other = first_other + first_column(quad) + LANES;
  return mix(x, vec4(0.0), is_dropped(OWNS_KEYS ? other : own, OWNS_KEYS ? own : other));
}

// Multiplies each own position's sums by the factor that its sharers give.
void rescale(float factor) {
  for (uint i = sharer(); i < FRAGMENT_N / 4; i += SHARERS)
    lines[pairs_at(GRADIENTS, own_line()) + i] = uvec4(floatBitsToUint(factor));
  barrier();
  SUMS factors;
  coopMatLoad(factors, lines, pairs_at(GRADIENTS, first_line()), PAIR_PITCH, BY_ROWS);
  EACH(j, value_sums.length()) value_sums[j] = value_sums[j] * factors;
}

// Each sharer has its line's peak, and its own part of the total.
void attend() {
  stage_own(p.q, KEY_WIDTH, KEY_SPAN, 0);
  barrier();
  LOAD_OWN(key_side, 0);
  EACH(j, value_sums.length()) value_sums[j] = SUMS(0.0);
  float peak = BELOW_ALL_SCORES, part = 0.0;
  [[dont_unroll]] for (first_other = 0; first_other < others_end(); first_other += OTHERS) {
    advance();
    STORE_INNER_PRODUCTS(WEIGHTS, key_side, 0);
    barrier();
    vec4 weights[QUADS], highest = vec4(peak), added = vec4(0.0);
    EACH(i, QUADS) {
      weights[i] = if_visible(i, scores(i), -INFINITY);
      highest = max(highest, weights[i]);
    }
    shares[gl_LocalInvocationID.x] = max(max(highest.x, highest.y), max(highest.z, highest.w));
    barrier();
    float raised = peak;
    EACH(s, SHARERS) raised = max(raised, shares[s * TILE + own_line()]);
    EACH(i, QUADS) {
      weights[i] = exp2(weights[i] - raised);
      added += weights[i];
      weights[i] = if_kept(i, weights[i]);
    }
    store_halves(WEIGHTS, weights);
    float correction = exp2(peak - raised);
    part = part * correction + (added.x + added.y + (added.z + added.w));
    peak = raised;
    rescale(correction);
    ADD_WEIGHTED(value_sums, WEIGHTS, VALUE_SIDE);
  }
  shares[gl_LocalInvocationID.x] = part;
  barrier();
  float total = 0.0;
  EACH(s, SHARERS) total += shares[s * TILE + own_line()];
  rescale(total == 0.0 ? 0.0 : 1.0 / total);
  STORE_SUMS(value_sums, p.y, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
  uint query = first_own + own_line();
  if (sharer() == 0 && query < p.queries)
    p.log_totals.at[head * p.queries + query] = total == 0.0 ? INFINITY : peak + log2(total);
}

// The log of the total, and the overlap, of each query of a quad.
mat2x4 notes_of(uint quad) {
  mat2x4 found;
  EACH(i, 4) {
    vec2 note = notes[OWNS_KEYS ? first_column(quad) + i : own_line()];
    found[0][i] = note.x;
    found[1][i] = note.y;
  }
  return found;
}

void differentiate() {
  stage_own(OWNS_KEYS ? p.k : p.q, KEY_WIDTH, KEY_SPAN, 0);
  stage_own(OWNS_KEYS ? p.v : p.g, VALUE_WIDTH, VALUE_SPAN, VALUE_SIDE);
  barrier();
  LOAD_OWN(key_side, 0);
  LOAD_OWN(value_side, VALUE_SIDE);
  if (!OWNS_KEYS) note_own_queries();
  EACH(j, key_sums.length()) key_sums[j] = SUMS(0.0);
  EACH(j, value_sums.length()) value_sums[j] = SUMS(0.0);
  [[dont_unroll]] for (first_other = others_begin(); first_other < others_end();
                       first_other += OTHERS) {
    advance();
    STORE_INNER_PRODUCTS(WEIGHTS, key_side, 0);
    STORE_INNER_PRODUCTS(GRADIENTS, value_side, VALUE_SIDE);
    barrier();
    vec4 weights[QUADS], gradients[QUADS];
    EACH(i, QUADS) {
      mat2x4 note = notes_of(i);
      vec4 weight = exp2(scores(i) - note[0]), gradient = own_pairs(GRADIENTS, i);
      if (DROPS) gradient = if_kept(i, gradient * p.keep_scale);
      gradients[i] = if_visible(i, weight * (gradient - note[1]), 0.0);
      if (OWNS_KEYS) weights[i] = if_kept(i, if_visible(i, weight, 0.0));
    }
    barrier();
    store_halves(GRADIENTS, gradients);
    if (OWNS_KEYS) store_halves(WEIGHTS, weights);
    barrier();
    ADD_WEIGHTED(key_sums, GRADIENTS, 0);
    if (OWNS_KEYS) ADD_WEIGHTED(value_sums, WEIGHTS, VALUE_SIDE);
  }
  STORE_SUMS(key_sums, p.gradient, KEY_WIDTH, KEY_SPAN, p.scale);
  if (OWNS_KEYS) STORE_SUMS(value_sums, p.value_gradient, VALUE_WIDTH, VALUE_SPAN, p.keep_scale);
}
