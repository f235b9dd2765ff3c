#version 450
// One pass of a merge sort of (id, position) pairs: merges WAYS sorted runs into one. Each thread
// finds its pair's place by counting the smaller ones in every run.
#include "common.glsl"

layout(constant_id = 1) const uint WAYS = 32;

layout(push_constant) uniform Arguments {
  Pairs result;
  uvec2 source; // the ids themselves in the first pass, where a run is one long
  uint count, run_length;
  int base;
} p;

uvec2 pair_at(uint i) {
  return p.run_length == 1 ? uvec2(Ints(p.source).at[i] - p.base, i) : Pairs(p.source).at[i];
}

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uvec2 own = pair_at(i);
  uint place = i / p.run_length / WAYS * WAYS * p.run_length;
  for (uint way = 0, begin = place; way < WAYS && begin < p.count; way++, begin += p.run_length) {
    uint low = begin, high = min(p.count, begin + p.run_length);
    while (low < high) {
      uint middle = low + (high - low) / 2;
      uvec2 other = pair_at(middle);
      if (other.x < own.x || (other.x == own.x && other.y < own.y)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - begin;
  }
  p.result.at[place] = own;
}
