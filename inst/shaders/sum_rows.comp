#version 450
// As reduce.comp, for sums whose inner extent is whole quads: a thread adds up four neighbours.
#include "storage.glsl"

layout(constant_id = 2) const bool ALIGNED = false; // the first quad is
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint OUT_TYPE = F32;

layout(push_constant) uniform Arguments {
  uvec2 out_address, x_address;
  uint inner, extent, parts, part_length, output_count, lanes; // `inner` and the count are of quads
  float divisor;
} p;

shared vec4 totals[GROUP_SIZE];

vec4 quad_at(uint quad) { return load_quad_anywhere(p.x_address, TYPE, quad, ALIGNED); }

void main() {
  uint thread = gl_LocalInvocationID.x, outputs = GROUP_SIZE / p.lanes, lane = thread / outputs;
  uint output_index = group_index() * outputs + thread % outputs, column = output_index / p.inner;
  uint first = column / p.parts * p.extent * p.inner + output_index % p.inner;
  uint begin = column % p.parts * p.part_length, i = begin + lane;
  uint end = output_index < p.output_count ? min(p.extent, begin + p.part_length) : 0;
  precise vec4 total = vec4(0.0);
  // Four loads a turn, to have them in flight together.
  for (; i + 3 * p.lanes < end; i += 4 * p.lanes) {
    uvec4 at = first + (i + uvec4(0, 1, 2, 3) * p.lanes) * p.inner;
    total += (quad_at(at.x) + quad_at(at.y)) + (quad_at(at.z) + quad_at(at.w));
  }
  for (; i < end; i += p.lanes) total += quad_at(first + i * p.inner);
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    if (lane >= width && lane < 2 * width) totals[thread] = total;
    barrier();
    if (lane < width) total += totals[thread + width * outputs];
  }
  if (output_index >= p.output_count || lane != 0) return;
  [[unroll]] for (uint j = 0; j < 4; j++) {
    if (p.divisor != 1.0) total[j] = quotient(total[j], p.divisor);
  }
  store_quad(p.out_address, OUT_TYPE, output_index, total);
}
