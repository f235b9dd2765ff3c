#version 450
// One phase of a wide recurrent layer. A group takes a few units of a few samples.
#include "recurrent.glsl"

layout(constant_id = 6) const uint SAMPLES = 4; // 4 or 8
// The first terms of a thread's sum. Their weights are loaded while the last phase still runs, and
// their factors all at once. Together the slices have no more of them than the group has threads.
layout(constant_id = 7) const uint KEPT = 1;
const uint UNITS = GROUP_SIZE / SLICES, UNIT_TILES = (HIDDEN + UNITS - 1) / UNITS;
// What is published lies as [sample in its tile, lane, unit, tile, parity of the phase].
const uint LANES = BACKWARD ? GATES : 1, QUADS_OF_UNIT = LANES * SAMPLES / 4;

// The factors of the kept weights, and then each thread's sums.
shared vec4 partial[SAMPLES * GROUP_SIZE];

vec4 sums[SAMPLES], kept[KEPT];

void accumulate(bool is_staged, uint first_quad, uint k, vec4 weights) {
  [[unroll]] for (uint quad = 0; quad < SAMPLES / 4; quad++) {
    mat4 factors = mat4(0.0);
    [[unroll]] for (uint lane = 0; lane < LANES; lane++) {
      uint at = k * QUADS_OF_UNIT + lane * SAMPLES / 4 + quad;
      factors[lane] = is_staged ? partial[at] : Quads(p.published).at[first_quad + at];
    }
    factors = transpose(factors);
    [[unroll]] for (uint i = 0; i < 4; i++) {
      sums[4 * quad + i] =
          fma(weights, BACKWARD ? factors[i] : factors[i].xxxx, sums[4 * quad + i]);
    }
  }
}

void multiply(uint first_quad, uint own, uint slice) {
  const uint STAGED = KEPT * SLICES * QUADS_OF_UNIT, LAST = HIDDEN * QUADS_OF_UNIT - 1;
  [[unroll]] for (uint first = 0; first < STAGED; first += GROUP_SIZE) {
    uint at = first + gl_LocalInvocationID.x;
    vec4 quad = Quads(p.published).at[first_quad + min(at, LAST)];
    if (at < STAGED) partial[at] = quad;
  }
  barrier();
  [[unroll]] for (uint i = 0; i < KEPT; i++) {
    uint k = slice + i * SLICES;
    if ((i + 1) * SLICES <= HIDDEN || k < HIDDEN) accumulate(true, 0, k, kept[i]);
  }
  // Four a turn keep more loads in flight.
  uint k = slice + KEPT * SLICES;
  for (; KEPT * SLICES < HIDDEN && k + 3 * SLICES < HIDDEN; k += 4 * SLICES) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
      accumulate(false, first_quad, k + i * SLICES, weights_of(own, k + i * SLICES));
    }
  }
  for (; KEPT * SLICES < HIDDEN && k < HIDDEN; k += SLICES)
    accumulate(false, first_quad, k, weights_of(own, k));
  barrier();
}

uint published_at(uint phase, uint tile) {
  return (phase % 2 * (p.group_count / UNIT_TILES) + tile) * (HIDDEN * LANES * SAMPLES);
}

void main() {
  uint group = p.first_group + group_index(), phase = p.round;
  uint thread = gl_LocalInvocationID.x, slice = thread / UNITS, tile = group / UNIT_TILES;
  unit = group % UNIT_TILES * UNITS + thread % UNITS;
  sample_index = tile * SAMPLES + slice;
  // Only the first phase follows another kernel than a phase, and it does not use the weights.
  uint own = min(unit, HIDDEN - 1);
  [[unroll]] for (uint i = 0; i < KEPT; i++) kept[i] = weights_of(own, slice + i * SLICES);
  bool leads = slice < SAMPLES && sample_index < p.samples && unit < HIDDEN;
  Given given;
  if (leads && phase > 0) given = fetch(phase);
  await_last_kernel();
  if (group >= p.group_count) return;
  if (leads) begin_launch();
  if (leads && phase == 0) given = fetch(phase);
  [[unroll]] for (uint i = 0; i < SAMPLES; i++) sums[i] = vec4(0.0);
  if (phase > 0) multiply(published_at(phase + 1, tile) / 4, own, slice);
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
