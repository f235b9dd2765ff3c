#version 450
// Attention in f32 arithmetic. Every product is of two squares in shared memory, and a thread has
// 4 x 4 of its sums: the others (or the head's dimensions) from 4 * across on, for the own
// positions from 4 * down on.
#include "attention.glsl"

// If not 0, a launch visits only this many of the others. Each round takes up the sums, in f32,
// where the last one stored them.
layout(constant_id = 16) const uint PER_ROUND = 0;
const uint OUT_TYPE = PER_ROUND > 0 ? F32 : TYPE;

const uint QUADS = TILE / 4;
const uint KEY_CHUNKS = (KEY_WIDTH + TILE - 1) / TILE,
           VALUE_CHUNKS = (VALUE_WIDTH + TILE - 1) / TILE;

shared vec4 left[TILE * QUADS], right[TILE * QUADS];

uint across, down;
mat4 key_sums[KEY_CHUNKS], value_sums[VALUE_CHUNKS];

uint round_begin() { return max(others_begin(), p.round * PER_ROUND); }

uint round_end() {
  return PER_ROUND > 0 ? min(others_end(), (p.round + 1) * PER_ROUND) : others_end();
}

bool resumes() { return PER_ROUND > 0 && p.round > 0; }
bool pauses() { return PER_ROUND > 0 && (p.round + 1) * PER_ROUND < other_count; }

// The exclusive or spreads a transposing store over the banks.
uint cell(uint k, uint quad) { return k * QUADS + (quad ^ k / 4); }

// This thread's four positions of a tile, each with four dimensions; zeros past an edge.
mat4 load_square_of(uint type, uvec2 base, uint width, uint first, uint count, uint chunk) {
  mat4 square = mat4(0.0);
  uint dimension = chunk * TILE + 4 * across;
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint position = first + 4 * down + i;
    uint at = position_at(min(position, count - 1), count) * width + min(dimension, width - 1);
    vec4 value = ALIGNED ? load_quad(base, type, at / 4)
                         : load_ragged(base, type, at, width - min(dimension, width - 1));
    if (position < count && dimension < width) square[i] = value;
  }
  return square;
}

mat4 load_square(uvec2 base, uint width, uint first, uint count, uint chunk) {
  return load_square_of(TYPE, base, width, first, count, chunk);
}

mat4 starting_sums(uvec2 base, uint width, uint chunk) {
  return resumes() ? load_square_of(F32, base, width, first_own, own_count, chunk) : mat4(0.0);
}

void store_square(uvec2 base, uint width, uint chunk, mat4 square) {
  uint dimension = chunk * TILE + 4 * across;
  [[dont_unroll]] for (uint position = first_own + 4 * down;
                       position < min(first_own + 4 * down + 4, own_count) && dimension < width;
                       position++) {
    store_run(base, OUT_TYPE, position_at(position, own_count) * width + dimension,
              width - dimension, square[0]);
    square = mat4(square[1], square[2], square[3], square[3]);
  }
}

mat4 multiply(mat4 sums, uint depth) {
  for (uint block = 0; block < (depth + 3) / 4; block++) {
    [[unroll]] for (uint k = 0; k < 4; k++) {
      vec4 a = left[cell(4 * block, across) + k * QUADS],
           b = right[cell(4 * block, down) + k * QUADS];
      [[unroll]] for (uint i = 0; i < 4; i++) sums[i] = fma(a, vec4(b[i]), sums[i]);
    }
  }
  return sums;
}

// The inner products of the own positions of one tensor with the other positions of another.
mat4 inner_products(uvec2 own, uvec2 other, uint width) {
  mat4 sums = mat4(0.0);
  for (uint chunk = 0; chunk * TILE < width; chunk++) {
    mat4 a = transpose(load_square(other, width, first_other, other_count, chunk));
    mat4 b = transpose(load_square(own, width, first_own, own_count, chunk));
    barrier();
    [[unroll]] for (uint i = 0; i < 4; i++) {
      left[cell(4 * across + i, down)] = a[i];
      right[cell(4 * across + i, down)] = b[i];
    }
    barrier();
    sums = multiply(sums, min(TILE, width - chunk * TILE));
  }
  return sums;
}

