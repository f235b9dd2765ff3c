#version 450
// Softmax of each column, its log, or the cross-entropy and its derivative.
#include "math.glsl"

const uint SOFTMAX = 0, LOG_SOFTMAX = 1, ENTROPY_OF_IDS = 2, ENTROPY_OF_WEIGHTS = 3;
layout(constant_id = 1) const uint KIND = SOFTMAX;
layout(constant_id = 2) const uint TYPE = F32;
// A lane takes this many quads in a round. They stay in registers if one round covers the column.
layout(constant_id = 3) const uint HELD = 1;
layout(constant_id = 4) const bool ONE_ROUND = true;
layout(constant_id = 5) const bool ALIGNED = false; // every column of every operand is whole quads
const uint OUT_TYPE = KIND < ENTROPY_OF_IDS ? TYPE : F32;

layout(push_constant) uniform Arguments {
  Floats notes;
  uint extent, columns, part_length, parts;
  uvec2 result, x;
  Floats loss;
  uvec2 target;
  uint lanes;
  int base;
  uint ignored; // counted from 0
} p;

#include "columns.glsl"

shared float peaks[GROUP_SIZE];
shared vec3 totals[GROUP_SIZE];

const uvec4 QUAD = uvec4(0, 1, 2, 3);
uint lane, first, id;
vec4 held[HELD];

// A NaN needs no care in the peak, as it reaches every output through the sum.
float column_peak(float peak) {
  uint thread = gl_LocalInvocationID.x;
  peaks[thread] = peak;
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    barrier();
    if (lane < width) peaks[thread] = max(peaks[thread], peaks[thread + width]);
  }
  barrier();
  return peaks[thread - lane];
}

vec3 column_total(vec3 total) {
  uint thread = gl_LocalInvocationID.x;
  totals[thread] = total;
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    barrier();
    if (lane < width) totals[thread] += totals[thread + width];
  }
  barrier();
  return totals[thread - lane];
}

#define FOR_ROUNDS                                                                                 \
  for (uint start = first_row; start < (ONE_ROUND ? 1 : end_row); start += 4 * HELD * p.lanes)
#define FOR_HELD                                                                                   \
  [[unroll]] for (uint i = 0, row = start + 4 * lane; i < HELD; i++, row += 4 * p.lanes)

vec4 load_rows(uvec2 base, uint type, uint row, float past_the_end) {
  if (row >= end_row) return vec4(past_the_end);
  if (ALIGNED) return load_quad(base, type, (first + row) / 4);
  return mix(vec4(past_the_end), load_ragged(base, type, first + row, end_row - row),
             lessThan(row + QUAD, uvec4(end_row)));
}

void hold(uint start) { FOR_HELD held[i] = load_rows(p.x, TYPE, row, -INFINITY); }

vec4 target_weights(uint row) {
  if (KIND == ENTROPY_OF_WEIGHTS) return load_rows(p.target, F32, row, 0.0);
  return vec4(equal(row + QUAD, uvec4(id)));
}

float sum_of(vec4 quad) {
  precise float sum = (quad.x + quad.y) + (quad.z + quad.w);
  return sum;
}

void main() {
  lane = gl_LocalInvocationID.x % p.lanes;
  locate_column(p.lanes);
  bool in_range = column < p.columns;
  first = column * p.extent;
  id = KIND == ENTROPY_OF_IDS && in_range ? uint(Ints(p.target).at[column] - p.base) : 0;

  vec4 largest = vec4(PHASE > 1 ? noted_peak(1, 3) : -INFINITY);
  if (makes_pass(1)) FOR_ROUNDS {
    hold(start);
    FOR_HELD largest = max(largest, held[i]);
  }
  float peak = column_peak(max(max(largest.x, largest.y), max(largest.z, largest.w)));
  if (PHASE == 1) {
    write_note(3, peak);
    return;
  }

  // Of exponentials, of weights, and of weights times distance to the peak.
  precise vec3 total = vec3(0.0);
  if (PHASE > 2) total = vec3(noted_sum(2, 0), noted_sum(2, 1), noted_sum(2, 2));
  if (makes_pass(2)) FOR_ROUNDS {
    if (!ONE_ROUND) hold(start);
    FOR_HELD {
      vec4 shifted = held[i] - peak;
      total.x += sum_of(v_exp(shifted));
      if (KIND < ENTROPY_OF_IDS) continue;
      vec4 weights = target_weights(row);
      // By bits, so that a NaN weight counts. A zero one must not meet an infinite distance.
      bvec4 counts = notEqual(floatBitsToUint(weights) << 1, uvec4(0));
      total.yz += vec2(sum_of(weights), sum_of(mix(vec4(0.0), -weights * shifted, counts)));
    }
  }
  total = column_total(total);
  if (PHASE == 2) {
    [[unroll]] for (uint i = 0; i < 3; i++) write_note(i, total[i]);
    return;
  }

  float log_total = v_log(total.xxxx).x, scale = quotient(1.0, total.x);
  bool skipped = KIND == ENTROPY_OF_IDS && (id >= p.extent || id == p.ignored);
  FOR_ROUNDS {
    if (!ONE_ROUND) hold(start);
    FOR_HELD {
      if (row >= end_row) continue;
      precise vec4 shifted = held[i] - peak;
      precise vec4 value = KIND == LOG_SOFTMAX ? shifted - log_total : v_exp(shifted) * scale;
      if (KIND == ENTROPY_OF_IDS) value = skipped ? vec4(0.0) : value - target_weights(row);
      if (KIND == ENTROPY_OF_WEIGHTS) value = value * total.y - target_weights(row);
      if (ALIGNED) {
        store_quad(p.result, OUT_TYPE, (first + row) / 4, value);
      } else {
        store_run(p.result, OUT_TYPE, first + row, end_row - row, value);
      }
    }
  }
  if (KIND >= ENTROPY_OF_IDS && in_range && lane == 0 && part == 0) {
    precise float loss = total.y * log_total + total.z;
    p.loss.at[column] = skipped ? 0.0 : loss;
  }
}
