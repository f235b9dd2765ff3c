// Lets one dispatch cover many tensors. A table has a row for each: the first group that works on
// it, its number of elements, then addresses.
#include "storage.glsl"

layout(constant_id = 1) const uint ROW_PAIRS = 2;
layout(constant_id = 2) const uint PER_THREAD = 4;

layout(push_constant) uniform Arguments {
  Pairs table;
  uvec2 extra[3];
  uint rows, group_count;
  float limit;
} p;

uint row, first_element, element_count;

// Finds this group's share; false if it has none.
bool locate_share() {
  uint group = group_index(), low = 0, high = p.rows;
  if (group >= p.group_count) return false;
  // An eight-way search has few dependent loads.
  while (high - low > 1) {
    uint step = (high - low + 7) / 8, passed = 0;
    [[unroll]] for (uint i = 1; i < 8; i++) {
      uint probe = low + i * step;
      uint first_group = p.table.at[min(probe, high - 1) * ROW_PAIRS].x;
      passed += uint(probe < high && first_group <= group);
    }
    low += passed * step;
    high = min(high, low + step);
  }
  row = low;
  uvec2 head = p.table.at[row * ROW_PAIRS];
  first_element = (group - head.x) * GROUP_SIZE * PER_THREAD + 4 * gl_LocalInvocationID.x;
  element_count = head.y;
  return true;
}

uvec2 listed(uint i) { return p.table.at[row * ROW_PAIRS + 1 + i]; }
