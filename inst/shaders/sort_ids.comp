#version 450
// One pass of a merge sort of (id, position) pairs: merges some sorted runs into one. A pair's
// place is the number of smaller ones in all of them, which a few lanes count.
#include "common.glsl"

const uint PAIRS = 32, LANES = GROUP_SIZE / PAIRS;

layout(push_constant) uniform Arguments {
  Pairs result;
  uvec2 source; // the ids themselves in the first pass, where a run is one long
  uint count, run_length, ways;
  int base;
} p;

shared uint counts[GROUP_SIZE];

uvec2 pair_at(uint i) {
  return p.run_length == 1 ? uvec2(Ints(p.source).at[i] - p.base, i) : Pairs(p.source).at[i];
}

bool is_smaller(uint i, uvec2 own) {
  uvec2 other = pair_at(i);
  return other.x < own.x || (other.x == own.x && other.y < own.y);
}

void main() {
  uint thread = gl_LocalInvocationID.x, i = group_index() * PAIRS + thread % PAIRS;
  uvec2 own = pair_at(min(i, p.count - 1));
  uint first = i / p.run_length / p.ways * p.ways, smaller = 0;
  uint end = min(first + p.ways, (p.count - 1) / p.run_length + 1);
  // Four runs are searched at once, to have their loads in flight together.
  for (uint run = first + thread / PAIRS; run < end; run += 4 * LANES) {
    uvec4 runs = uvec4(run, run + LANES, run + 2 * LANES, run + 3 * LANES);
    uvec4 begin = min(runs, end - 1) * p.run_length;
    uvec4 last = min(begin + p.run_length, p.count) - 1, low = begin;
    for (uint step = p.run_length; step > 0; step /= 2) {
      [[unroll]] for (uint j = 0; j < 4; j++) {
        uint probe = low[j] + step - 1;
        if (is_smaller(min(probe, last[j]), own) && probe <= last[j]) low[j] += step;
      }
    }
    [[unroll]] for (uint j = 0; j < 4; j++) smaller += runs[j] < end ? low[j] - begin[j] : 0;
  }
  counts[thread] = smaller;
  barrier();
  if (thread >= PAIRS || i >= p.count) return;
  [[unroll]] for (uint lane = 1; lane < LANES; lane++) smaller += counts[lane * PAIRS + thread];
  p.result.at[first * p.run_length + smaller] = own;
}