// Adds a chunk of the other positions of a tensor, weighted. The chunks go in order from 0.
mat4 add_weighted(mat4 sums, mat4 weights, uvec2 other, uint width, uint chunk) {
  mat4 a = load_square(other, width, first_other, other_count, chunk), b = transpose(weights);
  barrier();
  [[unroll]] for (uint i = 0; i < 4; i++) {
    left[cell(4 * down + i, across)] = a[i];
    if (chunk == 0) right[cell(4 * across + i, down)] = b[i];
  }
  barrier();
  return multiply(sums, min(TILE, other_count - first_other));
}

// The largest, or the sum, over the threads that have the same own positions.
vec4 gathered(vec4 value, bool largest) {
  barrier();
  left[across * QUADS + (down ^ across)] = value;
  barrier();
  value = left[down];
  [[unroll]] for (uint i = 1; i < QUADS; i++) {
    vec4 other = left[i * QUADS + (down ^ i)];
    value = largest ? max(value, other) : value + other;
  }
  return value;
}

uvec4 queries_of(uint i) {
  return OWNS_KEYS ? first_other + 4 * across + LANES : uvec4(first_own + 4 * down + i);
}

uvec4 keys_of(uint i) {
  return OWNS_KEYS ? uvec4(first_own + 4 * down + i) : first_other + 4 * across + LANES;
}

bvec4 is_visible(uint i) { return sees(queries_of(i), keys_of(i), MASK_AXES); }

vec4 dropout_factors(uint i) {
  if (!DROPS) return vec4(1.0);
  return mix(vec4(p.keep_scale), vec4(0.0), is_dropped(queries_of(i), keys_of(i)));
}

void store_for_queries(Floats to, vec4 values) {
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint query = first_own + 4 * down + i;
    if (across == 0 && query < p.queries) to.at[head * p.queries + query] = values[i];
  }
}

vec4 load_for_queries(Floats from, uvec4 query) {
  return load_lanes(uvec2(from), F32, head * p.queries + min(query, p.queries - 1));
}

// Never fused with what follows, so that a huge score cancels against the peak that it gave.
vec4 scores_of(vec4 products) {
  precise vec4 scores = products * p.scale;
  return scores;
}

void attend() {
  vec4 peak = vec4(-INFINITY), shift = vec4(0.0), total = vec4(0.0);
  // Between rounds, the peaks wait in place of the logs and the totals in place of the overlaps.
  if (resumes()) {
    peak = load_for_queries(p.log_totals, first_own + 4 * down + LANES);
    shift = mix(peak, vec4(0.0), equal(peak, vec4(-INFINITY)));
    if (across == 0) total = load_for_queries(p.overlaps, first_own + 4 * down + LANES);
  }
  for (first_other = round_begin(); first_other < round_end(); first_other += TILE) {
    mat4 weights = inner_products(p.q, p.k, KEY_WIDTH);
    vec4 largest;
    [[unroll]] for (uint i = 0; i < 4; i++) {
      weights[i] = mix(vec4(-INFINITY), scores_of(weights[i]), is_visible(i));
      largest[i] = max(max(weights[i].x, weights[i].y), max(weights[i].z, weights[i].w));
    }
    largest = max(peak, gathered(largest, true));
    shift = mix(largest, vec4(0.0), equal(largest, vec4(-INFINITY)));
    vec4 correction = v_exp(peak - shift);
    peak = largest;
    [[unroll]] for (uint i = 0; i < 4; i++) {
      weights[i] = v_exp(weights[i] - shift[i]);
      total[i] = total[i] * correction[i] + dot(weights[i], vec4(1.0));
      weights[i] *= dropout_factors(i);
    }
    [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
      [[unroll]] for (uint i = 0; i < 4; i++) value_sums[chunk][i] *= correction[i];
      value_sums[chunk] = add_weighted(value_sums[chunk], weights, p.v, VALUE_WIDTH, chunk);
    }
  }
  total = gathered(total, false);
  bvec4 blind = equal(total, vec4(0.0));
  vec4 factor = pauses() ? vec4(1.0) : v_divide(vec4(1.0), total);
  vec4 log_total = mix(shift + v_log(total), vec4(INFINITY), blind);
  store_for_queries(p.log_totals, pauses() ? peak : log_total);
  if (pauses()) store_for_queries(p.overlaps, total);
  [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
    mat4 y;
    [[unroll]] for (uint i = 0; i < 4; i++) y[i] =
        blind[i] ? vec4(0.0) : value_sums[chunk][i] * factor[i];
    store_square(p.y, VALUE_WIDTH, chunk, y);
  }
}

