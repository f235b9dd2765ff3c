#version 450
// A narrow recurrent layer. A group takes one sample through many phases, and keeps as many of the
// weights as it can in registers.
#include "recurrent.glsl"

// The units that a thread sums over, and those of them whose weights it keeps. Multiples of 4.
layout(constant_id = 6) const uint SHARE = 4;
layout(constant_id = 7) const uint KEPT = 4;

// Forward, a quad has four units' h. Backward, it has one unit's gates.
const uint QUADS = BACKWARD ? SLICES * SHARE : SLICES * SHARE / 4;
shared vec4 published[QUADS];
shared vec4 partial[GROUP_SIZE];

vec4 kept[KEPT];

vec4 factor(uint first, uint i) {
  return BACKWARD ? published[first + i] : vec4(published[first / 4 + i / 4][i % 4]);
}

void main() {
  sample_index = p.first_group + group_index();
  if (sample_index >= p.samples) return;
  uint thread = gl_LocalInvocationID.x, first = thread / HIDDEN * SHARE;
  unit = thread % HIDDEN;
  bool leads = thread < HIDDEN;
  [[unroll]] for (uint i = 0; i < KEPT; i++) kept[i] = weights_of(unit, first + i);
  for (uint i = thread; i < QUADS; i += GROUP_SIZE) published[i] = vec4(0.0);
  uint phase = p.round * p.phases_per_round, end = min(phase + p.phases_per_round, p.steps + 1);
  Quads between_rounds = Quads(p.published);
  Given given;
  vec4 latest = vec4(0.0);
  if (leads) {
    begin_launch();
    given = fetch(phase);
    if (phase > 0) latest = between_rounds.at[sample_index * HIDDEN + unit];
  }
  barrier();
  for (; phase < end; phase++) {
    Given next;
    if (leads) {
      if (BACKWARD) {
        published[unit] = latest;
      } else {
        published[unit / 4][unit % 4] = latest.x;
      }
      next = fetch(phase + 1);
    }
    barrier();
    vec4 sums[2] = vec4[](vec4(0.0), vec4(0.0));
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
      sums[i % 2] = fma(kept[i], factor(first, i), sums[i % 2]);
    }
    [[dont_unroll]] for (uint k = first + KEPT; k < first + SHARE; k += 4) {
      [[unroll]] for (uint i = 0; i < 4; i++) {
        sums[i % 2] = fma(weights_of(unit, k + i), factor(k, i), sums[i % 2]);
      }
    }
    vec4 total = sums[0] + sums[1];
    if (!leads) partial[thread] = total;
    barrier();
    if (leads) {
      [[unroll]] for (uint s = 1; s < SLICES; s++) total += partial[s * HIDDEN + unit];
      latest = end_phase(phase, given, total);
      given = next;
    }
  }
  if (!leads) return;
  end_launch();
  between_rounds.at[sample_index * HIDDEN + unit] = latest;
}
