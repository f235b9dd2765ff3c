#include "gpu/library.h"
#include "gpu/product.h"

enum { IS_SINGLE = GPU_FIRST_LATE_CONSTANT, EXTRAS_ALIGNED, JOINS };

typedef struct {
  uint64_t out, a, b, extra[VG_MAX_GEMM_EXTRAS];
  uint32_t extra_strides[VG_MAX_GEMM_EXTRAS][2], a_batch_strides[2], b_batch_strides[2];
  uint32_t m, n, k, a_lead, b_lead, inner_batch, batch, k_part, group_count;
  float constants[VG_MAX_GEMM_CONSTANTS];
} gemm_arguments;

// The structure is padded past its last member.
#define ARGUMENT_BYTES (offsetof(gemm_arguments, constants) + VG_MAX_GEMM_CONSTANTS * sizeof(float))
GPU_LEAVES_ROOM_FOR_FIRST_GROUP(ARGUMENT_BYTES);

// The axis along which an operand's elements are neighbours; `summed` is its axis along k.
static int unit_axis(const vg_tensor *x, int summed) {
  return vg_runs_along(x, summed) ? summed : 1 - summed;
}

static uint32_t stride_of(const vg_tensor *x, int axis) {
  return x->shape.dim[axis] > 1 ? (uint32_t)x->stride[axis] : 0;
}

// A line's last run may reach past its end, but not past the aligned bytes that hold that end.
static uint32_t run_of(const vg_tensor *x, int summed) {
  return gpu_run_length(x,
                        stride_of(x, 1 - unit_axis(x, summed)) | stride_of(x, 2) | stride_of(x, 3));
}

#define FEWEST_WORTH_A_COPY 1024

// The operand, or a copy of it whose lines start on an octet.
static vg_tensor in_octets(gpu_work *work, const vg_tensor *x, int summed) {
  if (run_of(x, summed) == 8) return *x;
  const int unit = unit_axis(x, summed);
  vg_tensor operand[2] = {[1] = vg_swapped(x, 0, unit)};
  for (int axis = 2; axis < 4; axis++) {
    if (x->stride[axis] == 0) operand[1].shape.dim[axis] = 1;
  }
  vg_shape padded = operand[1].shape;
  padded.dim[0] = vg_round_up(padded.dim[0], 8);
  if ((size_t)vg_shape_count(&padded) >= gpu.buffer_limit / 2) return *x;
  operand[0] = gpu_scratch(work, x->dtype, padded);
  operand[0].shape = operand[1].shape;
  gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
  work->launch[work->launch_count - 1].turn = 0;
  const vg_tensor copy = vg_swapped(&operand[0], 0, unit);
  return vg_expanded(&copy, &x->shape);
}

// Fills in how the shader walks an operand.
static void describe_operand(const vg_tensor *x, int summed, uint32_t *along_k, uint32_t *run,
                             uint32_t *lead, uint32_t *batch_strides) {
  *along_k = vg_runs_along(x, summed);
  *run = run_of(x, summed);
  *lead = stride_of(x, 1 - unit_axis(x, summed));
  for (int axis = 0; axis < 2; axis++) batch_strides[axis] = stride_of(x, 2 + axis);
}

static void describe_extras(const vg_tensor *extras, uint32_t *c, gemm_arguments *p) {
  for (uint32_t i = 0; i < c[EXTRA_COUNT]; i++) {
    const vg_tensor *extra = &extras[i];
    (i == 0 ? p->a_batch_strides : p->b_batch_strides)[1] = stride_of(extra, 2);
    p->extra[i] = vg_address(extra);
    p->extra_strides[i][0] = (uint32_t)extra->stride[0];
    p->extra_strides[i][1] = (uint32_t)extra->stride[1];
    c[EXTRAS_ALIGNED] |=
        (uint32_t)(extra->stride[0] == 1 &&
                   gpu_run_length(extra, p->m | extra->stride[1] | stride_of(extra, 2)) >= 4)
        << i;
  }
}

