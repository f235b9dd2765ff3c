#version 450
// One phase of a wide recurrent layer. A group takes a few units of a few samples.
#include "recurrent.glsl"

layout(constant_id = 6) const uint SAMPLES = 4; // 4 or 8
const uint UNITS = GROUP_SIZE / SLICES, UNIT_TILES = (HIDDEN + UNITS - 1) / UNITS;
// What is published lies as [sample in its tile, lane, unit, tile, parity of the phase].
const uint LANES = BACKWARD ? GATES : 1;

shared vec4 partial[SAMPLES * GROUP_SIZE];

vec4 sums[SAMPLES];

void accumulate(uint first_quad, uint k, vec4 weights) {
  [[unroll]] for (uint quad = 0; quad < SAMPLES / 4; quad++) {
    mat4 factors = mat4(0.0);
    [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
      factors[lane] = Quads(p.published).at[first_quad + (k * LANES + lane) * SAMPLES / 4 + quad];
    }
    factors = transpose(factors);
    [[unroll]] for (uint i = 0; i < 4; i++) {
      sums[4 * quad + i] =
          fma(weights, BACKWARD ? factors[i] : factors[i].xxxx, sums[4 * quad + i]);
    }
  }
}

uint published_at(uint phase, uint tile) {
  return (phase % 2 * (p.group_count / UNIT_TILES) + tile) * (HIDDEN * LANES * SAMPLES);
}

void main() {
  uint group = p.first_group + group_index(), phase = p.round;
  if (group >= p.group_count) return;
  uint thread = gl_LocalInvocationID.x, slice = thread / UNITS, tile = group / UNIT_TILES;
  unit = group % UNIT_TILES * UNITS + thread % UNITS;
  sample_index = tile * SAMPLES + slice;
  bool leads = slice < SAMPLES && sample_index < p.samples && unit < HIDDEN;
  Given given;
  if (leads) {
    begin_launch();
    given = fetch(phase);
  }
  [[unroll]] for (uint i = 0; i < SAMPLES; i++) sums[i] = vec4(0.0);
  uint first_quad = published_at(phase + 1, tile) / 4, own = min(unit, HIDDEN - 1), k = slice;
  uint end = phase > 0 ? HIDDEN : 0;
  // Four a turn keep more loads in flight.
  for (; k + 3 * SLICES < end; k += 4 * SLICES) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
      accumulate(first_quad, k + i * SLICES, weights_of(own, k + i * SLICES));
    }
  }
  for (; k < end; k += SLICES) accumulate(first_quad, k, weights_of(own, k));
  [[unroll]] for (uint i = 0; i < SAMPLES; i++) partial[i * GROUP_SIZE + thread] = sums[i];
  barrier();
  if (!leads) return;
  vec4 total = vec4(0.0);
  [[unroll]] for (uint s = 0; s < SLICES; s++) {
    total += partial[slice * GROUP_SIZE + s * UNITS + thread % UNITS];
  }
  vec4 latest = end_phase(phase, given, total);
  [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
    Floats(p.published).at[published_at(phase, tile) + (unit * LANES + lane) * SAMPLES + slice] =
        latest[lane];
  }
  end_launch();
}
