#version 450
// Philox4x32-10 (Salmon et al., 2011): four uniform numbers a thread, the same as on the CPU.
#include "common.glsl"

layout(push_constant) uniform Arguments {
  Floats result;
  Words key;
  uint count;
} p;

void main() {
  uint block = thread_index();
  if (block >= (p.count + 3) / 4) return;
  uvec4 state = uvec4(block, 0, 0, 0);
  uvec2 key = uvec2(p.key.at[0], p.key.at[1]);
  [[unroll]] for (uint round = 0; round < 10; round++) {
    uvec2 high, low;
    umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), state.xz, high, low);
    state = uvec4(high.y ^ state.y ^ key.x, low.y, high.x ^ state.w ^ key.y, low.x);
    key += uvec2(0x9e3779b9u, 0xbb67ae85u);
  }
  vec4 uniforms = vec4(state >> 8 | 1) * (1.0 / 16777216.0);
  [[unroll]] for (uint i = 0; i < 4; i++) {
    if (4 * block + i < p.count) p.result.at[4 * block + i] = uniforms[i];
  }
}
