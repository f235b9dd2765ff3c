#version 450
// A stable merge sort of each line's (key, position) pairs. One launch sorts short runs by
// counting, and each round of a second merges them two by two. The last keeps only the positions.
#include "common.glsl"
#include "sort_key.glsl"

layout(constant_id = 1) const bool MERGES = false;
layout(constant_id = 2) const uint FIRST_RUN = 32;
layout(constant_id = 3) const uint PER_THREAD = 8; // it divides FIRST_RUN

layout(push_constant) uniform Arguments {
  Words result, x;
  uvec2 even, odd; // the pairs, line after line, that even and odd rounds read
  uint inner, extent, threads, descending, nan_first, integers;
  ROUND;
} p;

uint element_at(uint line, uint position) {
  return (line / p.inner * p.extent + position) * p.inner + line % p.inner;
}

uint key_at(uint at) {
  return sort_key(p.x.at[at], p.integers != 0, p.descending != 0, p.nan_first != 0);
}

void sort_run(uint line, uint position) {
  uint start = element_at(line, 0), own = key_at(start + position * p.inner);
  uint first = position / FIRST_RUN * FIRST_RUN, place = first;
  for (uint i = first; i < min(first + FIRST_RUN, p.extent); i++) {
    uint other = key_at(start + i * p.inner);
    place += uint(other < own || (other == own && i < position));
  }
  if (p.extent <= FIRST_RUN) {
    p.result.at[start + place * p.inner] = position + 1;
  } else {
    Pairs(p.even).at[line * p.extent + place] = uvec2(own, position + 1);
  }
}

// Fills PER_THREAD places from `first`. A search finds how many of those before came from the left.
void merge(uint line, uint first) {
  Pairs from = Pairs(p.round % 2 == 0 ? p.even : p.odd);
  Pairs to = Pairs(p.round % 2 == 0 ? p.odd : p.even);
  uint run = FIRST_RUN << p.round, base = line * p.extent, before = first % (2 * run);
  uint left = base + first - before, line_end = base + p.extent;
  uint middle = min(left + run, line_end), end = min(middle + run, line_end);
  uint low = before - min(before, end - middle), high = min(before, middle - left);
  while (low < high) {
    uint taken = (low + high) / 2;
    if (from.at[left + taken].x <= from.at[middle + before - taken - 1].x) {
      low = taken + 1;
    } else {
      high = taken;
    }
  }
  uint right = middle + before - low, start = element_at(line, 0);
  left += low;
  for (uint place = first; place < min(first + PER_THREAD, p.extent); place++) {
    uvec2 a = from.at[min(left, end - 1)], b = from.at[min(right, end - 1)];
    bool takes_left = right == end || (left < middle && a.x <= b.x);
    left += uint(takes_left);
    right += uint(!takes_left);
    if (2 * run >= p.extent) {
      p.result.at[start + place * p.inner] = takes_left ? a.y : b.y;
    } else {
      to.at[base + place] = takes_left ? a : b;
    }
  }
}

void main() {
  uint i = thread_index();
  if (i >= p.threads) return;
  if (MERGES) {
    uint per_line = (p.extent + PER_THREAD - 1) / PER_THREAD;
    merge(i / per_line, i % per_line * PER_THREAD);
  } else {
    sort_run(i / p.extent, i % p.extent);
  }
}
