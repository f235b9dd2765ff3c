// Launches convolution_direct.glsl.
#include "gpu/window.h"

enum { FORM = 1, TYPE, BIAS_TYPE, HAS_BIAS, ROWS, IMAGE_ROWS, DILATION_Y, LEAD, WINDOW };
enum { IMAGE_IN_GROUP = WINDOW + 4, GRID_IN_GROUP };
enum { SHORT_STORAGE_CAPABILITY = 4433 };

// The kernel is unrolled, and its weights are in registers.
#define MOST_TAPS 64
#define MOST_UNROLLED 4096
#define MOST_KERNELS_IN_GROUP 16
#define GROUPS_TO_FILL 2048
#define FEWEST_STRIPS_OF_THREAD 4

typedef struct {
  int64_t rows, image_rows, rows_before, lead;
} strip;

static strip strip_for(const vg_window *w, bool to_input, int64_t height) {
  const int64_t stride = w->stride[1], reach = (int64_t)(w->size[1] - 1) * w->dilation[1];
  // As even as they can be, so that the last one wastes little.
  int64_t rows = vg_ceil_div(height, vg_ceil_div(height, w->dilation[1] > 2 ? 2 : 8));
  if (!to_input) return (strip){rows, (rows - 1) * stride + reach + 1, w->padding[1], 0};
  rows = vg_round_up(rows, stride);
  const int64_t before = vg_ceil_div(vg_max(0, reach - w->padding[1]), stride);
  const int64_t lead = w->padding[1] + before * stride;
  return (strip){rows, (rows - 1 + lead) / stride + 1, before, lead};
}

bool gpu_convolve_directly(gpu_work *work, const vg_node *node, const gpu_convolution *c) {
  const vg_window *w = &node->window;
  const bool to_input = c->form == TO_INPUT;
  const vg_tensor *image = to_input ? c->y : c->x, *grid = to_input ? c->x : c->y;
  const int64_t *extent = grid->shape.dim, taps = (int64_t)w->size[0] * w->size[1];
  const strip s = strip_for(w, to_input, extent[1]);
  const double unrolled = (double)s.image_rows * (double)(s.rows + 1) * w->size[0];
  if (c->inputs * c->outputs > MOST_KERNELS_IN_GROUP || taps > MOST_TAPS ||
      unrolled > MOST_UNROLLED)
    return false;
  const int64_t strips = extent[0] * vg_ceil_div(extent[1], s.rows);
  struct {
    uint64_t out, image, other, bias;
    gpu_pair image_size, grid_width, strips_in_plane, grid_channels;
    uint32_t grid_height, padding_x, rows_before, dilation_x;
    uint32_t image_channels, count, part_length;
    float constants[VG_MAX_GEMM_CONSTANTS];
  } p = {vg_address(node->operand),
         vg_address(image),
         vg_address(node->operand + 2),
         vg_address(node->operand + node->operand_count - 1),
         size_of(image),
         gpu_divisor(extent[0]),
         gpu_divisor(strips),
         gpu_divisor(extent[2]),
         extent[1],
         w->padding[0],
         s.rows_before,
         w->dilation[0],
         image->shape.dim[2],
         .count = strips * extent[3] * (c->form == TO_WEIGHT ? 1 : extent[2])};
  const size_t bytes = (char *)(p.constants + VG_MAX_GEMM_CONSTANTS) - (char *)&p;
  const bool has_shorts =
      vg_is_half(image->dtype) && gpu.driver->has_capability(SHORT_STORAGE_CAPABILITY);
  gpu_variant variant = gpu_variant_of(has_shorts ? GPU_SHADER_convolution_direct_shorts
                                                  : GPU_SHADER_convolution_direct);
  uint32_t *k = variant.constant;
  k[FORM] = c->form;
  k[TYPE] = image->dtype;
  k[HAS_BIAS] = node->operand_count > 3;
  k[BIAS_TYPE] = node->operand[node->operand_count - 1].dtype;
  k[ROWS] = s.rows;
  k[IMAGE_ROWS] = s.image_rows;
  k[DILATION_Y] = w->dilation[1];
  k[LEAD] = s.lead;
  k[IMAGE_IN_GROUP] = to_input ? c->outputs : c->inputs;
  k[GRID_IN_GROUP] = to_input ? c->inputs : c->outputs;
  set_window(k + WINDOW, w);
  gpu_set_program_with(&variant, &node->program, p.constants);
  const double cost = 4 * (double)vg_count(c->y) * (double)(taps * c->inputs);
  if (c->form != TO_WEIGHT) {
    gpu_add_long_launch(work, &variant, gpu_groups_for(p.count), cost, &p, bytes);
    return true;
  }
  const int64_t kernels = vg_count(c->weight) / taps, turns = gpu_groups_for(p.count);
  const int64_t share = vg_max(FEWEST_STRIPS_OF_THREAD, turns * kernels / GROUPS_TO_FILL);
  int64_t parts = vg_ceil_div(turns, vg_min(share, GPU_MAX_ITERATIONS / 16));
  p.part_length = vg_ceil_div(turns, parts) * gpu.group_size;
  parts = vg_ceil_div(p.count, p.part_length);
  vg_tensor operand[2] = {*c->weight, *c->weight};
  if (parts > 1) operand[1] = gpu_scratch(work, VG_F32, vg_matrix_shape(kernels * taps, parts));
  p.out = vg_address(operand + 1);
  gpu_add_long_launch(work, &variant, kernels * parts, cost, &p, bytes);
  if (parts > 1) {
    gpu_lower_reduce(work, &(vg_node){VG_REDUCE, 1, 2, operand, .split = {kernels * taps, parts, 1},
                                      .reduce = {VG_SUM, 1, 0}});
  }
  return true;
}
