#version 450
// Each group's share of the sum of squares of many tensors, written to the first extra.
#include "tensor_list.glsl"

shared float sums[GROUP_SIZE];

void main() {
  if (!locate_share()) return;
  Floats x = listed(0);
  precise float sum = 0.0;
  [[unroll]] for (uint i = 0; i < PER_THREAD; i++) {
    uint at = first_element + i * GROUP_SIZE;
    float value = at < element_count ? x.at[at] : 0.0;
    sum += value * value;
  }
  uint thread = gl_LocalInvocationID.x;
  sums[thread] = sum;
  for (uint width = GROUP_SIZE / 2; width > 0; width /= 2) {
    barrier();
    if (thread < width) sums[thread] += sums[thread + width];
  }
  if (thread == 0) Floats(p.extra[0]).at[group_index()] = sums[0];
}
