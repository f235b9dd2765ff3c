#version 450
// [inner, extent, outer] to [inner, id_count, outer]. It moves bits, so it serves every dtype.
#include "storage.glsl"

layout(constant_id = 1) const uint TYPE = F32; // or BF16, for single halves
layout(constant_id = 2) const bool STRIDED = false;

layout(push_constant) uniform Arguments {
  uvec2 result, x;
  Ints ids;
  uint inner, extent, id_count, count;
  int base;
  uint dim[6], stride[6]; // of x
} p;

// Where the element of this number lies in a view.
uint offset_of(uint number) {
  uint offset = 0;
  [[unroll]] for (uint axis = 0; axis < 6; axis++) {
    offset += number % p.dim[axis] * p.stride[axis];
    number /= p.dim[axis];
  }
  return offset;
}

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint slice = i / p.inner, id = uint(p.ids.at[slice % p.id_count] - p.base);
  uint from = (slice / p.id_count * p.extent + id) * p.inner + i % p.inner;
  if (STRIDED) from = offset_of(from);
  store_one(p.result, TYPE, i, id < p.extent ? load_one(p.x, TYPE, from) : 0.0);
}
