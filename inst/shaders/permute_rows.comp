#version 450
// Reorders the rows of each matrix, or undoes that.
#include "matrices.glsl"

layout(push_constant) uniform Arguments {
  Floats result, x;
  Words order;
  uint rows, columns, count, is_undone, extents[4];
  Layout x_view, order_view;
} p;

void main() {
  uint i = thread_index();
  if (i >= p.count) return;
  uint row = i % p.rows, column = i / p.rows % p.columns, matrix = i / p.rows / p.columns;
  uint other = p.order.at[matrix_offset(matrix, p.extents, p.order_view) + row];
  uint from = matrix_offset(matrix, p.extents, p.x_view) + column * p.x_view.column_stride +
              (p.is_undone != 0 ? row : other) * p.x_view.row_stride;
  p.result.at[p.is_undone != 0 ? i - row + other : i] = p.x.at[from];
}
