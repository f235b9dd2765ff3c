#version 450
// A tiled product over bits: for each pair of columns, the bits that both have set. Each group
// takes one tile and one part of the words; stream_finish.comp adds up the parts.
#include "common.glsl"

layout(buffer_reference, std430, buffer_reference_align = 16) buffer WordQuads { uvec4 at[]; };

// A thread counts ROWS x COLUMNS pairs, and the threads lie 16 to a column.
layout(constant_id = 1) const uint ROWS = 4;
layout(constant_id = 2) const uint COLUMNS = 4;
const uint ACROSS = GROUP_SIZE / 16;
const uint TILE_ROWS = 16 * ROWS, TILE_COLUMNS = ACROSS * COLUMNS;
const uint TILE_QUADS = 4;

layout(push_constant) uniform Arguments {
  Words counts;
  WordQuads a, b;
  uint rows, columns, column_quads, part_quads, row_tiles, tiles, parts;
  FIRST_GROUP;
} p;

// The padding spreads a column's quads over the banks.
shared uvec4 tile_a[TILE_QUADS][TILE_ROWS + 2], tile_b[TILE_QUADS][TILE_COLUMNS + 2];

void main() {
  uint group = p.first_group + group_index(), part = group / p.tiles, tile = group % p.tiles;
  if (part >= p.parts) return;
  uint first_row = tile % p.row_tiles * TILE_ROWS, first_column = tile / p.row_tiles * TILE_COLUMNS;
  uint thread = gl_LocalInvocationID.x, down = thread % 16, across = thread / 16;
  int counts[ROWS * COLUMNS];
  [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) counts[i] = 0;

  uint end = min(p.column_quads, (part + 1) * p.part_quads);
  for (uint first = part * p.part_quads; first < end; first += TILE_QUADS) {
    uint quad = thread % TILE_QUADS;
    for (uint line = thread / TILE_QUADS; line < TILE_ROWS; line += GROUP_SIZE / TILE_QUADS) {
      tile_a[quad][line] =
          p.a.at[min(first_row + line, p.rows - 1) * p.column_quads + first + quad];
    }
    for (uint line = thread / TILE_QUADS; line < TILE_COLUMNS; line += GROUP_SIZE / TILE_QUADS) {
      tile_b[quad][line] =
          p.b.at[min(first_column + line, p.columns - 1) * p.column_quads + first + quad];
    }
    barrier();
    for (uint q = 0; q < TILE_QUADS; q++) {
      uvec4 a[ROWS];
      [[unroll]] for (uint i = 0; i < ROWS; i++) a[i] = tile_a[q][down + 16 * i];
      [[unroll]] for (uint j = 0; j < COLUMNS; j++) {
        uvec4 b = tile_b[q][across + ACROSS * j];
        [[unroll]] for (uint i = 0; i < ROWS; i++) {
          ivec4 ones = bitCount(a[i] & b);
          counts[i + ROWS * j] += ones.x + ones.y + ones.z + ones.w;
        }
      }
    }
    barrier();
  }

  [[unroll]] for (uint j = 0; j < COLUMNS; j++) {
    [[unroll]] for (uint i = 0; i < ROWS; i++) {
      uint row = first_row + down + 16 * i, column = first_column + across + ACROSS * j;
      if (row < p.rows && column < p.columns) {
        p.counts.at[(part * p.columns + column) * p.rows + row] = counts[i + ROWS * j];
      }
    }
  }
}
