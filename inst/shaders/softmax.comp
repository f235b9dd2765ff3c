#version 450
// Softmax of each column, its log, or the cross-entropy and its derivative.
#include "math.glsl"

const uint SOFTMAX = 0, LOG_SOFTMAX = 1, ENTROPY_OF_IDS = 2, ENTROPY_OF_WEIGHTS = 3;
layout(constant_id = 1) const uint KIND = SOFTMAX;
layout(constant_id = 2) const uint TYPE = F32;
const uint OUT_TYPE = KIND < ENTROPY_OF_IDS ? TYPE : F32;

layout(push_constant) uniform Arguments {
  uvec2 result, x;
  Floats loss;
  uvec2 target;
  uint extent, columns, lanes;
  int base;
  uint ignored; // counted from 0
} p;

shared float peaks[GROUP_SIZE];
shared vec3 totals[GROUP_SIZE];

// A NaN needs no care in the peak, as it reaches every output through the sum.
float column_peak(float peak, uint lane) {
  uint thread = gl_LocalInvocationID.x;
  peaks[thread] = peak;
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    barrier();
    if (lane < width) peaks[thread] = max(peaks[thread], peaks[thread + width]);
  }
  barrier();
  return peaks[thread - lane];
}

vec3 column_total(vec3 total, uint lane) {
  uint thread = gl_LocalInvocationID.x;
  totals[thread] = total;
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    barrier();
    if (lane < width) totals[thread] += totals[thread + width];
  }
  barrier();
  return totals[thread - lane];
}

float exponential(float x) { return v_exp(vec4(x)).x; }

void main() {
  uint lane = gl_LocalInvocationID.x % p.lanes;
  uint column = group_index() * (GROUP_SIZE / p.lanes) + gl_LocalInvocationID.x / p.lanes;
  bool in_range = column < p.columns;
  uint first = column * p.extent, end = in_range ? first + p.extent : first;
  uint id = KIND == ENTROPY_OF_IDS && in_range ? uint(Ints(p.target).at[column] - p.base) : 0;

  float peak = -INFINITY;
  for (uint i = first + lane; i < end; i += p.lanes) peak = max(peak, load_one(p.x, TYPE, i));
  peak = column_peak(peak, lane);

  vec3 total = vec3(0.0); // of exponentials, of weights, and of weights times distance to the peak
  for (uint i = first + lane; i < end; i += p.lanes) {
    float shifted = load_one(p.x, TYPE, i) - peak;
    total.x += exponential(shifted);
    if (KIND < ENTROPY_OF_IDS) continue;
    float weight = KIND == ENTROPY_OF_IDS ? float(i - first == id) : Floats(p.target).at[i];
    if (weight != 0.0 || is_nan(weight)) total.yz += vec2(weight, -weight * shifted);
  }
  total = column_total(total, lane);

  float log_total = v_log(total.xxxx).x, scale = quotient(1.0, total.x);
  bool skipped = KIND == ENTROPY_OF_IDS && (id >= p.extent || id == p.ignored);
  for (uint i = first + lane; i < end; i += p.lanes) {
    float shifted = load_one(p.x, TYPE, i) - peak;
    float value = KIND == LOG_SOFTMAX ? shifted - log_total : exponential(shifted) * scale;
    if (KIND == ENTROPY_OF_IDS) value = skipped ? 0.0 : value - float(i - first == id);
    if (KIND == ENTROPY_OF_WEIGHTS) value = value * total.y - Floats(p.target).at[i];
    store_one(p.result, OUT_TYPE, i, value);
  }
  if (KIND >= ENTROPY_OF_IDS && in_range && lane == 0) {
    p.loss.at[column] = skipped ? 0.0 : total.y * log_total + total.z;
  }
}
