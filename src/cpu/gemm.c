#include <stdlib.h>

#include "cpu/cpu.h"

// The multiply-adds that pay for handing a part to another thread.
#define PRODUCTS_PER_PART 400e3

typedef struct {
  const vg_kernels *kernels;
  const vg_node *node;
  vg_tensor operand[3]; // with two batch axes
  int row_parts, column_parts;
} gemm_job;

// Each part keeps its own, so that it stays in that thread's cache.
static char *scratch[VG_MAX_THREADS];

static vg_plane batch_plane(const vg_tensor *x, int64_t matrix) {
  vg_tensor view = *x;
  view.offset += matrix % x->shape.dim[2] * x->stride[2] + matrix / x->shape.dim[2] * x->stride[3];
  return vg_plane_of(&view);
}

static void multiply_region(const gemm_job *job, int64_t matrix, int region, void *packing) {
  const vg_shape *shape = &job->operand[0].shape;
  int64_t tile_rows = job->kernels->tile_rows, row_tiles = vg_ceil_div(shape->dim[0], tile_rows);
  int row_part = region % job->row_parts, column_part = region / job->row_parts;
  int64_t row = tile_rows * vg_part_start(row_tiles, row_part, job->row_parts);
  int64_t row_end =
      vg_min(shape->dim[0], tile_rows * vg_part_start(row_tiles, row_part + 1, job->row_parts));
  int64_t column = vg_part_start(shape->dim[1], column_part, job->column_parts);
  int64_t column_end = vg_part_start(shape->dim[1], column_part + 1, job->column_parts);
  if (row >= row_end || column >= column_end) return;

  vg_gemm_block block;
  block.a = vg_plane_at(batch_plane(&job->operand[1], matrix), row, 0);
  block.b = vg_plane_at(batch_plane(&job->operand[2], matrix), 0, column);
  block.depth = job->operand[1].shape.dim[1];
  vg_map_block *finish = &block.finish;
  *finish = (vg_map_block){
      &job->node->program, job->node->operand_count - 1, row_end - row, column_end - column, {{0}}};
  finish->planes[0] = finish->planes[1] =
      vg_plane_at(batch_plane(job->operand, matrix), row, column);
  for (int i = 2; i < finish->plane_count; i++) {
    finish->planes[i] = vg_plane_at(vg_plane_of(&job->node->operand[i + 1]), row, column);
  }
  job->kernels->gemm(&block, packing);
}

static void gemm_part(const void *data, int part, int parts) {
  const gemm_job *job = data;
  char *packing = scratch[part] + (64 - (uintptr_t)scratch[part] % 64);
  int regions = job->row_parts * job->column_parts;
  int64_t total = regions * vg_split_at(&job->operand[0].shape, 1).outer;
  for (int64_t i = vg_part_start(total, part, parts); i < vg_part_start(total, part + 1, parts);
       i++) {
    multiply_region(job, i / regions, (int)(i % regions), packing);
  }
}

// Picks the grid whose largest region is cheapest. Each region packs its own rows of `a`, which
// costs about as much as a dozen more columns.
static void choose_grid(gemm_job *job, int parts) {
  const vg_shape *shape = &job->operand[0].shape;
  int64_t tile_rows = job->kernels->tile_rows, row_tiles = vg_ceil_div(shape->dim[0], tile_rows);
  int64_t least = INT64_MAX;
  for (int row_parts = 1; row_parts <= vg_min(parts, row_tiles); row_parts++) {
    int column_parts = parts / row_parts;
    int64_t rows = vg_min(shape->dim[0], vg_ceil_div(row_tiles, row_parts) * tile_rows);
    int64_t cost = (rows + 4) * (vg_ceil_div(shape->dim[1], column_parts) + 12);
    if (cost >= least) continue;
    least = cost;
    job->row_parts = row_parts;
    job->column_parts = column_parts;
  }
}

void vg_cpu_gemm(const vg_node *node) {
  const vg_tensor *operand = node->operand;
  gemm_job job = {vg_kernels_for(operand->dtype), node, {operand[0], operand[1], operand[2]}, 1, 1};
  vg_collapse(job.operand, 3, 2);
  int64_t batch = vg_split_at(&operand->shape, 1).outer;
  double products = (double)vg_round_up(operand->shape.dim[0], 16) *
                    (double)(operand->shape.dim[1] + 4) * (double)operand[1].shape.dim[1] *
                    (double)batch;
  int parts = vg_parts_for(products, PRODUCTS_PER_PART);
  if (batch % parts != 0 && batch < 4 * (int64_t)parts) choose_grid(&job, parts);
  for (int i = 0; i < parts; i++) {
    if (!scratch[i]) scratch[i] = vg_calloc(VG_GEMM_SCRATCH_BYTES + 64, 1);
  }
  vg_parallel(gemm_part, &job, parts);
}
