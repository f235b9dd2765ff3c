#version 450
// Adds up the parts of each count and divides by the streams' length, in the CPU's own steps.
#include "common.glsl"

layout(push_constant) uniform Arguments {
  Floats result;
  Words counts;
  uint count, parts, bits;
  float per_bit;
} p;

void main() {
  uint at = thread_index(), total = 0;
  if (at >= p.count) return;
  for (uint part = 0; part < p.parts; part++) total += p.counts.at[part * p.count + at];
  precise float value = float(total / p.bits) + float(total % p.bits) * p.per_bit;
  p.result.at[at] = value;
}
