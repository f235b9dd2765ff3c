#version 450
// Each thread owns one output and looks up its id's positions in the sorted pairs. So sums need no
// atomics and keep their order.
#include "common.glsl"

layout(constant_id = 1) const bool LAST_POSITION = false;

layout(push_constant) uniform Arguments {
  uvec2 result;
  Floats values;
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
  for (uint j = begin; j < end; j++) sum += p.values.at[first + p.sorted.at[j].y * p.inner];
  Floats(p.result).at[i] = sum;
}
