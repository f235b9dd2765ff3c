#version 450
// [inner, extent, outer] to [inner, id_count, outer]. It moves bits, so it serves every dtype.
#include "common.glsl"

layout(push_constant) uniform Arguments {
  Words result, x;
  Ints ids;
  uint inner, extent, id_count, count;
  int base;
} p;

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint slice = i / p.inner, id = uint(p.ids.at[slice % p.id_count] - p.base);
  uint value = 0;
  if (id < p.extent) value = p.x.at[(slice / p.id_count * p.extent + id) * p.inner + i % p.inner];
  p.result.at[i] = value;
}
