#version 450
// Copies weights to the order in which halo_images.glsl stages them, with zeros past every end. A
// thread takes eight columns. The bits are moved as bf16, whichever they are.
#define SHORTS
#include "storage.glsl"

// For the input's gradient, the window is flipped and the two kinds of channels change places.
layout(constant_id = 1) const bool TURNS = false;

// The result's axes. Its octets come before the lines or else after them.
const uint INNER_OCTET = 0, CHANNEL = 1, TAP_X = 2, TAP_Y = 3, OUTER_OCTET = 4, PASS_X = 5,
           PASS_Y = 6, CHUNK = 7, TILE = 8, AXES = 9;

layout(push_constant) uniform Arguments {
  Octets result;
  Halves source;
  uvec2 tap_step, pass_step; // in the window
  uvec2 window, phases;      // of the convolution that is run
  uvec2 size;                // of the source's window
  uint extents[AXES];        // the groups follow
  uint channels, columns, tile_columns, count;
} p;

void main() {
  uint group = thread_index(), at[AXES];
  if (group >= p.count) return;
  [[unroll]] for (uint axis = 0; axis < AXES; axis++) {
    at[axis] = group % p.extents[axis];
    group /= p.extents[axis];
  }
  uint channel = at[CHUNK] * p.extents[CHANNEL] + at[CHANNEL];
  uvec2 tap = uvec2(at[TAP_X], at[TAP_Y]) * p.tap_step;
  tap += uvec2(at[PASS_X], at[PASS_Y]) * p.pass_step;
  uvec4 words = uvec4(0);
  [[unroll]] for (uint i = 0; i < 8; i++) {
    uint column = at[TILE] * p.tile_columns + (at[INNER_OCTET] + at[OUTER_OCTET]) * 8 + i;
    uint plane = (group * p.columns + column) * p.channels + channel;
    uvec2 place = tap;
    if (TURNS) {
      uint phase = column % (p.phases.x * p.phases.y);
      column /= p.phases.x * p.phases.y;
      plane = (group * p.channels + channel) * p.columns + column;
      place = (p.window - 1 - tap) * p.phases + uvec2(phase % p.phases.x, phase / p.phases.x);
    }
    bool is_present = channel < p.channels && column < p.columns &&
                      all(lessThan(uvec4(place, tap), uvec4(p.size, p.window)));
    uint element = (plane * p.size.y + place.y) * p.size.x + place.x;
    uint bits = uint(p.source.at[is_present ? element : 0]);
    words[i / 2] |= (is_present ? bits : 0) << i % 2 * 16;
  }
  p.result.at[thread_index()] = words;
}