// Adds up the parts of a cut sum, which `p` has written, and finishes the total.
static void join_parts(gpu_work *work, const vg_node *node, const vg_tensor *extras,
                       gemm_arguments p, int64_t parts) {
  const gpu_product product = {p.m, p.n, parts, .batch = p.batch};
  gpu_variant variant = gpu_sliced_variant(&product, true);
  uint32_t *c = variant.constant;
  c[JOINS] = true;
  c[TYPES] = node->operand->dtype;
  c[IS_SINGLE] = p.batch == 1;
  c[OUT_ALIGNED] = gpu_run_length(node->operand, p.m) >= 4;
  c[A_RUN] = p.m % 4 == 0 ? 4 : 1;
  p.a = p.out;
  p.out = vg_address(node->operand);
  p.k = p.k_part = (uint32_t)parts;
  p.a_lead = p.m * p.n * p.batch;
  p.inner_batch = p.batch;
  p.a_batch_strides[0] = p.m * p.n;
  p.group_count = (uint32_t)gpu_tile_count(&product, c[TILE_M], c[TILE_N]);
  gpu_set_finish(&variant, node, p.constants);
  describe_extras(extras, c, &p);
  gpu_add_launch(work, &variant, p.group_count, &p, ARGUMENT_BYTES);
}

// Halves that are not aligned take more loads. So a factor that meets many rows or columns of the
// other is copied first.
static void align_factors(gpu_work *work, vg_tensor *operand, bool always) {
  if (!always && vg_min(operand->shape.dim[0], operand->shape.dim[1]) < FEWEST_WORTH_A_COPY) return;
  operand[1] = in_octets(work, &operand[1], 1);
  operand[2] = in_octets(work, &operand[2], 0);
}

void gpu_lower_gemm(gpu_work *work, const vg_node *node) {
  vg_tensor operand[3 + VG_MAX_GEMM_EXTRAS] = {0};
  for (int i = 0; i < node->operand_count; i++) operand[i] = node->operand[i];
  vg_collapse(operand, node->operand_count, 2);
  if (gpu_suits_library(node)) {
    align_factors(work, operand, true);
    if (gpu_lower_to_library(work, operand, node->program.step_count > 0)) return;
  }
  const int64_t *extent = operand[0].shape.dim;
  gemm_arguments p = {.m = (uint32_t)extent[0],
                      .n = (uint32_t)extent[1],
                      .k = (uint32_t)operand[1].shape.dim[1],
                      .inner_batch = (uint32_t)extent[2],
                      .batch = (uint32_t)(extent[2] * extent[3])};
  gpu_product product = {p.m, p.n, p.k, p.batch, operand[1].dtype, .may_cut = true};
  gpu_product_launch launch = gpu_prepare_product(work, node, &product, p.constants);
  uint32_t *c = launch.variant.constant;
  if (launch.variant.full_subgroups) align_factors(work, operand, false);
  p.a = vg_address(&operand[1]);
  p.b = vg_address(&operand[2]);
  describe_operand(&operand[1], 1, &c[A_ALONG_K], &c[A_RUN], &p.a_lead, p.a_batch_strides);
  describe_operand(&operand[2], 0, &c[B_ALONG_K], &c[B_RUN], &p.b_lead, p.b_batch_strides);
  describe_extras(operand + 3, c, &p);
  p.out = vg_address(&launch.target);
  p.k_part = launch.k_part;
  p.group_count = launch.group_count;
  c[OUT_ALIGNED] = gpu_run_length(&launch.target, p.m) >= 4;
  c[IS_SINGLE] = p.batch == 1 && launch.parts == 1;
  gpu_add_long_launch(work, &launch.variant, p.group_count, launch.cost, &p, ARGUMENT_BYTES);
  if (launch.parts > 1) join_parts(work, node, operand + 3, p, launch.parts);
}
