#version 450
// The upper Cholesky factor, in place. A thread owns a block of rows of one column. Each block of
// the diagonal takes three rounds: its factor, the rows beside it, and the update of all below.
#include "matrices.glsl"

layout(push_constant) uniform Arguments {
  Floats x;
  uint size, count;
  ROUND;
  FIRST_GROUP;
} p;

uint start;
#define AT(row, column) p.x.at[start + (row) + (column) * p.size]

float less_products(uint row, uint column, uint begin, uint end) {
  float rest = AT(row, column);
  for (uint k = begin; k < end; k++) rest -= AT(k, row) * AT(k, column);
  return rest;
}

// GLSL's root may be a few ULP off, which would hide a singular matrix of small whole numbers.
float root_of_pivot(float x) {
  if (is_nan(x) || x <= 0.0) return NAN;
  precise float rough = sqrt(x);
  precise float refined = rough + fma(-rough, rough, x) / (2.0 * rough);
  return x < INFINITY ? refined : x;
}

void solve_rows(uint column, uint begin, uint end) {
  for (uint row = begin; row < end; row++)
    AT(row, column) = quotient(less_products(row, column, begin, row), AT(row, row));
}

void main() {
  uint i = THREAD, blocks = (p.size + BLOCK - 1) / BLOCK;
  if (i >= p.count) return;
  uint column = i % p.size, first = i / p.size % blocks * BLOCK, end = min(first + BLOCK, p.size);
  uint phase = p.round % 3, pivots = p.round / 3 * BLOCK;
  start = i / p.size / blocks * p.size * p.size;
  if (p.round == 0) {
    for (uint row = max(first, column + 1); row < end; row++) AT(row, column) = 0.0;
  }
  if (phase == 0 && first == pivots && column == first) {
    for (uint j = first; j < end; j++) {
      solve_rows(j, first, j);
      AT(j, j) = root_of_pivot(less_products(j, j, first, j));
    }
  } else if (phase == 1 && first == pivots && column >= end) {
    solve_rows(column, first, end);
  } else if (phase == 2 && first > pivots) {
    for (uint row = first; row < min(end, column + 1); row++)
      AT(row, column) = less_products(row, column, pivots, pivots + BLOCK);
  }
}
