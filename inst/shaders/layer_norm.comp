#version 450
// Normalizes each column, or finds the gradient of that. A few lanes share a column.
#include "storage.glsl"

layout(constant_id = 1) const bool SLOPE = false;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint LANES = 1;

layout(push_constant) uniform Arguments {
  uvec2 result, x, gamma, beta_or_g;
  Floats means, scales;
  uint extent, columns;
  float eps;
} p;

shared vec2 totals[GROUP_SIZE];

vec2 column_mean(vec2 total) {
  uint thread = gl_LocalInvocationID.x;
  barrier();
  totals[thread] = total;
  [[unroll]] for (uint width = LANES / 2; width > 0; width /= 2) {
    barrier();
    if (thread % LANES < width) totals[thread] += totals[thread + width];
  }
  barrier();
  total = totals[thread - thread % LANES];
  return vec2(quotient(total.x, float(p.extent)), quotient(total.y, float(p.extent)));
}

vec4 rows_of(uvec2 base, uint first, uint row) {
  return load_run(base, TYPE, first + row, p.extent - row);
}

vec4 deviations(uint first, uint row, float mean) {
  return mix(vec4(0.0), rows_of(p.x, first, row) - mean,
             lessThan(row + uvec4(0, 1, 2, 3), uvec4(p.extent)));
}

#define FOR_EACH_QUAD for (uint row = begin; row < end; row += 4 * LANES)

void main() {
  uint column = group_index() * (GROUP_SIZE / LANES) + gl_LocalInvocationID.x / LANES;
  uint first = column * p.extent;
  uint begin = gl_LocalInvocationID.x % LANES * 4, end = column < p.columns ? p.extent : 0;
  vec2 total = vec2(0.0);
  if (SLOPE) {
    float mean = p.means.at[min(column, p.columns - 1)],
          scale = p.scales.at[min(column, p.columns - 1)];
    FOR_EACH_QUAD {
      vec4 g = rows_of(p.beta_or_g, first, row) * rows_of(p.gamma, 0, row);
      total += vec2(dot(g, vec4(1.0)), dot(g, deviations(first, row, mean) * scale));
    }
    total = column_mean(total);
    FOR_EACH_QUAD {
      vec4 g = rows_of(p.beta_or_g, first, row) * rows_of(p.gamma, 0, row);
      vec4 slope = (g - total.x - deviations(first, row, mean) * scale * total.y) * scale;
      store_run(p.result, TYPE, first + row, p.extent - row, slope);
    }
    return;
  }
  FOR_EACH_QUAD total.x += dot(rows_of(p.x, first, row), vec4(1.0));
  float mean = column_mean(total).x;
  FOR_EACH_QUAD total.y += dot(deviations(first, row, mean), deviations(first, row, mean));
  float scale = inversesqrt(column_mean(total).y + p.eps);
  FOR_EACH_QUAD {
    vec4 y = deviations(first, row, mean) * scale * rows_of(p.gamma, 0, row) +
             rows_of(p.beta_or_g, 0, row);
    store_run(p.result, TYPE, first + row, p.extent - row, y);
  }
  if (begin > 0 || end == 0) return;
  p.means.at[column] = mean;
  p.scales.at[column] = scale;
}
