#version 450
// LU factors with partial pivoting, in place. Each panel of columns takes three rounds: its own
// factors, the swaps and the rows beside it, and the update of all below those.
#include "matrices.glsl"

// A matrix of one panel has one thread. Otherwise a whole group factors a panel.
layout(constant_id = 2) const bool IS_SMALL = false;

layout(buffer_reference, std430, buffer_reference_align = 4) coherent buffer Shared { float at[]; };

layout(push_constant) uniform Arguments {
  Shared x;
  Words order, swaps;
  Floats signs;
  uint size, matrices;
  ROUND;
  FIRST_GROUP;
} p;

shared float sizes[GROUP_SIZE];
shared uint places[GROUP_SIZE];

uint matrix;
#define AT(row, column) p.x.at[(matrix * p.size + (column)) * p.size + (row)]
#define OF_ROW(list, row) list.at[matrix * p.size + (row)]
#define LANE (IS_SMALL ? 0 : gl_LocalInvocationID.x)
#define LANES (IS_SMALL ? 1 : GROUP_SIZE)

void meet() {
  if (IS_SMALL) return;
  memoryBarrierBuffer();
  barrier();
}

void swap_rows(uint row, uint other, uint column) {
  float kept = AT(row, column);
  AT(row, column) = AT(other, column);
  AT(other, column) = kept;
}

// The first of the largest, from the diagonal down.
uint pivot_row(uint column) {
  float largest = -1.0;
  uint place = column;
  for (uint row = column + LANE; row < p.size; row += LANES) {
    float size = abs(AT(row, column));
    if (is_nan(size)) size = INFINITY;
    if (size > largest) place = row;
    largest = max(size, largest);
  }
  if (IS_SMALL) return place;
  sizes[LANE] = largest;
  places[LANE] = place;
  for (uint width = GROUP_SIZE / 2; width > 0; width /= 2) {
    barrier();
    uint other = LANE + width;
    if (LANE < width && (sizes[other] > sizes[LANE] ||
                         (sizes[other] == sizes[LANE] && places[other] < places[LANE]))) {
      sizes[LANE] = sizes[other];
      places[LANE] = places[other];
    }
  }
  barrier();
  return places[0];
}

void note_pivot(uint row, uint other, float pivot) {
  uint kept = OF_ROW(p.order, row);
  OF_ROW(p.order, row) = OF_ROW(p.order, other);
  OF_ROW(p.order, other) = kept;
  OF_ROW(p.swaps, row) = other;
  if ((pivot < 0.0) == (row == other)) p.signs.at[matrix] *= -1.0;
}

void factor_panel(uint first, uint end) {
  for (uint j = first; j < end; j++) {
    uint other = pivot_row(j);
    meet();
    for (uint column = first + LANE; column < end; column += LANES) swap_rows(j, other, column);
    meet();
    float pivot = AT(j, j);
    if (LANE == 0) note_pivot(j, other, pivot);
    for (uint row = j + 1 + LANE; row < p.size; row += LANES) {
      float factor = is_nan(pivot) || pivot != 0.0 ? quotient(AT(row, j), pivot) : 0.0;
      AT(row, j) = factor;
      for (uint column = j + 1; column < end; column++) AT(row, column) -= factor * AT(j, column);
    }
    meet();
  }
}

float less_products(uint row, uint column, uint begin, uint end) {
  float rest = AT(row, column);
  for (uint k = begin; k < end; k++) rest -= AT(row, k) * AT(k, column);
  return rest;
}

void main() {
  if (IS_SMALL) {
    matrix = THREAD;
    if (matrix >= p.matrices) return;
    p.signs.at[matrix] = 1.0;
    for (uint row = 0; row < p.size; row++) OF_ROW(p.order, row) = row;
    factor_panel(0, p.size);
    return;
  }
  // Round 0 only starts the order.
  uint phase = (p.round + 2) % 3, first = (max(p.round, 1) - 1) / 3 * BLOCK;
  uint end = min(first + BLOCK, p.size), blocks = (p.size + BLOCK - 1) / BLOCK;
  if (phase == 0) {
    matrix = group_index() + p.first_group;
    if (matrix < p.matrices) factor_panel(first, end);
    return;
  }
  uint i = THREAD % p.size, begin = THREAD / p.size % blocks * BLOCK;
  matrix = THREAD / p.size / blocks;
  if (matrix >= p.matrices) return;
  if (p.round == 0) {
    if (begin == 0) OF_ROW(p.order, i) = i;
    if (begin == 0 && i == 0) p.signs.at[matrix] = 1.0;
  } else if (phase == 1) {
    if (begin != first || (i >= first && i < end)) return;
    for (uint row = first; row < end; row++) swap_rows(row, OF_ROW(p.swaps, row), i);
    for (uint row = first; row < end && i >= end; row++)
      AT(row, i) = less_products(row, i, first, row);
  } else if (i >= end && begin >= end) {
    for (uint column = begin; column < min(begin + BLOCK, p.size); column++)
      AT(i, column) = less_products(i, column, first, first + BLOCK);
  }
}
