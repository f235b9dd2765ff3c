#version 450
// Solves triangular systems in place. A thread owns a block of rows of one column. In each round it
// subtracts what the last round solved, and solves its own block if that is the next.
#include "matrices.glsl"

layout(push_constant) uniform Arguments {
  Floats x, t;
  uint size, columns, count, is_upper, has_unit_diagonal, is_identity, extents[4];
  Layout view;
  ROUND;
  FIRST_GROUP;
} p;

uint x_start, t_start;

// An upper triangle is a lower one, counted from its end.
uint place(uint i) { return p.is_upper != 0 ? p.size - 1 - i : i; }

float less_solved(float rest, uint row, uint begin, uint end) {
  uint line = t_start + place(row) * p.view.row_stride;
  for (uint k = begin; k < end; k++)
    rest -= p.t.at[line + place(k) * p.view.column_stride] * p.x.at[x_start + place(k)];
  return rest;
}

void main() {
  uint i = THREAD, blocks = (p.size + BLOCK - 1) / BLOCK;
  if (i >= p.count) return;
  uint column = i % p.columns, block = i / p.columns % blocks, matrix = i / p.columns / blocks;
  if (block < p.round) return;
  x_start = (matrix * p.columns + column) * p.size;
  t_start = matrix_offset(matrix, p.extents, p.view);
  uint first = block * BLOCK, solved = p.round * BLOCK;
  for (uint row = first; row < min(first + BLOCK, p.size); row++) {
    bool is_fresh = p.round == 0 && p.is_identity != 0;
    float rest = is_fresh ? float(place(row) == column) : p.x.at[x_start + place(row)];
    rest = less_solved(rest, row, max(solved, BLOCK) - BLOCK, block == p.round ? row : solved);
    if (block == p.round && p.has_unit_diagonal == 0) {
      uint step = p.view.row_stride + p.view.column_stride;
      rest = quotient(rest, p.t.at[t_start + place(row) * step]);
    }
    p.x.at[x_start + place(row)] = rest;
  }
}
