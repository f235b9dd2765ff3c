// The start of every kernel: buffers by device address, and a flat numbering of workgroups.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

// SignedZeroInfNanPreserve for f32. The host strips it for a device that lacks it.
spirv_execution_mode(capabilities = [4466], 4461, 32);

layout(local_size_x_id = 0) in;
const uint GROUP_SIZE = gl_WorkGroupSize.x;

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer Quads { vec4 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer Pairs { uvec2 at[]; };

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

// Groups form a grid, as one axis may hold only 65535; its last row can overshoot the work.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
uint thread_index() { return group_index() * GROUP_SIZE + gl_LocalInvocationID.x; }
// A long launch may come in pieces. Its arguments end with this, to be added to group_index().
#define FIRST_GROUP layout(offset = 124) uint first_group
// A launch that is repeated has this before that. It counts from 0.
#define ROUND layout(offset = 120) uint round

// In a CUDA graph, a kernel that calls this runs up to the call while the kernel before it is still
// at work. All threads must reach it, and until then touch nothing that the other kernel writes.
void await_last_kernel() {}

// By its bits, since a compiler may assume that isnan() is false.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

// GLSL's division may be 2.5 ULP off, so that 21 / 7 is not 3; one correction mends that.
float quotient(float a, float b) {
  bool huge = abs(b) > 1e37;
  precise float top = huge ? 0.25 * a : a;
  precise float bottom = huge ? 0.25 * b : b;
  precise float rough = top / bottom;
  precise float refined = rough + fma(-rough, bottom, top) / bottom;
  return abs(refined) < INFINITY && !is_nan(refined) && rough != 0.0 ? refined : rough;
}

// `divisor` is a number and its multiplier from gpu_divisor(). `x` is below 2^31.
uint divided(uint x, uvec2 divisor) {
  uint high, low;
  umulExtended(x, divisor.y, high, low);
  return high + x >> findMSB(divisor.x - 1) + 1;
}
