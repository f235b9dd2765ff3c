#include <math.h>

#include "cpu/cpu.h"
#include "cpu/grid.h"

#define PRODUCTS_PER_MOVED_ELEMENT 8
#define CACHED_ELEMENTS 262144
// A smaller region reads and packs too much for its products, so threads rather share the depth.
#define LEAST_REGION 8192
#define MOST_TERM_BYTES ((int64_t)16 << 20)
// And with so many columns for each thread, they share those of a whole batch.
#define LEAST_COLUMNS ((int64_t)48)

typedef struct {
  const vg_kernels *kernels;
  const vg_node *node;
  vg_tensor operand[3 + VG_MAX_GEMM_EXTRAS]; // with two batch axes
  vg_grid grid;
  vg_plane terms; // side by side, where the threads share the depth
  int64_t term_count;
} gemm_job;

static vg_plane batch_plane(const vg_tensor *x, int64_t matrix) {
  vg_tensor view = *x;
  view.offset += matrix % x->shape.dim[2] * x->stride[2] + matrix / x->shape.dim[2] * x->stride[3];
  return vg_plane_of(&view);
}

static vg_gemm_block block_of(const gemm_job *job, int64_t matrix, vg_region region) {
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
  return block;
}

static void regions_part(const void *data, int part, int parts) {
  const gemm_job *job = data;
  const int regions = job->grid.row_parts * job->grid.column_parts;
  const int64_t total = regions * vg_split_at(&job->operand[0].shape, 1).outer;
  for (int64_t i = vg_part_start(total, part, parts); i < vg_part_start(total, part + 1, parts);
       i++) {
    const vg_region region = vg_region_of(&job->grid, (int)(i % regions));
    if (region.rows == 0 || region.columns == 0) continue;
    const vg_gemm_block block = block_of(job, i / regions, region);
    job->kernels->gemm(&block, vg_packing_room(part));
  }
}

// The columns of all the matrices, one after another, in whole tiles.
static void columns_part(const void *data, int part, int parts) {
  const gemm_job *job = data;
  const vg_shape *shape = &job->operand->shape;
  const int64_t tiles = vg_ceil_div(shape->dim[1], VG_GEMM_TILE_COLUMNS);
  const int64_t total = tiles * vg_split_at(shape, 1).outer,
                end = vg_part_start(total, part + 1, parts);
  for (int64_t i = vg_part_start(total, part, parts), taken; i < end; i += taken) {
    taken = vg_min(end - i, tiles - i % tiles);
    const int64_t column = i % tiles * VG_GEMM_TILE_COLUMNS;
    const int64_t columns = vg_min(taken * VG_GEMM_TILE_COLUMNS, shape->dim[1] - column);
    const vg_gemm_block block =
        block_of(job, i / tiles, (vg_region){0, shape->dim[0], column, columns});
    job->kernels->gemm(&block, vg_packing_room(part));
  }
}

// Matrices times one column each. Their results are finished together, as columns of one plane.
static void vectors_part(const void *data, int part, int parts) {
  const gemm_job *job = data;
  const vg_tensor *operand = job->operand;
  const int64_t *extent = operand->shape.dim, first = vg_part_start(extent[2], part, parts);
  vg_gemm_block all = block_of(job, first, (vg_region){0, extent[0], 0, 1});
  vg_map_block *finish = &all.finish;
  finish->columns = vg_part_start(extent[2], part + 1, parts) - first;
  for (int i = 0; i < finish->plane_count; i++)
    finish->planes[i].column_stride = operand[i < 2 ? 0 : i + 1].stride[2];
  const int64_t element = (int64_t)vg_dtype_size(operand->dtype);
  vg_gemm_block one =
      vg_plain_product(finish->planes[0], all.a, all.b, extent[0], 1, all.depth, false);
  for (int64_t i = 0; i < finish->columns; i++) {
    one.a.data = all.a.data + i * operand[1].stride[2] * element;
    one.b.data = all.b.data + i * operand[2].stride[2] * element;
    one.finish.planes[0] = vg_plane_at(finish->planes[0], 0, i);
    job->kernels->gemm(&one, vg_packing_room(part));
  }
  if (!vg_program_copies(finish->program)) job->kernels->map(finish);
}

static vg_plane term_plane(const gemm_job *job, int64_t term) {
  return vg_plane_at(job->terms, 0, term * job->operand->shape.dim[1]);
}

