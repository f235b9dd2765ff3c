// An f64 product with one column or one row. Its sums are cut by the shape alone, so results do
// not depend on the number of threads.
#include "cpu/cpu.h"

#define STRIP VG_GEMV_STRIP
// Shorter sums gain nothing from being split among a vector's lanes.
#define LEAST_DOT_LENGTH (VG_MAX_SCALAR_TERMS + 1)
#define ROWS_PER_UNIT 64

typedef struct {
  const vg_kernels *kernels;
  double *out; // for dots, a column for each piece
  const double *a, *x;
  int64_t rows, depth, lead, step;
} gemv_job;

static void columns_part(const void *data, int part, int parts) {
  const gemv_job *job = data;
  const int64_t lines = vg_ceil_div(job->rows, 8);
  const int64_t end = vg_min(job->rows, 8 * vg_part_start(lines, part + 1, parts));
  for (int64_t row = 8 * vg_part_start(lines, part, parts); row < end; row += STRIP) {
    job->kernels->weigh_columns(job->out + row, job->a + row, job->lead, job->x, job->step,
                                vg_min(STRIP, end - row), job->depth);
  }
}

// A gradient's product follows the forward one, so going backwards finds the end of the matrix
// still in the cache.
static void dots_part(const void *data, int part, int parts) {
  const gemv_job *job = data;
  const int64_t groups = vg_ceil_div(job->rows, ROWS_PER_UNIT);
  const int64_t units = groups * vg_ceil_div(job->depth, STRIP);
  for (int64_t unit = vg_part_start(units, part + 1, parts) - 1;
       unit >= vg_part_start(units, part, parts); unit--) {
    const int64_t row = unit % groups * ROWS_PER_UNIT, piece = unit / groups, k = piece * STRIP;
    job->kernels->dot_rows(job->out + piece * job->rows + row, job->a + row * job->lead + k,
                           job->lead, job->x + k, vg_min(ROWS_PER_UNIT, job->rows - row),
                           vg_min(STRIP, job->depth - k));
  }
}

static void run_dots(gemv_job job, int parts) {
  double *out = job.out;
  const int64_t pieces = vg_ceil_div(job.depth, STRIP);
  if (pieces > 1) job.out = (double *)vg_storage_new(VG_CPU, pieces * job.rows * sizeof *out)->host;
  vg_parallel(dots_part, &job, parts);
  if (pieces > 1) job.kernels->reduce(VG_SUM, out, job.out, job.rows, job.rows, pieces, 1);
}

static void run_epilogue(const vg_node *node) {
  vg_tensor operand[2 + VG_MAX_GEMM_EXTRAS] = {node->operand[0], node->operand[0]};
  for (int i = 3; i < node->operand_count; i++) operand[i - 1] = node->operand[i];
  vg_cpu_map(&(vg_node){VG_MAP, 1, node->operand_count - 1, operand, .program = node->program});
}

bool vg_cpu_gemv(const vg_node *node) {
  const vg_tensor *out = node->operand;
  const int64_t rows = vg_count(out);
  const bool is_column = out->shape.dim[0] == rows;
  if (out->dtype != VG_F64 || (!is_column && out->shape.dim[1] != rows)) return false;
  const vg_tensor a = is_column ? node->operand[1] : vg_swapped(&node->operand[2], 0, 1);
  const vg_tensor x = is_column ? node->operand[2] : vg_swapped(&node->operand[1], 0, 1);
  const int64_t depth = a.shape.dim[1];
  const bool by_dots = depth >= LEAST_DOT_LENGTH && a.stride[1] == 1 && x.stride[0] == 1;
  if (!by_dots && (a.stride[0] != 1 || rows < 8 || depth > STRIP)) return false;
  const gemv_job job = {
      vg_kernels_for(VG_F64),    vg_host_data(out), vg_host_data(&a), vg_host_data(&x), rows, depth,
      a.stride[by_dots ? 0 : 1], x.stride[0]};
  const int parts = vg_parts_for((double)rows * (double)depth, 4 * VG_ELEMENTS_PER_PART);
  if (by_dots) {
    run_dots(job, parts);
  } else {
    vg_parallel(columns_part, &job, parts);
  }
  if (!vg_program_copies(&node->program)) run_epilogue(node);
  return true;
}

typedef struct {
  const vg_kernels *kernels;
  const vg_node *node;
  double *sums; // a column for each strip
} pair_job;

static void pair_part(const void *data, int part, int parts) {
  const pair_job *job = data;
  const vg_node *node = job->node;
  const vg_tensor *out = &node->operand[1], *a = &node->operand[2], *x = &node->operand[3];
  const int64_t width = a->shape.dim[1], strips = vg_ceil_div(a->shape.dim[0], STRIP);
  for (int64_t i = vg_part_start(strips, part, parts); i < vg_part_start(strips, part + 1, parts);
       i++) {
    const int64_t row = i * STRIP, rows = vg_min(STRIP, a->shape.dim[0] - row);
    const double *strip = (const double *)vg_host_data(a) + row;
    double *values = (double *)vg_host_data(out) + row;
    job->kernels->weigh_columns(values, strip, a->stride[1], vg_host_data(x), x->stride[0], rows,
                                width);
    vg_map_block epilogue = {&node->program, node->operand_count - 2, rows, 1, {{0}}, false};
    for (int j = 0; j < epilogue.plane_count; j++)
      epilogue.planes[j] = vg_plane_at(vg_plane_of(j < 2 ? out : &node->operand[2 + j]), row, 0);
    if (!vg_program_copies(&node->program)) job->kernels->map(&epilogue);
    job->kernels->dot_rows(job->sums + i * width, strip, a->stride[1], values, width, rows);
  }
}

// The sums are those that vg_cpu_gemv() takes for each product.
void vg_cpu_gemv_pair(const vg_node *node) {
  const vg_tensor *a = &node->operand[2];
  const int64_t width = a->shape.dim[1], strips = vg_ceil_div(a->shape.dim[0], STRIP);
  double *back = vg_host_data(node->operand);
  pair_job job = {vg_kernels_for(VG_F64), node, back};
  if (strips > 1) job.sums = (double *)vg_storage_new(VG_CPU, strips * width * sizeof *back)->host;
  vg_parallel(pair_part, &job, vg_parts_for(2 * (double)vg_count(a), 4 * VG_ELEMENTS_PER_PART));
  if (strips > 1) job.kernels->reduce(VG_SUM, back, job.sums, width, width, strips, 1);
}
