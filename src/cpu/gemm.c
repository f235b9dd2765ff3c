#include <math.h>
#include <stdlib.h>

#include "cpu/cpu.h"
#include "cpu/grid.h"

#define PRODUCTS_PER_MOVED_ELEMENT 8
#define CACHED_ELEMENTS 262144

typedef struct {
  const vg_kernels *kernels;
  const vg_node *node;
  vg_tensor operand[3 + VG_MAX_GEMM_EXTRAS]; // with two batch axes
  vg_grid grid;
} gemm_job;

// Each lane keeps its own, so that it stays in that thread's cache.
static char *scratch[VG_MAX_THREADS];

void vg_reserve_packing(int parts) {
  for (int i = 0; i < vg_lane_count(parts); i++) {
    if (!scratch[i]) scratch[i] = vg_calloc(VG_GEMM_SCRATCH_BYTES + 64, 1);
  }
}

void *vg_packing_room(int part) {
  char *room = scratch[vg_lane_of(part)];
  return room + (64 - (uintptr_t)room % 64);
}

static vg_plane batch_plane(const vg_tensor *x, int64_t matrix) {
  vg_tensor view = *x;
  view.offset += matrix % x->shape.dim[2] * x->stride[2] + matrix / x->shape.dim[2] * x->stride[3];
  return vg_plane_of(&view);
}

static void multiply_region(const gemm_job *job, int64_t matrix, int part, void *packing) {
  vg_region region = vg_region_of(&job->grid, part);
  if (region.rows == 0 || region.columns == 0) return;
  const int64_t row = region.row, column = region.column;

  vg_gemm_block block;
  block.a = vg_plane_at(batch_plane(&job->operand[1], matrix), row, 0);
  block.b = vg_plane_at(batch_plane(&job->operand[2], matrix), 0, column);
  block.depth = job->operand[1].shape.dim[1];
  block.add = false;
  vg_map_block *finish = &block.finish;
  *finish = (vg_map_block){
      &job->node->program, job->node->operand_count - 1, region.rows, region.columns, {{0}}, false};
  finish->planes[0] = finish->planes[1] =
      vg_plane_at(batch_plane(job->operand, matrix), row, column);
  for (int i = 2; i < finish->plane_count; i++) {
    finish->planes[i] = vg_plane_at(batch_plane(&job->operand[i + 1], matrix), row, column);
  }
  job->kernels->gemm(&block, packing);
}

static void gemm_part(const void *data, int part, int parts) {
  const gemm_job *job = data;

  int regions = job->grid.row_parts * job->grid.column_parts;
  int64_t total = regions * vg_split_at(&job->operand[0].shape, 1).outer;
  for (int64_t i = vg_part_start(total, part, parts); i < vg_part_start(total, part + 1, parts);
       i++) {
    multiply_region(job, i / regions, (int)(i % regions), vg_packing_room(part));
  }
}

// In multiply-adds. Operands that lie in one core's cache must first travel to the others, which
// is most of a thin product's time.
static double shareable_work(const vg_tensor *operand, int64_t batch) {
  const double rows = (double)vg_round_up(operand->shape.dim[0], 16),
               columns = (double)operand->shape.dim[1] + 4, depth = (double)operand[1].shape.dim[1];
  const int64_t elements = vg_count(operand) + vg_span(operand + 1) + vg_span(operand + 2);
  const double travel = PRODUCTS_PER_MOVED_ELEMENT * (double)vg_min(elements, CACHED_ELEMENTS);
  return fmax(0, rows * columns * depth * (double)batch - travel);
}

// Vectors run down columns, so a single row is computed as its transpose. The sums are the same.
static void take_operands(vg_tensor *to, const vg_node *node) {
  const int64_t *extent = node->operand->shape.dim;
  const bool transposes = extent[0] == 1 && extent[1] > VG_GEMM_TILE_COLUMNS;
  for (int i = 0; i < node->operand_count; i++) {
    const int other = i == 1 || i == 2 ? 3 - i : i;
    to[i] = transposes ? vg_swapped(&node->operand[other], 0, 1) : node->operand[i];
  }
  vg_collapse(to, node->operand_count, 2);
}

void vg_cpu_gemm(const vg_node *node) {
  if (vg_cpu_gemv(node)) return;
  gemm_job job = {.kernels = vg_kernels_for(node->operand->dtype), .node = node};
  take_operands(job.operand, node);
  const vg_tensor *operand = job.operand;
  int64_t batch = vg_split_at(&operand->shape, 1).outer;
  int parts = vg_parts_for(shareable_work(operand, batch), VG_PRODUCTS_PER_PART);
  bool whole_matrices = batch % parts == 0 || batch >= 4 * (int64_t)parts;
  job.grid = vg_choose_grid(operand->shape.dim[0], operand->shape.dim[1], job.kernels->tile_rows,
                            whole_matrices ? 1 : parts);
  vg_reserve_packing(parts);
  vg_parallel(gemm_part, &job, parts);
}
