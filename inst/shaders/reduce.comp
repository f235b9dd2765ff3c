#version 450
// Reduces [inner, extent, outer] to [inner, parts, outer]. A few lanes share each output.
#include "storage.glsl"

const uint SUM = 0, MAXIMUM = 1, MINIMUM = 2, ARGMAX = 3;
layout(constant_id = 1) const uint KIND = SUM;
layout(constant_id = 2) const bool ALIGNED = false; // the first quad is
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint OUT_TYPE = F32;
layout(constant_id = 5) const bool BY_QUADS = false; // inner is 1 and every part is whole quads
// The second pass of an argmax: it compares the elements at the places that the first one found.
layout(constant_id = 6) const bool OF_FINALISTS = false;

layout(push_constant) uniform Arguments {
  uvec2 out_address, x_address;
  uint inner, extent, parts, part_length, output_count, lanes;
  float divisor;
  int base;
  Words finalists; // [inner, extent, outer]
  uint whole_extent;
} p;

shared float values[GROUP_SIZE];
shared uint places[GROUP_SIZE];

float value = KIND == SUM ? 0.0 : KIND == MINIMUM ? INFINITY : -INFINITY;
uint place = 0xffffffffu;

// NaN wins, and so does the first of equals.
void absorb(float other, uint other_place) {
  if (KIND == SUM) {
    precise float sum = value + other;
    value = sum;
    return;
  }
  bool better = KIND == MINIMUM ? other < value : other > value, tied = other == value;
  if (is_nan(other) || is_nan(value)) {
    better = !is_nan(value);
    tied = is_nan(other) && is_nan(value);
  }
  if (better || (KIND == ARGMAX && tied && other_place < place)) {
    value = other;
    place = other_place;
  }
}

void absorb_quad(vec4 quad) {
  if (KIND == SUM) {
    precise float sum = (quad.x + quad.y) + (quad.z + quad.w);
    absorb(sum, 0);
  } else {
    [[unroll]] for (uint i = 0; i < 4; i++) absorb(quad[i], 0);
  }
}

void absorb_part(uint output_index, uint lane) {
  uint column = output_index / p.inner, begin = column % p.parts * p.part_length;
  uint first = column / p.parts * p.extent * p.inner + output_index % p.inner;
  uint end = min(p.extent, begin + p.part_length), step = p.lanes;
  // Four loads a turn, to have them in flight together.
  uvec2 x = advanced_by(p.x_address, TYPE, first);
  if (BY_QUADS) {
    uint i = begin / 4 + lane;
    for (; i + 3 * step < end / 4; i += 4 * step) {
      mat4 quads;
      [[unroll]] for (uint j = 0; j < 4; j++) quads[j] =
          load_quad_anywhere(x, TYPE, i + j * step, ALIGNED);
      [[unroll]] for (uint j = 0; j < 4; j++) absorb_quad(quads[j]);
    }
    for (; i < end / 4; i += step) absorb_quad(load_quad_anywhere(x, TYPE, i, ALIGNED));
  } else {
    uint i = begin + lane;
    for (; i + 3 * step < end; i += 4 * step) {
      uvec4 at = i + uvec4(0, 1, 2, 3) * step;
      vec4 quad = load_lanes(x, TYPE, at * p.inner);
      [[unroll]] for (uint j = 0; j < 4; j++) absorb(quad[j], at[j]);
    }
    for (; i < end; i += step) absorb(load_one(x, TYPE, i * p.inner), i);
  }
}

void absorb_finalists(uint output_index, uint lane) {
  uint outer = output_index / p.inner, row = output_index % p.inner;
  for (uint i = lane; i < p.extent; i += p.lanes) {
    uint at = p.finalists.at[(outer * p.extent + i) * p.inner + row];
    absorb(load_one(p.x_address, TYPE, (outer * p.whole_extent + at) * p.inner + row), at);
  }
}

void main() {
  // Neighbouring threads read neighbouring elements, whichever axis that is.
  uint thread = gl_LocalInvocationID.x, outputs = GROUP_SIZE / p.lanes;
  uint lane = p.inner == 1 ? thread % p.lanes : thread / outputs;
  uint output_index =
      group_index() * outputs + (p.inner == 1 ? thread / p.lanes : thread % outputs);
  bool in_range = output_index < p.output_count;
  if (in_range && OF_FINALISTS) absorb_finalists(output_index, lane);
  if (in_range && !OF_FINALISTS) absorb_part(output_index, lane);

  uint lane_step = p.inner == 1 ? 1 : outputs;
  for (uint width = p.lanes / 2; width > 0; width /= 2) {
    if (lane >= width && lane < 2 * width) {
      values[thread] = value;
      if (KIND == ARGMAX) places[thread] = place;
    }
    barrier();
    uint partner = thread + width * lane_step;
    if (lane < width) absorb(values[partner], KIND == ARGMAX ? places[partner] : 0);
  }
  if (!in_range || lane != 0) return;
  if (KIND == ARGMAX) {
    Ints(p.out_address).at[output_index] = int(place) + p.base;
  } else {
    if (p.divisor != 1.0) value = quotient(value, p.divisor);
    store_one(p.out_address, OUT_TYPE, output_index, value);
  }
}
