#version 450
// The norm of many tensors, and the factor that clips it, to the first two extras. Each group
// leaves its share in the third; the last to finish adds those up, always in the same order.
#include "tensor_list.glsl"

// A device without fences takes two launches: one for the shares, and one group for their total.
const uint WHOLE = 0, SHARES = 1, TOTAL = 2;
layout(constant_id = 3) const uint PART = WHOLE;

layout(buffer_reference, std430, buffer_reference_align = 4) coherent buffer Exchanged {
  uint at[];
};

shared float sums[GROUP_SIZE];
shared bool is_last;

float group_total(float sum) {
  uint thread = gl_LocalInvocationID.x;
  sums[thread] = sum;
  for (uint width = GROUP_SIZE / 2; width > 0; width /= 2) {
    barrier();
    if (thread < width) sums[thread] += sums[thread + width];
  }
  barrier();
  return sums[0];
}

float own_share() {
  uvec2 x = listed(0);
  precise float sum = 0.0;
  [[unroll]] for (uint i = 0; i < PER_THREAD; i += 4) {
    uint at = first_element + i * GROUP_SIZE;
    vec4 value = at < element_count ? load_run(x, F32, at, element_count - at) : vec4(0.0);
    value *= value;
    sum += (value.x + value.y) + (value.z + value.w);
  }
  return group_total(sum);
}

// Returns whether this group is the last to do so.
bool hand_over(float share) {
  Exchanged shares = Exchanged(p.extra[2]);
  Exchanged finished = Exchanged(advanced_by(uvec2(p.table), I32, 2 * p.rows * ROW_PAIRS));
  if (gl_LocalInvocationID.x == 0) {
    atomicExchange(shares.at[group_index()], floatBitsToUint(share));
    memoryBarrierBuffer();
    is_last = atomicAdd(finished.at[0], 1) == p.group_count - 1;
    memoryBarrierBuffer();
    // A plan runs this again with the same table.
    if (is_last) atomicExchange(finished.at[0], 0);
  }
  barrier();
  return is_last;
}

void add_shares() {
  // SPIRV-Cross needs a variable behind each atomic operation.
  Exchanged shares = Exchanged(p.extra[2]);
  precise float sum = 0.0;
  for (uint i = gl_LocalInvocationID.x; i < p.group_count; i += GROUP_SIZE) {
    if (PART == TOTAL) sum += Floats(p.extra[2]).at[i];
    else sum += uintBitsToFloat(atomicOr(shares.at[i], 0));
  }
  float total = group_total(sum), norm = total < INFINITY ? sqrt(total) : total;
  if (gl_LocalInvocationID.x != 0) return;
  Floats(p.extra[0]).at[0] = norm;
  Floats(p.extra[1]).at[0] = norm <= p.limit ? 1.0 : quotient(p.limit, norm);
}

void main() {
  if (PART != TOTAL) {
    if (!locate_share()) return;
    float share = own_share();
    if (PART == SHARES) {
      if (gl_LocalInvocationID.x == 0) Floats(p.extra[2]).at[group_index()] = share;
      return;
    }
    if (!hand_over(share)) return;
  }
  add_shares();
}
