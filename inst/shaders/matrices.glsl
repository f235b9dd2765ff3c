// What the shaders of linear algebra share. They work through a matrix in blocks, with a few rounds
// of one launch for each, so that no thread's loops grow with the square of its size.
#include "common.glsl"

layout(constant_id = 1) const uint BLOCK = 16;

// A view of a batch of matrices.
struct Layout {
  uint row_stride, column_stride, batch_stride[4];
};

uint matrix_offset(uint matrix, uint extents[4], Layout view) {
  uint offset = 0;
  [[unroll]] for (uint axis = 0; axis < 4; axis++) {
    offset += matrix % extents[axis] * view.batch_stride[axis];
    matrix /= extents[axis];
  }
  return offset;
}

#define THREAD (thread_index() + p.first_group * GROUP_SIZE)