vec4 own_overlaps() {
  vec4 overlap = vec4(0.0);
  for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
    mat4 g = load_square(p.g, VALUE_WIDTH, first_own, own_count, chunk);
    mat4 y = load_square(p.y, VALUE_WIDTH, first_own, own_count, chunk);
    [[unroll]] for (uint i = 0; i < 4; i++) overlap[i] += dot(g[i], y[i]);
  }
  overlap = gathered(overlap, false);
  store_for_queries(p.overlaps, overlap);
  return overlap;
}

void differentiate() {
  vec4 overlap, log_total;
  if (!OWNS_KEYS) {
    overlap = own_overlaps();
    log_total = load_for_queries(p.log_totals, first_own + 4 * down + LANES);
  }
  for (first_other = round_begin(); first_other < round_end(); first_other += TILE) {
    if (OWNS_KEYS) {
      overlap = load_for_queries(p.overlaps, queries_of(0));
      log_total = load_for_queries(p.log_totals, queries_of(0));
    }
    mat4 weights = inner_products(OWNS_KEYS ? p.k : p.q, OWNS_KEYS ? p.q : p.k, KEY_WIDTH);
    mat4 gradients = inner_products(OWNS_KEYS ? p.v : p.g, OWNS_KEYS ? p.g : p.v, VALUE_WIDTH);
    [[unroll]] for (uint i = 0; i < 4; i++) {
      bvec4 visible = is_visible(i);
      vec4 kept = dropout_factors(i);
      vec4 weight = v_exp(scores_of(weights[i]) - (OWNS_KEYS ? log_total : vec4(log_total[i])));
      vec4 gradient = weight * (gradients[i] * kept - (OWNS_KEYS ? overlap : vec4(overlap[i])));
      weights[i] = mix(vec4(0.0), weight * kept, visible);
      gradients[i] = mix(vec4(0.0), gradient * p.scale, visible);
    }
    [[unroll]] for (uint chunk = 0; chunk < KEY_CHUNKS; chunk++) {
      key_sums[chunk] =
          add_weighted(key_sums[chunk], gradients, OWNS_KEYS ? p.q : p.k, KEY_WIDTH, chunk);
    }
    if (!OWNS_KEYS) continue;
    [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
      value_sums[chunk] = add_weighted(value_sums[chunk], weights, p.g, VALUE_WIDTH, chunk);
    }
  }
  [[unroll]] for (uint chunk = 0; chunk < KEY_CHUNKS; chunk++) {
    store_square(p.gradient, KEY_WIDTH, chunk, key_sums[chunk]);
  }
  if (!OWNS_KEYS) return;
  [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
    store_square(p.value_gradient, VALUE_WIDTH, chunk, value_sums[chunk]);
  }
}

void main() {
  if (!locate_own()) return;
  across = gl_LocalInvocationID.x % QUADS;
  down = gl_LocalInvocationID.x / QUADS;
  [[unroll]] for (uint chunk = 0; chunk < KEY_CHUNKS; chunk++) {
    key_sums[chunk] = FORM == FORWARD ? mat4(0.0) : starting_sums(p.gradient, KEY_WIDTH, chunk);
  }
  [[unroll]] for (uint chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
    uvec2 base = OWNS_KEYS ? p.value_gradient : p.y;
    value_sums[chunk] = FORM == TO_QUERIES ? mat4(0.0) : starting_sums(base, VALUE_WIDTH, chunk);
  }
  if (FORM == FORWARD) {
    attend();
  } else {
    differentiate();
  }
}
