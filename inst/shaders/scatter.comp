#version 450
// Each thread owns one output and looks up its id's positions in the sorted pairs. So sums need no
// atomics and keep their order. With many ids, an earlier launch adds up each block of pairs
// that has one id throughout, and a thread takes those totals in place of the values.
// Where many outputs have one id, another has looked each id up. Where the ids are few beside the
// extent, the result has been zeroed, and only the first pair of each id has threads.
#include "storage.glsl"

const uint SUMS = 0, LAST_POSITIONS = 1, BLOCK_TOTALS = 2, SUMS_BY_BLOCKS = 3, STARTS = 4;
layout(constant_id = 1) const uint FORM = SUMS;
layout(constant_id = 2) const uint VALUE_TYPE = F32;
layout(constant_id = 3) const bool HAS_STARTS = false;
layout(constant_id = 4) const bool IS_SPARSE = false;

layout(push_constant) uniform Arguments {
  uvec2 result, values;
  Pairs sorted;
  uint inner, extent, id_count, count;
  Floats totals; // [inner, blocks, outer]
  uint block_length, blocks;
  Words starts; // of each id's pairs, and the end of the last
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

// Four values a turn, to have their loads in flight together.
float with_values(float total, uint first, uint begin, uint end) {
  precise float sum = total;
  for (uint j = begin; j < end; j += 4) {
    uvec4 at = min(j + uvec4(0, 1, 2, 3), end - 1);
    [[unroll]] for (uint lane = 0; lane < 4; lane++) at[lane] = p.sorted.at[at[lane]].y;
    vec4 values = load_lanes(p.values, VALUE_TYPE, first + at * p.inner);
    [[unroll]] for (uint lane = 0; lane < 4; lane++) sum += j + lane < end ? values[lane] : 0.0;
  }
  return sum;
}

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  if (FORM == STARTS) {
    p.starts.at[i] = first_not_below(i);
    return;
  }
  uint slice = i / p.inner, row = i % p.inner;
  uint extent = FORM == BLOCK_TOTALS ? p.blocks : IS_SPARSE ? p.id_count : p.extent;
  uint place = slice % extent, outer = slice / extent, first = outer * p.id_count * p.inner + row;
  if (FORM == BLOCK_TOTALS) {
    uint begin = place * p.block_length, end = begin + p.block_length;
    if (p.sorted.at[begin].x != p.sorted.at[end - 1].x) return;
    p.totals.at[i] = with_values(0.0, first, begin, end);
    return;
  }
  uint begin = place, end = place + 1;
  if (IS_SPARSE) {
    place = p.sorted.at[begin].x;
    if (place >= p.extent || begin > 0 && p.sorted.at[begin - 1].x == place) return;
    if (end < p.id_count && p.sorted.at[end].x == place) end = first_not_below(place + 1);
    i = (outer * p.extent + place) * p.inner + row;
  } else {
    begin = HAS_STARTS ? p.starts.at[place] : first_not_below(place);
    end = HAS_STARTS ? p.starts.at[place + 1] : first_not_below(place + 1);
  }
  if (FORM == LAST_POSITIONS) {
    Words(p.result).at[i] = begin < end ? p.sorted.at[end - 1].y + 1 : 0;
    return;
  }
  precise float sum = 0.0;
  if (FORM == SUMS_BY_BLOCKS && end - begin >= 2 * p.block_length) {
    uint block = (begin + p.block_length - 1) / p.block_length;
    sum = with_values(sum, first, begin, block * p.block_length);
    uint stop = end / p.block_length;
    for (; block < stop; block += 4) {
      [[unroll]] for (uint j = 0; j < 4; j++) {
        float total = p.totals.at[(outer * p.blocks + min(block + j, stop - 1)) * p.inner + row];
        sum += block + j < stop ? total : 0.0;
      }
    }
    begin = stop * p.block_length;
  }
  Floats(p.result).at[i] = with_values(sum, first, begin, end);
}
