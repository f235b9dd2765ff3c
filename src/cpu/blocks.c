#include "cpu/blocks.h"

#include "cpu/grid.h"

// A step of a factorization takes about as long as this many multiply-adds of a product.
#define SLOWNESS 4
// Past this many multiply-adds, a matrix is worth sharing among threads, and must be open to an
// interrupt.
#define LARGE_MATRIX 3e7

typedef struct {
  vg_matrix_task task;
  const vg_node *node;
  const vg_kernels *kernels;
} batch_job;

static void batch_part(const void *data, int part, int parts) {
  const batch_job *job = data;
  const vg_crew crew = {job->kernels, vg_packing_room(part)};
  const int64_t count = vg_matrix_count(job->node->operand);
  for (int64_t i = vg_part_start(count, part, parts); i < vg_part_start(count, part + 1, parts);
       i++)
    job->task(&crew, job->node, i);
}

void vg_for_each_matrix(vg_matrix_task task, const vg_node *node) {
  const vg_tensor *out = node->operand;
  const int64_t count = vg_matrix_count(out), size = out->shape.dim[0];
  batch_job job = {task, node, vg_kernels_for(out->dtype)};
  // Wide vectors gain nothing on one leaf, and fused steps would round otherwise than base R.
  if (size <= VG_LEAF && node->primitive != VG_TRIANGULAR_SOLVE)
    job.kernels = out->dtype == VG_F64 ? &vg_base_f64 : &vg_base_f32;
  const double work = (double)(size + VG_LEAF) * (double)size * (double)(out->shape.dim[1] + 4);
  if (work > LARGE_MATRIX) {
    for (int64_t i = 0; i < count; i++) task(&(vg_crew){job.kernels, NULL}, node, i);
    return;
  }
  int parts = vg_parts_for(SLOWNESS * work * (double)count, VG_PRODUCTS_PER_PART);
  parts = (int)vg_min(parts, count);
  vg_reserve_packing(parts);
  vg_parallel(batch_part, &job, parts);
}

vg_plane vg_matrix_of(const vg_tensor *x, int64_t matrix) {
  vg_plane plane = vg_plane_of(x);
  for (int axis = 2; matrix > 0; matrix /= x->shape.dim[axis++])
    plane.data += matrix % x->shape.dim[axis] * x->stride[axis] * (int64_t)vg_dtype_size(x->dtype);
  return plane;
}

void vg_copy_tensor(const vg_tensor *to, const vg_tensor *from) {
  vg_tensor operand[2] = {*to, *from};
  if (vg_count(to) > 0) vg_cpu_map(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

typedef struct {
  const vg_kernels *kernels;
  vg_gemm_block whole;
  vg_grid grid;
} product_job;

static void product_part(const void *data, int part, int parts) {
  const product_job *job = data;
  const vg_gemm_block *whole = &job->whole;
  for (int i = part; i < job->grid.row_parts * job->grid.column_parts; i += parts) {
    const vg_region r = vg_region_of(&job->grid, i);
    if (r.rows == 0 || r.columns == 0) continue;
    const vg_gemm_block block = vg_plain_product(
        vg_plane_at(whole->finish.planes[0], r.row, r.column), vg_plane_at(whole->a, r.row, 0),
        vg_plane_at(whole->b, 0, r.column), r.rows, r.columns, whole->depth, whole->add);
    job->kernels->gemm(&block, vg_packing_room(part));
  }
}

void vg_multiply(const vg_crew *crew, vg_plane out, vg_plane a, vg_plane b, int64_t rows,
                 int64_t columns, int64_t depth, bool add) {
  const vg_gemm_block block =
      out.row_stride == 1
          ? vg_plain_product(out, a, b, rows, columns, depth, add)
          : vg_plain_product(vg_turned(out), vg_turned(b), vg_turned(a), columns, rows, depth, add);
  if (crew->packing) {
    crew->kernels->gemm(&block, crew->packing);
    return;
  }
  vg_poll_interrupt_if_due();
  const int parts =
      vg_parts_for((double)rows * (double)columns * (double)depth, VG_PRODUCTS_PER_PART);
  const product_job job = {
      crew->kernels, block,
      vg_choose_grid(block.finish.rows, block.finish.columns, crew->kernels->tile_rows, parts)};
  vg_reserve_packing(parts);
  vg_parallel(product_part, &job, parts);
}

void vg_negate(const vg_crew *crew, vg_plane to, vg_plane from, int64_t rows, int64_t columns) {
  static const vg_program negation = {1, 0, VG_FIRST_STEP, {{VG_OP_negate, {0}}}, {0}};
  crew->kernels->map(&(vg_map_block){&negation, 2, rows, columns, {to, from}, false});
}