// A term is the sum over one of the stretches into which the kernel itself would cut the depth.
static void terms_part(const void *data, int part, int parts) {
  const gemm_job *job = data;
  const int64_t depth = job->operand[1].shape.dim[1];
  const int64_t step = vg_gemm_step(depth, job->terms.dtype);
  const int regions = job->grid.row_parts * job->grid.column_parts;
  const int64_t total = regions * job->term_count;
  for (int64_t i = vg_part_start(total, part, parts); i < vg_part_start(total, part + 1, parts);
       i++) {
    const vg_region r = vg_region_of(&job->grid, (int)(i % regions));
    if (r.rows == 0 || r.columns == 0) continue;
    const int64_t k = i / regions * step;
    const vg_gemm_block block =
        vg_plain_product(vg_plane_at(term_plane(job, i / regions), r.row, r.column),
                         vg_plane_at(vg_plane_of(&job->operand[1]), r.row, k),
                         vg_plane_at(vg_plane_of(&job->operand[2]), k, r.column), r.rows, r.columns,
                         vg_min(step, depth - k), false);
    job->kernels->gemm(&block, vg_packing_room(part));
  }
}

// In the kernel's order, so the bits are those of one thread.
static void add_terms_part(const void *data, int part, int parts) {
  static const vg_program sum = {1, 0, VG_FIRST_STEP, {{VG_OP_add, {0, 1, 0}}}, {0}};
  const gemm_job *job = data;
  const int64_t *extent = job->operand->shape.dim, column = vg_part_start(extent[1], part, parts);
  const vg_region region = {0, extent[0], column,
                            vg_part_start(extent[1], part + 1, parts) - column};
  const vg_map_block finish = block_of(job, 0, region).finish;
  vg_map_block add = {&sum, 3, region.rows, region.columns, {finish.planes[0]}, false};
  for (int64_t term = 1; term < job->term_count; term++) {
    add.planes[1] = vg_plane_at(term_plane(job, term), 0, column);
    add.planes[2] = term == 1 ? vg_plane_at(job->terms, 0, column) : add.planes[0];
    job->kernels->map(&add);
  }
  if (!vg_program_copies(finish.program)) job->kernels->map(&finish);
}

// The fewest regions of each term with which no part waits for more than a fifth of its time.
static int regions_for_balance(int64_t terms, int parts) {
  int regions = 1;
  while (5 * terms * regions < 4 * vg_round_up(terms * regions, parts)) regions++;
  return regions;
}

static void share_depth(gemm_job *job, int parts) {
  const vg_tensor *out = job->operand;
  const int64_t rows = out->shape.dim[0], columns = out->shape.dim[1];
  job->terms = (vg_plane){vg_storage_new(VG_CPU, job->term_count * vg_bytes(out))->host, out->dtype,
                          1, rows};
  job->grid = vg_choose_grid(rows, columns, job->kernels->tile_rows,
                             regions_for_balance(job->term_count, parts));
  vg_parallel(terms_part, job, parts);
  const int adders = vg_parts_for((double)(job->term_count * rows * columns), VG_ELEMENTS_PER_PART);
  vg_parallel(add_terms_part, job, (int)vg_min(adders, columns));
}

// In multiply-adds. Operands that lie in one core's cache must first travel to the others, which
// is most of a thin product's time. Large ones are worth sharing just to read them.
static double shareable_work(const vg_tensor *operand, int64_t batch) {
  const double rows = (double)vg_round_up(operand->shape.dim[0], 16),
               columns = (double)operand->shape.dim[1] + 4, depth = (double)operand[1].shape.dim[1];
  const int64_t elements = vg_count(operand) + vg_span(operand + 1) + vg_span(operand + 2);
  const double travel = PRODUCTS_PER_MOVED_ELEMENT * (double)vg_min(elements, CACHED_ELEMENTS);
  const double reading = (double)elements * VG_PRODUCTS_PER_PART / (2 * VG_ELEMENTS_PER_PART);
  return fmax(reading, rows * columns * depth * (double)batch - travel);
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
  const int64_t rows = operand->shape.dim[0], columns = operand->shape.dim[1],
                depth = operand[1].shape.dim[1];
  vg_reserve_packing(parts);
  if (columns == 1 && batch >= vg_max(2, parts) && batch == operand->shape.dim[2]) {
    vg_parallel(vectors_part, &job, parts);
    return;
  }
  if (parts == 1 || batch >= parts || (batch > 1 && batch * columns >= LEAST_COLUMNS * parts)) {
    vg_parallel(columns_part, &job, parts);
    return;
  }
  job.term_count = vg_ceil_div(depth, vg_gemm_step(depth, operand->dtype));
  if (batch == 1 && job.term_count > 1 &&
      rows * columns < LEAST_REGION * (int64_t)vg_lane_count(parts) &&
      job.term_count * (int64_t)vg_bytes(operand) <= MOST_TERM_BYTES) {
    share_depth(&job, parts);
    return;
  }
  job.grid = vg_choose_grid(rows, columns, job.kernels->tile_rows, parts);
  vg_parallel(regions_part, &job, parts);
}
