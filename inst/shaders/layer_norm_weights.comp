#version 450
// The gradients of a layer norm's weights: the sums of g, and of g times the normalized x, along
// the rows. A few lanes share a part of four rows. If there are several parts, another launch adds
// them up.
#include "storage.glsl"

layout(constant_id = 1) const bool JOINS = false;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint LANES = 1;
layout(constant_id = 4) const bool ALIGNED = false; // every column is whole quads
const uint QUADS = GROUP_SIZE / LANES;

layout(push_constant) uniform Arguments {
  Floats results[2]; // [rows, parts]
  uvec2 x, g;        // or the parts of the second result and of the first
  Floats means, scales;
  uint rows, columns, part_length;
} p;

shared vec4 totals[2 * GROUP_SIZE];

// Past the last row they are other rows.
vec4 rows_of(uvec2 base, uint row, uint column) {
  if (ALIGNED) return load_quad(base, TYPE, (column * p.rows + min(row, p.rows - 4)) / 4);
  return load_lanes(base, TYPE, column * p.rows + min(row + uvec4(0, 1, 2, 3), p.rows - 1));
}

void main() {
  uint thread = gl_LocalInvocationID.x, tiles = (p.rows + 4 * QUADS - 1) / (4 * QUADS);
  uint part = group_index() / tiles, first_row = group_index() % tiles * 4 * QUADS;
  uint row = first_row + thread % QUADS * 4, begin = part * p.part_length;
  if (begin >= p.columns) return;
  uint end = min(p.columns, begin + p.part_length);
  precise vec4 plain = vec4(0.0), tilted = vec4(0.0);
  // Four columns a turn, to have their loads in flight together.
  for (uint first = begin + thread / QUADS; first < end; first += 4 * LANES) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
      uint column = min(first + i * LANES, end - 1);
      vec4 x = rows_of(p.x, row, column), g = rows_of(p.g, row, column);
      if (!JOINS) x = (x - p.means.at[column]) * p.scales.at[column] * g;
      bvec4 counts = bvec4(first + i * LANES < end);
      plain += mix(vec4(0.0), g, counts);
      tilted += mix(vec4(0.0), x, counts);
    }
  }
  totals[thread] = plain;
  totals[GROUP_SIZE + thread] = tilted;
  barrier();
  for (uint i = thread; i < 8 * QUADS; i += GROUP_SIZE) {
    uint which = i / (4 * QUADS), own = i % (4 * QUADS);
    precise float total = 0.0;
    [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
      total += totals[which * GROUP_SIZE + lane * QUADS + own / 4][own % 4];
    }
    Floats result = which == 0 ? p.results[0] : p.results[1];
    if (first_row + own < p.rows) result.at[part * p.rows + first_row + own] = total;
  }
}
