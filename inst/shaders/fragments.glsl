// The matrices that a subgroup multiplies on the tensor cores, with f32 sums.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(constant_id = 13) const uint FRAGMENT_M = 16;
layout(constant_id = 14) const uint FRAGMENT_N = 16;
layout(constant_id = 15) const uint FRAGMENT_K = 16;

#define A_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define B_FRAGMENT coopmat<HALF, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define SUM_FRAGMENT                                                                               \
  coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor,
          BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;

uint share(uint i) { return gl_LocalInvocationID.x % GROUP_SIZE + i * GROUP_SIZE; }
