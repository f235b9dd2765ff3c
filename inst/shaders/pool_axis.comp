#version 450
// As pool.comp, along one axis: from [inner, extent, outer] to [inner, out_extent, outer]. Two
// launches serve a window that is too large for one thread. A thread owns one output.
#include "storage.glsl"

layout(constant_id = 1) const bool SPREADS = false;
layout(constant_id = 2) const bool LARGEST = false;
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint OUT_TYPE = F32;
layout(constant_id = 5) const bool ALONG_HEIGHT = false;

// Between the two launches, each row of each column of windows has a value and a winner.
layout(push_constant) uniform Arguments {
  uvec2 result, x;
  Words out_winners, winners;
  uint inner, extent, out_extent, count;
  uint size, stride, padding;
  uint width, height; // of the planes that winners lie in
  float divisor;
} p;

const uint NONE = 0xffffffffu;

float value = LARGEST && !SPREADS ? -INFINITY : 0.0;
uint winner = NONE;

void add(float other) {
  precise float sum = value + other;
  value = sum;
}

// The first NaN wins, or else the first of equals.
void pool(uint first, uint place, uint row) {
  uint start = place * p.stride, end = min(start + p.size - p.padding, p.extent);
  for (uint from = max(start, p.padding) - p.padding; from < end; from++) {
    uint at = first + from * p.inner;
    float other = load_one(p.x, TYPE, at);
    if (!LARGEST) {
      add(other);
    } else if (other > value || is_nan(other) && !is_nan(value) || winner == NONE) {
      value = other;
      winner = ALONG_HEIGHT ? p.winners.at[at] : row * p.width + from;
    }
  }
}

// Windows of one column whose winners lie in one row all have the same winner.
void spread(uint first, uint place, uint row) {
  uint padded = place + p.padding, end = min(padded / p.stride + 1, p.extent);
  for (uint from = padded < p.size ? 0 : (padded - p.size) / p.stride + 1; from < end; from++) {
    uint at = first + from * p.inner, spot = LARGEST ? p.winners.at[at] : 0;
    if (!LARGEST || (ALONG_HEIGHT ? spot / p.width == place : spot == row * p.width + place)) {
      add(load_one(p.x, TYPE, at));
      winner = spot;
    }
  }
}

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint slice = i / p.inner, outer = slice / p.out_extent;
  uint first = outer * p.extent * p.inner + i % p.inner;
  if (SPREADS) {
    spread(first, slice % p.out_extent, outer % p.height);
  } else {
    pool(first, slice % p.out_extent, outer % p.height);
  }
  store_one(p.result, OUT_TYPE, i, p.divisor == 1.0 ? value : quotient(value, p.divisor));
  if (LARGEST && (ALONG_HEIGHT || !SPREADS)) p.out_winners.at[i] = winner;
}
