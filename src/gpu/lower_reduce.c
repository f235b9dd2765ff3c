// Reductions, softmax, cross-entropy and layer norm.
#include "gpu/work.h"

// About the number of threads that fill a large GPU.
#define THREADS_TO_FILL ((int64_t)1 << 19)
// A column's quad may take a thread eight iterations, and a group may have only 128 threads.
#define LONGEST_WHOLE_COLUMN (GPU_MAX_ITERATIONS / 16 * 4 * 128)
#define COLUMN_PART_LENGTH (LONGEST_WHOLE_COLUMN / 8)

// The outputs that one thread works on at once. Like every choice here it depends on the shape
// alone, so a sum has the same bits wherever its operand lies.
static int64_t outputs_per_thread(const vg_node *node) {
  return node->reduce.kind == VG_SUM && node->split.inner % 4 == 0 ? 4 : 1;
}

static uint32_t reduction_lanes(const vg_node *node, vg_axis_split split) {
  if (node->split.inner == 1) return gpu_lanes_for(split.length, 8, gpu.group_size);
  int64_t useful =
      vg_ceil_div(THREADS_TO_FILL / outputs_per_thread(node), split.inner * split.outer);
  // Neighbouring threads take neighbouring outputs, so that their reads merge.
  int64_t neighbours = split.length > 1024 ? 32 / outputs_per_thread(node) : 8;
  return gpu_lanes_for(split.length, 4, vg_min(useful, gpu.group_size / neighbours));
}

// Here and above, `split.inner` counts threads.
static void add_pass(gpu_work *work, const vg_node *node, const vg_tensor *out, const vg_tensor *x,
                     vg_axis_split split, int64_t part_length, double divisor) {
  enum { KIND = 1, ALIGNED, TYPE, OUT_TYPE, BY_QUADS, OF_FINALISTS };
  const bool of_finalists = node->reduce.kind == VG_ARGMAX && x != vg_inputs(node);
  int64_t parts = vg_max(1, vg_ceil_div(split.length, part_length));
  struct {
    uint64_t out, x;
    uint32_t inner, extent, parts, part_length, output_count, lanes;
    float divisor;
    int32_t base;
    uint64_t finalists;
    uint32_t whole_extent;
  } p = {vg_address(out),
         vg_address(of_finalists ? vg_inputs(node) : x),
         split.inner,
         split.length,
         parts,
         part_length,
         split.inner * parts * split.outer,
         reduction_lanes(node, split),
         (float)divisor,
         parts > 1 ? 0 : node->reduce.base,
         vg_address(x),
         node->split.length};
  gpu_variant variant =
      gpu_variant_of(outputs_per_thread(node) == 4 ? GPU_SHADER_sum_rows : GPU_SHADER_reduce);
  variant.constant[KIND] = node->reduce.kind;
  variant.constant[ALIGNED] = p.x % (4 * vg_dtype_size(x->dtype)) == 0;
  variant.constant[TYPE] = (of_finalists ? vg_inputs(node) : x)->dtype;
  variant.constant[OF_FINALISTS] = of_finalists;
  variant.constant[OUT_TYPE] = out->dtype;
  variant.constant[BY_QUADS] =
      node->reduce.kind != VG_ARGMAX && node->split.inner == 1 && split.length % 4 == 0;
  gpu_add_launch(work, &variant, vg_ceil_div(p.output_count, gpu.group_size / p.lanes), &p,
                 sizeof p);
}

void gpu_lower_reduce(gpu_work *work, const vg_node *node) {
  vg_axis_split split = node->split;
  split.inner /= outputs_per_thread(node);
  const vg_tensor *x = vg_inputs(node);
  vg_tensor partial;
  int64_t threads = split.inner * split.outer, lanes = reduction_lanes(node, split);
  // A long axis with few outputs takes two passes, the first to spread it over the device.
  int64_t parts = vg_min(split.length * outputs_per_thread(node) / (64 * lanes),
                         THREADS_TO_FILL / (threads * lanes));
  const bool is_argmax = node->reduce.kind == VG_ARGMAX;
  if (parts > 1 && (!is_argmax || split.length > lanes * GPU_MAX_ITERATIONS)) {
    int64_t part_length = vg_round_up(vg_ceil_div(split.length, parts), 4 * lanes);
    parts = vg_ceil_div(split.length, part_length);
    partial = gpu_scratch(work, is_argmax ? VG_I32 : VG_F32,
                          vg_matrix_shape(vg_count(node->operand), parts));
    add_pass(work, node, &partial, x, split, part_length, 1);
    x = &partial;
    split.length = parts;
  }
  add_pass(work, node, &node->operand[0], x, split, vg_max(1, split.length), node->reduce.divisor);
}

