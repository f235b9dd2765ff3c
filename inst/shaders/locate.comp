#version 450
// From positions along one axis of a dense tensor to places among all its elements.
#include "common.glsl"

layout(push_constant) uniform Arguments {
  Words result, index;
  uint count, inner;
  uint dim[6], stride[6]; // the index's extents, and the tensor's strides with 0 for the axis
} p;

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint place = 1 + (p.index.at[i] - 1) * p.inner, rest = i;
  [[unroll]] for (uint axis = 0; axis < 6; axis++) {
    place += rest % p.dim[axis] * p.stride[axis];
    rest /= p.dim[axis];
  }
  p.result.at[i] = place;
}
