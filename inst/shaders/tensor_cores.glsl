// What every kernel for the tensor cores starts with.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor,
          BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;
