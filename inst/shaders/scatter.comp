#version 450
// Each thread owns one output and looks up its id's positions in the sorted pairs. So sums need no
// atomics and keep their order.
#include "storage.glsl"

layout(constant_id = 1) const bool LAST_POSITION = false;
layout(constant_id = 2) const uint VALUE_TYPE = F32;

layout(push_constant) uniform Arguments {
  uvec2 result, values;
  Pairs sorted;
  uint inner, extent, id_count, count;
} p;

uint first_not_below(uint id) {
  uint low = 0, high = p.id_count;
  while (low < high) {
    uint middle = low + (high - low) / 2;
    if (p.sorted.at[middle].x < id) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint slice = i / p.inner, id = slice % p.extent;
  uint begin = first_not_below(id), end = first_not_below(id + 1);
  if (LAST_POSITION) {
    Words(p.result).at[i] = begin < end ? p.sorted.at[end - 1].y + 1 : 0;
    return;
  }
  uint first = slice / p.extent * p.id_count * p.inner + i % p.inner;
  precise float sum = 0.0;
  // Four values a turn, to have their loads in flight together.
  for (uint j = begin; j < end; j += 4) {
    uvec4 at = min(j + uvec4(0, 1, 2, 3), end - 1);
    [[unroll]] for (uint lane = 0; lane < 4; lane++) at[lane] = p.sorted.at[at[lane]].y;
    vec4 values = load_lanes(p.values, VALUE_TYPE, first + at * p.inner);
    [[unroll]] for (uint lane = 0; lane < 4; lane++) sum += j + lane < end ? values[lane] : 0.0;
  }
  Floats(p.result).at[i] = sum;
}
