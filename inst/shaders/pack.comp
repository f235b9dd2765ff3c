#version 450
// Copies halves to the layouts of packed.glsl, an octet of channels for each thread. The bits are
// moved as bf16, whichever they are.
#define SHORTS
#include "storage.glsl"

const uint IMAGE = 0, WEIGHTS = 1, TURNED_WEIGHTS = 2;
layout(constant_id = 1) const uint FORM = IMAGE;

layout(push_constant) uniform Arguments {
  Octets result;
  Halves source;
  // Divisors of the result's extents, but the last. For an image they are its width, its height,
  // the samples and the octets of a group. For weights they are the columns of a group, the taps
  // across and down, and those octets.
  uvec2 extents[4];
  uvec2 size;   // of the source's planes
  uvec2 before; // zeros before an image, which may be negative; or the phases of turned weights
  uint channels, groups, count; // the first is of one group
} p;

void main() {
  uint rest = thread_index(), at[4];
  if (rest >= p.count) return;
  [[unroll]] for (uint axis = 0; axis < 4; axis++) {
    uint above = divided(rest, p.extents[axis]);
    at[axis] = rest - above * p.extents[axis].x;
    rest = above;
  }
  uvec2 place = FORM == IMAGE ? uvec2(at[0], at[1]) : uvec2(at[1], at[2]);
  uint channel = 8 * at[3], plane, step = 1;
  if (FORM == IMAGE) {
    place -= p.before;
    plane = (at[2] * p.groups + rest) * p.channels + channel;
  } else if (FORM == WEIGHTS) {
    plane = (rest * p.extents[0].x + at[0]) * p.channels + channel;
  } else {
    uint phases = p.before.x * p.before.y, phase = at[0] % phases;
    place = (uvec2(p.extents[1].x, p.extents[2].x) - 1 - place) * p.before +
            uvec2(phase % p.before.x, phase / p.before.x);
    step = p.extents[0].x / phases;
    plane = (rest * p.channels + channel) * step + at[0] / phases;
  }
  uint area = p.size.x * p.size.y, first = plane * area + place.y * p.size.x + place.x;
  uint present = all(lessThan(place, p.size)) ? p.channels - channel : 0;
  uvec4 words = uvec4(0);
  [[unroll]] for (uint i = 0; i < 8; i++) {
    uint bits = uint(p.source.at[i < present ? first + i * step * area : 0]);
    words[i / 2] |= (i < present ? bits : 0) << i % 2 * 16;
  }
  p.result.at[thread_index()] = words;
}
