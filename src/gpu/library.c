#include "gpu/library.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/cache_file.h"
#include "gpu/compiler.h"
#include "gpu/tensor_cores.h"

// Multiply-adds. Below this our kernels are as quick, since they can also finish the sums, and can
// read lines that the library needs copied.
#define LEAST_WORK 1e8
#define LEAST_WORK_FOR_COPIES 8e9
// A library's launch cannot be cut into pieces.
#define MOST_WORK 1e13
// Over f32 arithmetic, at the least.
#define SPEEDUP 8
#define BUCKETS 64

typedef struct entry {
  gpu_job job;
  gpu_library_product product;
  size_t workspace_bytes;
  struct entry *next;
} entry;

static entry *buckets[BUCKETS];

const char *gpu_why_no_library(void) {
  static const char *why_not;
  static bool is_known;
  if (!gpu.driver->load_library) return "it takes CUDA";
  if (vg_is_set_to("VULKGRAD_CUBLAS", "0")) return "VULKGRAD_CUBLAS is 0";
  if (!is_known) {
    gpu_lock_driver();
    why_not = gpu.driver->load_library();
    gpu_unlock_driver();
  }
  is_known = true;
  return why_not;
}

static bool adds_bias(const vg_node *node) {
  const vg_program *program = &node->program;
  const vg_step *step = program->step;
  const vg_tensor *bias = &node->operand[3];
  return node->operand_count == 4 && program->step_count == 1 && program->result == VG_FIRST_STEP &&
         step->op == VG_OP_add && step->argument[0] + step->argument[1] == 1 &&
         bias->dtype == node->operand->dtype && bias->stride[0] == 1 &&
         vg_span(bias) == bias->shape.dim[0];
}

static double work_of(const vg_tensor *operand) {
  return (double)vg_count(operand) * (double)operand[1].shape.dim[1];
}

static bool is_worth_it(const vg_tensor *operand) {
  const int64_t extents = operand->shape.dim[1] | operand[1].shape.dim[1];
  return work_of(operand) >= (extents % 8 == 0 ? LEAST_WORK : LEAST_WORK_FOR_COPIES) ||
         vg_is_set_to("VULKGRAD_CUBLAS", "1");
}

bool gpu_suits_library(const vg_node *node) {
  const vg_tensor *operand = node->operand;
  const vg_dtype half = operand[1].dtype;
  if (!gpu.driver || !gpu.driver->load_library || !vg_is_half(half)) return false;
  return operand->shape.dim[0] % 8 == 0 && (operand->dtype == half || operand->dtype == VG_F32) &&
         (vg_program_copies(&node->program) || adds_bias(node)) && work_of(operand) <= MOST_WORK &&
         is_worth_it(operand) && !gpu_tensor_cores_for(half)->why_not && !gpu_why_no_library();
}

static const entry *prepared(const gpu_library_product *product) {
  entry **bucket = &buckets[gpu_checksum(0, product, sizeof *product) % BUCKETS];
  entry *e = *bucket;
  while (e && memcmp(&e->product, product, sizeof *product) != 0) e = e->next;
  if (e) return e;
  e = vg_calloc(1, sizeof *e);
  e->product = *product;
  gpu_lock_driver();
  e->job.status = gpu.driver->prepare_product(product, &e->job.kernel, &e->workspace_bytes);
  gpu_unlock_driver();
  atomic_store(&e->job.is_done, true);
  e->next = *bucket;
  return *bucket = e;
}

bool gpu_lower_to_library(gpu_work *work, const vg_tensor *operand, bool has_bias) {
  const int64_t *extent = operand->shape.dim;
  gpu_library_product product = {extent[0],
                                 extent[1],
                                 operand[1].shape.dim[1],
                                 extent[2],
                                 .are_bf16 = operand[1].dtype == VG_BF16,
                                 .gives_f32 = operand->dtype == VG_F32,
                                 .has_bias = has_bias};
  gpu_library_arguments at = {vg_address(operand), .bias = has_bias ? vg_address(operand + 3) : 0};
  for (int i = 0; i < 2; i++) {
    const vg_tensor *x = &operand[1 + i];
    const int unit = vg_runs_along(x, 1 - i) ? 1 - i : i;
    product.factor[i].is_transposed = unit;
    product.factor[i].lead =
        x->shape.dim[1 - unit] > 1 ? x->stride[1 - unit] : vg_round_up(x->shape.dim[unit], 8);
    product.factor[i].batch_stride = extent[2] > 1 ? x->stride[2] : 0;
    at.factor[i] = vg_address(x);
    if (at.factor[i] % 16 != 0 ||
        (product.factor[i].lead | product.factor[i].batch_stride) % 8 != 0 ||
        product.factor[i].lead < x->shape.dim[unit])
      return false;
  }
  if (extent[3] > 1 || (at.result | at.bias) % 16 != 0) return false;
  const entry *e = prepared(&product);
  if (e->job.status.kind != GPU_OK) return false;
  if (e->workspace_bytes > 0) {
    const vg_tensor room =
        gpu_scratch(work, VG_F32, vg_matrix_shape(vg_ceil_div((int64_t)e->workspace_bytes, 4), 1));
    at.workspace = vg_address(&room);
  }
  gpu_add_kernel(work, &e->job.kernel, work_of(operand) / SPEEDUP, &at, sizeof at);
  return true;
}

void gpu_library_close(void) {
  for (int i = 0; i < BUCKETS; i++) {
    while (buckets[i]) {
      entry *e = buckets[i];
      buckets[i] = e->next;
      gpu_job_close(&e->job);
      free(e);
    }
  }
}
