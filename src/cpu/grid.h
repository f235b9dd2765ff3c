// Shares a matrix among threads. Products and updates share alike, so that a weight, its gradient
// and its moments stay in one core's cache.
#ifndef VG_CPU_GRID_H
#define VG_CPU_GRID_H

#include "core/base.h"

typedef struct {
  int64_t rows, columns, tile_rows;
  int row_parts, column_parts;
} vg_grid;

typedef struct {
  int64_t row, rows, column, columns;
} vg_region;

// At most `parts` regions, cut at multiples of `tile_rows`.
vg_grid vg_choose_grid(int64_t rows, int64_t columns, int64_t tile_rows, int parts);
// Empty for a part beyond the grid.
vg_region vg_region_of(const vg_grid *grid, int part);

#endif