// What the arguments of a shader with columns.glsl start with.
typedef struct {
  uint64_t notes;
  uint32_t extent, columns, part_length, parts;
} column_arguments;

// The shader's last phase gives the results. It runs alone unless the columns are cut into parts.
static void launch_columns(gpu_work *work, const vg_node *node, gpu_variant variant, uint32_t lanes,
                           uint32_t phases, column_arguments *p, size_t bytes) {
  enum { PHASE = 8 };
  *p = (column_arguments){.extent = node->split.length, .columns = node->split.outer};
  if (p->extent <= LONGEST_WHOLE_COLUMN) {
    gpu_add_launch(work, &variant, vg_ceil_div(p->columns, gpu.group_size / lanes), p, bytes);
    return;
  }
  p->part_length = COLUMN_PART_LENGTH;
  p->parts = vg_ceil_div(p->extent, p->part_length);
  const vg_tensor notes = gpu_scratch(work, VG_F32, vg_matrix_shape(4L * p->parts, p->columns));
  p->notes = vg_address(&notes);
  for (uint32_t phase = 1; phase <= phases; phase++) {
    variant.constant[PHASE] = phase;
    gpu_add_launch(work, &variant, (int64_t)p->parts * p->columns, p, bytes);
  }
}

void gpu_lower_softmax(gpu_work *work, const vg_node *node) {
  enum { KIND = 1, TYPE, HELD, ONE_ROUND, ALIGNED };
  enum { SOFTMAX, LOG_SOFTMAX, ENTROPY_OF_IDS, ENTROPY_OF_WEIGHTS };
  const vg_tensor *in = vg_inputs(node);
  const int64_t extent = node->split.length;
  struct {
    column_arguments columns;
    uint64_t result, x, loss, target;
    uint32_t lanes;
    int32_t base;
    uint32_t ignored;
  } p = {.result = vg_address(in - 1),
         .x = vg_address(in),
         .lanes =
             gpu_lanes_for(extent, vg_count(in) > 4 * THREADS_TO_FILL ? 16 : 4, gpu.group_size),
         .ignored = UINT32_MAX};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_softmax);
  variant.constant[TYPE] = in->dtype;
  variant.constant[HELD] = gpu_lanes_for(extent, 4L * p.lanes, 8);
  variant.constant[ONE_ROUND] = 4L * variant.constant[HELD] * p.lanes >= extent;
  variant.constant[ALIGNED] =
      gpu_run_length(in - 1, extent) >= 4 && gpu_run_length(in, extent) >= 4;
  if (node->primitive == VG_SOFTMAX) {
    variant.constant[KIND] = node->take_log ? LOG_SOFTMAX : SOFTMAX;
  } else {
    variant.constant[KIND] = in[1].dtype == VG_I32 ? ENTROPY_OF_IDS : ENTROPY_OF_WEIGHTS;
    p.loss = vg_address(node->operand);
    p.target = vg_address(&in[1]);
    if (in[1].dtype != VG_I32 && gpu_run_length(&in[1], extent) < 4)
      variant.constant[ALIGNED] = false;
    p.base = (int32_t)node->ids.base;
    double ignored = node->ids.ignored - p.base;
    if (ignored >= 0 && ignored < (double)extent) p.ignored = (uint32_t)ignored;
  }
  launch_columns(work, node, variant, p.lanes, 3, &p.columns, sizeof p);
}

void gpu_lower_layer_norm(gpu_work *work, const vg_node *node) {
  enum { IS_GRADIENT = 1, TYPE, LANES, ONE_ROUND, ALIGNED };
  const bool is_gradient = node->primitive == VG_LAYER_NORM_GRADIENT;
  const vg_tensor *in = vg_inputs(node), *statistics = is_gradient ? in + 3 : node->operand + 1;
  struct {
    column_arguments columns;
    uint64_t result, x, gamma, beta_or_g, means, scales;
    float eps;
  } p = {{0},
         vg_address(node->operand),
         vg_address(in),
         vg_address(in + 1),
         vg_address(in + 2),
         vg_address(statistics),
         vg_address(statistics + 1),
         (float)node->eps};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_layer_norm);
  variant.constant[IS_GRADIENT] = is_gradient;
  variant.constant[TYPE] = in->dtype;
  variant.constant[LANES] = gpu_lanes_for(node->split.length, 16, gpu.group_size);
  variant.constant[ONE_ROUND] = 16L * variant.constant[LANES] >= node->split.length;
  variant.constant[ALIGNED] = gpu_run_length(node->operand, node->split.length) >= 4;
  for (int i = 0; i < 3; i++) variant.constant[ALIGNED] &= gpu_run_length(in + i, 0) >= 4;
  launch_columns(work, node, variant, variant.constant[LANES], is_gradient ? 2 : 3, &p.columns,
                 sizeof p);
}
