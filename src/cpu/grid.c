#include "cpu/grid.h"

#include "cpu/threads.h"

// Makes the largest region as cheap as it can be. Regions side by side each fetch and pack the same
// rows of a product's first factor, which is counted as a share of the work and some more columns.
// Those above one another fetch the same columns of the second, and write short runs: more rows.
vg_grid vg_choose_grid(int64_t rows, int64_t columns, int64_t tile_rows, int parts) {
  vg_grid grid = {rows, columns, tile_rows, 1, 1};
  int64_t row_tiles = vg_ceil_div(rows, tile_rows), least = INT64_MAX;
  for (int row_parts = 1; row_parts <= vg_min(parts, row_tiles); row_parts++) {
    int column_parts = parts / row_parts;
    int64_t height = vg_min(rows, vg_ceil_div(row_tiles, row_parts) * tile_rows);
    int64_t cost = (height + 16) * (vg_ceil_div(columns, column_parts) + 12 + columns / 32);
    if (cost >= least) continue;
    least = cost;
    grid.row_parts = row_parts;
    grid.column_parts = column_parts;
  }
  return grid;
}

vg_region vg_region_of(const vg_grid *grid, int part) {
  int down = part % grid->row_parts, across = part / grid->row_parts;
  if (across >= grid->column_parts) return (vg_region){0};
  int64_t row_tiles = vg_ceil_div(grid->rows, grid->tile_rows);
  int64_t row = grid->tile_rows * vg_part_start(row_tiles, down, grid->row_parts);
  int64_t row_end =
      vg_min(grid->rows, grid->tile_rows * vg_part_start(row_tiles, down + 1, grid->row_parts));
  int64_t column = vg_part_start(grid->columns, across, grid->column_parts);
  return (vg_region){row, row_end - row, column,
                     vg_part_start(grid->columns, across + 1, grid->column_parts) - column};
}
