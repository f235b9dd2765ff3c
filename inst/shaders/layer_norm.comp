#version 450
// Normalizes each column, or finds the gradient of that. A few lanes share a column.
#include "storage.glsl"

layout(constant_id = 1) const bool IS_GRADIENT = false;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint LANES = 1;
// A lane takes four quads in a round. They stay in registers if one round covers the column.
layout(constant_id = 4) const bool ONE_ROUND = true;
layout(constant_id = 5) const bool ALIGNED = false; // every column of every operand is whole quads

layout(push_constant) uniform Arguments {
  Floats notes;
  uint extent, columns, part_length, parts;
  uvec2 result, x, gamma, beta_or_g;
  Floats means, scales;
  float eps;
} p;

#include "columns.glsl"

shared vec2 totals[GROUP_SIZE];

// In steps that each add up to 16 lanes' totals.
vec2 column_total(vec2 total) {
  uint thread = gl_LocalInvocationID.x;
  [[unroll]] for (uint step = 1; step < LANES; step *= 16) {
    uint count = min(16, LANES / step), first = thread - thread / step % count * step;
    barrier();
    totals[thread] = total;
    barrier();
    total = totals[first];
    [[unroll]] for (uint i = 1; i < 16; i++) {
      if (i < count) total += totals[first + i * step];
    }
  }
  return total;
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

#define FOR_ROUNDS                                                                                 \
  for (uint start = first_row; start < (ONE_ROUND ? 1 : end_row); start += 16 * LANES)
#define FOR_HELD                                                                                   \
  [[unroll]] for (uint i = 0, row = start + gl_LocalInvocationID.x % LANES * 4; i < 4;             \
                  i++, row += 4 * LANES)

uint first;
mat4 held, weighted; // x, and g times gamma

vec4 within(vec4 value, uint row) {
  return mix(vec4(0.0), value, lessThan(row + uvec4(0, 1, 2, 3), uvec4(end_row)));
}

// Past the column's end they are others of its rows.
vec4 rows_of(uvec2 base, uint start, uint row) {
  if (ALIGNED) return load_quad(base, TYPE, (start + min(row, p.extent - 4)) / 4);
  return load_lanes(base, TYPE, start + min(row + uvec4(0, 1, 2, 3), p.extent - 1));
}

void hold(uint start) {
  FOR_HELD {
    held[i] = rows_of(p.x, first, row);
    if (IS_GRADIENT) weighted[i] = rows_of(p.beta_or_g, first, row) * rows_of(p.gamma, 0, row);
  }
}

void store_rows(uint row, vec4 value) {
  if (row >= end_row) return;
  if (ALIGNED) {
    store_quad(p.result, TYPE, (first + row) / 4, value);
  } else {
    store_run(p.result, TYPE, first + row, end_row - row, value);
  }
}

// `precise` keeps the bits the same, however the operands are aligned.
float sum_of(vec4 quad, uint row) {
  quad = within(quad, row);
  precise float sum = (quad.x + quad.y) + (quad.z + quad.w);
  return sum;
}

void differentiate(float mean, float scale) {
  vec2 total = vec2(0.0);
  if (makes_pass(1)) FOR_ROUNDS {
    hold(start);
    FOR_HELD {
      vec4 normalized = (held[i] - mean) * scale;
      total += vec2(sum_of(weighted[i], row), sum_of(weighted[i] * normalized, row));
    }
  }
  if (!find_means(1, total)) return;
  FOR_ROUNDS {
    if (!ONE_ROUND) hold(start);
    FOR_HELD {
      precise vec4 gradient = (weighted[i] - total.x - (held[i] - mean) * scale * total.y) * scale;
      store_rows(row, gradient);
    }
  }
}

void main() {
  locate_column(LANES);
  uint own = min(column, p.columns - 1);
  first = own * p.extent;
  if (IS_GRADIENT) {
    differentiate(p.means.at[own], p.scales.at[own]);
    return;
  }
  vec2 total = vec2(0.0);
  if (makes_pass(1)) FOR_ROUNDS {
    hold(start);
    FOR_HELD total.x += sum_of(held[i], row);
  }
  if (!find_means(1, total)) return;
  float mean = total.x;
  if (makes_pass(2)) FOR_ROUNDS {
    if (!ONE_ROUND) hold(start);
    FOR_HELD total.y += sum_of((held[i] - mean) * (held[i] - mean), row);
  }
  if (!find_means(2, total)) return;
  float scale = inversesqrt(total.y + p.eps);
  FOR_ROUNDS {
    if (!ONE_ROUND) hold(start);
    FOR_HELD {
      vec4 normalized = (held[i] - mean) * scale;
      held[i] = fma(normalized, rows_of(p.gamma, 0, row), rows_of(p.beta_or_g, 0, row));
    }
    FOR_HELD store_rows(row, held[i]);
  }
  if (first_row + gl_LocalInvocationID.x % LANES > 0 || end_row == 0) return;
  p.means.at[column] = mean;
  p.scales.at[column] = scale;
}
