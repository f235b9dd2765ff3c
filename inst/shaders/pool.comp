#version 450
// Pools each plane, or spreads values back over their windows. A thread owns four outputs.
#include "storage.glsl"

layout(constant_id = 1) const bool SPREADS = false;
layout(constant_id = 2) const bool LARGEST = false;
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint SIZE_X = 1;
layout(constant_id = 5) const uint SIZE_Y = 1;
layout(constant_id = 6) const uint STRIDE_X = 1;
layout(constant_id = 7) const uint STRIDE_Y = 1;

layout(push_constant) uniform Arguments {
  uvec2 result, x;
  Words winners;
  uvec2 out_width, out_area; // divisors
  uvec2 in_size, padding;
  uint count;
  float divisor;
} p;

// The first NaN wins, or else the first of equals.
float pooled(uint first, uvec2 place, uint at) {
  precise float value = LARGEST ? -INFINITY : 0.0;
  uint winner = 0xffffffffu;
  for (uint dy = 0; dy < SIZE_Y; dy++) {
    for (uint dx = 0; dx < SIZE_X; dx++) {
      uvec2 from = place * uvec2(STRIDE_X, STRIDE_Y) + uvec2(dx, dy) - p.padding;
      bool present = all(lessThan(from, p.in_size));
      uint spot = present ? from.y * p.in_size.x + from.x : 0;
      float other = load_one(p.x, TYPE, first + spot);
      if (!LARGEST && present) value += other;
      bool better = other > value || is_nan(other) && !is_nan(value);
      if (LARGEST && present && (better || winner == 0xffffffffu)) {
        value = other;
        winner = spot;
      }
    }
  }
  if (LARGEST) p.winners.at[at] = winner;
  return value;
}

float spread(uint first, uvec2 place, uint spot) {
  precise float value = 0.0;
  uvec2 stride = uvec2(STRIDE_X, STRIDE_Y), last = (place + p.padding) / stride;
  for (uint dy = 0; dy < (SIZE_Y + STRIDE_Y - 1) / STRIDE_Y; dy++) {
    for (uint dx = 0; dx < (SIZE_X + STRIDE_X - 1) / STRIDE_X; dx++) {
      uvec2 window = last - uvec2(dx, dy);
      bool covers = all(lessThan(window, p.in_size)) &&
                    all(lessThan(place + p.padding - window * stride, uvec2(SIZE_X, SIZE_Y)));
      uint at = first + (covers ? window.y * p.in_size.x + window.x : 0);
      float other = load_one(p.x, TYPE, at);
      uint winner = LARGEST ? p.winners.at[at] : spot;
      if (covers && winner == spot) value += other;
    }
  }
  return value;
}

void main() {
  if (thread_index() >= (p.count + 3) / 4) return;
  uint begin = 4 * thread_index();
  vec4 values;
  [[unroll]] for (uint i = 0; i < 4; i++) {
    uint at = min(begin + i, p.count - 1), plane = divided(at, p.out_area);
    uint spot = at - plane * p.out_area.x, y = divided(spot, p.out_width);
    uint first = plane * p.in_size.x * p.in_size.y;
    uvec2 place = uvec2(spot - y * p.out_width.x, y);
    values[i] = SPREADS ? spread(first, place, spot) : pooled(first, place, at);
    if (!LARGEST) values[i] = quotient(values[i], p.divisor);
  }
  store_run(p.result, TYPE, begin, p.count - begin, values);
}
