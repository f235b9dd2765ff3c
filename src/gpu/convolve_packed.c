// Launches pack.comp and then packed.glsl, for a convolution of halves on the tensor cores.
#include "gpu/product.h"
#include "gpu/window.h"

enum { FORM = GPU_FIRST_LATE_CONSTANT, TAPS_X, TAPS_Y, STRIDE_X };
enum { IMAGE, WEIGHTS, TURNED_WEIGHTS };

// With fewer channels, most of each octet would be padding. Only the forward pass still gains.
#define FEWEST_CHANNELS 5
#define LONGEST_SUM (16 * GPU_MAX_ITERATIONS)
// A large stride, dilation or padding can make a packed image far larger than its tensors.
#define MOST_GROWTH 8

// `extents` and `before` are as pack.comp has them. Gives the address of the copy.
static uint64_t pack(gpu_work *work, const vg_node *node, int form, const vg_tensor *source,
                     const int64_t *extents, gpu_pair before, int64_t channels) {
  const int64_t groups = node->window.groups;
  const int64_t count = extents[0] * extents[1] * extents[2] * extents[3] * groups;
  const vg_shape shape = vg_matrix_shape(8, count);
  const vg_tensor copy = form == IMAGE ? gpu_scratch(work, source->dtype, shape)
                                       : gpu_room_for_weights(work, node, shape);
  const struct {
    uint64_t result, source;
    gpu_pair extents[4], size, before;
    uint32_t channels, groups, count;
  } p = {vg_address(&copy),
         vg_address(source),
         {gpu_divisor(extents[0]), gpu_divisor(extents[1]), gpu_divisor(extents[2]),
          gpu_divisor(extents[3])},
         size_of(source),
         before,
         channels,
         groups,
         count};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_pack);
  variant.constant[1] = form;
  gpu_add_launch(work, &variant, gpu_groups_for(count), &p, sizeof p);
  return p.result;
}

static bool suits(const vg_window *w, const gpu_convolution *c, const gpu_axis *a,
                  int64_t channels) {
  if (!gpu_suits_tensor_cores(w, c)) return false;
  const double rounded = (double)vg_round_up(channels, 8);
  const double packed = (double)a[0].padded * (double)a[1].padded * rounded *
                        (double)(w->groups * c->x->shape.dim[3]);
  const double largest =
      (double)vg_max(vg_count(c->weight), vg_max(vg_count(c->x), vg_count(c->y)));
  return (channels >= FEWEST_CHANNELS || c->form == FORWARD) &&
         rounded * (double)(a[0].size * a[1].size) <= LONGEST_SUM &&
         packed <= MOST_GROWTH * largest &&
         vg_max((int64_t)packed, 2 * (int64_t)largest) <
             vg_min(INT32_MAX, (int64_t)gpu.buffer_limit / 4);
}

bool gpu_convolve_packed(gpu_work *work, const vg_node *node, const gpu_convolution *c) {
  const vg_window *w = &node->window;
  const bool to_input = c->form == TO_INPUT, to_weight = c->form == TO_WEIGHT;
  const gpu_axis a[2] = {gpu_axis_of(w, c, 0), gpu_axis_of(w, c, 1)};
  const int64_t channels = to_input ? c->outputs : c->inputs, octets = vg_ceil_div(channels, 8);
  if (!suits(w, c, a, channels)) return false;
  const int64_t samples = c->x->shape.dim[3], area = a[0].grid * a[1].grid;
  const int64_t pixels = area * samples, depth = 8 * octets * a[0].size * a[1].size;
  const int64_t columns = to_input ? c->inputs * w->stride[0] * w->stride[1] : c->outputs;
  const bool has_phases = to_input && w->stride[0] * w->stride[1] > 1;
  const gpu_product product = {
      to_weight ? depth : pixels, columns,    to_weight ? pixels : depth, w->groups, c->y->dtype,
      GPU_OF_PACKED_IMAGE,        !has_phases};
  struct {
    uint64_t out, a, b, bias_or_size;
    gpu_pair grid_width, grid_area, tap_steps;
    uint32_t line_step, sample_step, octet_step, m, n, k, k_part, group_count, groups;
    uint32_t phases_before[2];
    float constants[VG_MAX_GEMM_CONSTANTS];
  } p = {.bias_or_size = to_input ? c->x->shape.dim[0] | c->x->shape.dim[1] << 32
                                  : (int64_t)vg_address(node->operand + node->operand_count - 1),
         gpu_divisor(a[0].grid),
         gpu_divisor(area),
         {w->dilation[0], w->dilation[1] * a[0].padded},
         a[0].padded,
         a[0].padded * a[1].padded,
         a[0].padded * a[1].padded * samples,
         product.m,
         product.n,
         product.k,
         .groups = w->groups,
         {w->padding[0] % w->stride[0], w->padding[1] % w->stride[1]}};
  p.a = pack(work, node, IMAGE, node->operand + 1,
             (int64_t[]){a[0].padded, a[1].padded, samples, octets},
             (gpu_pair){a[0].before, a[1].before}, channels);
  p.b = to_weight ? pack(work, node, IMAGE, c->y,
                         (int64_t[]){a[0].grid, a[1].grid, samples, vg_ceil_div(columns, 8)},
                         (gpu_pair){0, 0}, columns)
                  : pack(work, node, to_input ? TURNED_WEIGHTS : WEIGHTS, c->weight,
                         (int64_t[]){columns, a[0].size, a[1].size, octets}, pair_of(w->stride),
                         channels);
  gpu_share_turn(work);
  gpu_keep_weights(work, node);

  vg_tensor operand[3] = {node->operand[0], node->operand[1], node->operand[2]};
  vg_node own = *node;
  if (to_weight) {
    operand[0] = gpu_scratch(work, VG_F32, vg_matrix_shape(depth, columns * w->groups));
    own.operand = operand;
  }
  gpu_product_launch launch = gpu_prepare_product(work, &own, &product, p.constants);
  uint32_t *k = launch.variant.constant;
  k[FORM] = c->form;
  for (int i = 0; i < 2; i++) {
    k[TAPS_X + i] = a[i].size;
    k[STRIDE_X + i] = w->stride[i];
  }
  k[A_ALONG_K] = k[B_ALONG_K] = !to_weight;
  k[A_RUN] = k[B_RUN] = 8;
  k[OUT_ALIGNED] = !has_phases && gpu_run_length(&launch.target, to_weight ? depth : area) >= 4;
  p.out = vg_address(&launch.target);
  p.k_part = launch.k_part;
  p.group_count = launch.group_count;
  gpu_launch_product(work, &own, &launch, &p,
                     (char *)(p.constants + VG_MAX_GEMM_CONSTANTS) - (char *)&p);
  if (to_weight) gpu_reorder_weights(work, c, operand, 8 * octets);
  return true;
}
