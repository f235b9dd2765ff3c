#version 450
// Normalizes each column, or finds the gradient of that. A few lanes share a column.
#include "storage.glsl"

layout(constant_id = 1) const bool SLOPE = false;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint LANES = 1;

layout(push_constant) uniform Arguments {
  Floats notes;
  uint extent, columns, part_length, parts;
  uvec2 result, x, gamma, beta_or_g;
  Floats means, scales;
  float eps;
} p;

#include "columns.glsl"

shared vec2 totals[GROUP_SIZE];

vec2 column_total(vec2 total) {
  uint thread = gl_LocalInvocationID.x;
  barrier();
  totals[thread] = total;
  [[unroll]] for (uint width = LANES / 2; width > 0; width /= 2) {
    barrier();
    if (thread % LANES < width) totals[thread] += totals[thread + width];
  }
  barrier();
  return totals[thread - thread % LANES];
}

// The column's means of two terms, from each lane's sums in this pass. False if this launch ends
// here, having noted its part's sums.
bool find_means(uint pass, inout vec2 sums) {
  uint field = 2 * (pass - 1);
  if (PHASE > pass) sums = vec2(noted_sum(pass, field), noted_sum(pass, field + 1));
  sums = column_total(sums);
  if (PHASE == pass) {
    write_note(field, sums.x);
    write_note(field + 1, sums.y);
  }
  sums = vec2(quotient(sums.x, float(p.extent)), quotient(sums.y, float(p.extent)));
  return PHASE != pass;
}

vec4 rows_of(uvec2 base, uint first, uint row) {
  return load_run(base, TYPE, first + row, p.extent - row);
}

vec4 deviations(uint first, uint row, float mean) {
  return mix(vec4(0.0), rows_of(p.x, first, row) - mean,
             lessThan(row + uvec4(0, 1, 2, 3), uvec4(p.extent)));
}

#define FOR_EACH_QUAD for (uint row = begin; row < end_row; row += 4 * LANES)

void main() {
  locate_column(LANES);
  uint first = column * p.extent, begin = first_row + gl_LocalInvocationID.x % LANES * 4;
  vec2 total = vec2(0.0);
  if (SLOPE) {
    float mean = p.means.at[min(column, p.columns - 1)],
          scale = p.scales.at[min(column, p.columns - 1)];
    if (makes_pass(1)) FOR_EACH_QUAD {
      vec4 g = rows_of(p.beta_or_g, first, row) * rows_of(p.gamma, 0, row);
      total += vec2(dot(g, vec4(1.0)), dot(g, deviations(first, row, mean) * scale));
    }
    if (!find_means(1, total)) return;
    FOR_EACH_QUAD {
      vec4 g = rows_of(p.beta_or_g, first, row) * rows_of(p.gamma, 0, row);
      vec4 slope = (g - total.x - deviations(first, row, mean) * scale * total.y) * scale;
      store_run(p.result, TYPE, first + row, p.extent - row, slope);
    }
    return;
  }
  if (makes_pass(1)) FOR_EACH_QUAD total.x += dot(rows_of(p.x, first, row), vec4(1.0));
  if (!find_means(1, total)) return;
  float mean = total.x;
  if (makes_pass(2)) FOR_EACH_QUAD {
    total.y += dot(deviations(first, row, mean), deviations(first, row, mean));
  }
  if (!find_means(2, total)) return;
  float scale = inversesqrt(total.y + p.eps);
  FOR_EACH_QUAD {
    vec4 y = deviations(first, row, mean) * scale * rows_of(p.gamma, 0, row) +
             rows_of(p.beta_or_g, 0, row);
    store_run(p.result, TYPE, first + row, p.extent - row, y);
  }
  if (begin > 0 || end_row == 0) return;
  p.means.at[column] = mean;
  p.scales.at[column] = scale;
}
