// The matrices that a subgroup multiplies on the tensor cores, with f32 sums.
#include "tensor_cores.glsl"

layout(constant_id = 13) const uint FRAGMENT_M = 16;
layout(constant_id = 14) const uint FRAGMENT_N = 16;
layout(constant_id = 15) const uint FRAGMENT_K = 16;

#define A_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define B_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define SUM_FRAGMENT                                                                               \
  coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

uint share(uint i) { return gl_LocalInvocationID.x % GROUP_SIZE + i * GROUP_SIZE; }
