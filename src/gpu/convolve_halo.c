// Launches halo.glsl, for a convolution of halves on the tensor cores.
#include "gpu/halo.h"
#include "gpu/product.h"
#include "gpu/tensor_cores.h"

enum {
  FORM = GPU_BY_WARPGROUPS + 1,
  SIZE,
  STRIDE = SIZE + 2,
  DILATION = STRIDE + 2,
  TAPS = DILATION + 2,
  SPAN = TAPS + 2,
  CHANNELS,
  COLUMNS,
  RESIDENT
};

// While one group stages, others must have room to multiply.
#define LEAST_SHARED_BYTES_OF_UNIT (96 << 10)

static uint32_t shader_for(vg_dtype dtype) {
  return dtype == VG_BF16 ? GPU_SHADER_halo_matrix_bf16 : GPU_SHADER_halo_matrix_f16;
}

static bool suits(const vg_window *w, const gpu_convolution *c) {
  return gpu.has.shared_bytes_of_unit >= LEAST_SHARED_BYTES_OF_UNIT &&
         gpu_suits_tensor_cores(w, c) && gpu_has_shader(shader_for(c->y->dtype));
}

static gpu_variant variant_of(const vg_window *w, const gpu_convolution *c, const gpu_halo *h) {
  gpu_variant variant = gpu_variant_of(shader_for(c->y->dtype));
  variant.full_subgroups = true;
  uint32_t *k = variant.constant;
  // Subgroups stand one below another, but for the weights two by two, which read less.
  const uint32_t side_by_side = h->of_weights && !h->by_warpgroups ? 2 : 1;
  k[0] = HALO_GROUP_SIZE;
  k[TILE_M] = h->tile_m, k[TILE_N] = h->tile_n, k[TILE_K] = h->tile_k;
  k[FRAGMENT_M] = k[FRAGMENT_K] = HALO_FRAGMENT;
  k[FRAGMENT_N] = h->by_warpgroups ? h->tile_n : HALO_FRAGMENT;
  k[BLOCKS_M] = h->tile_m / HALO_BLOCK_ROWS * side_by_side;
  k[BLOCKS_N] = h->tile_n / k[FRAGMENT_N] / side_by_side;
  k[GPU_BY_WARPGROUPS] = h->by_warpgroups;
  k[FORM] = c->form;
  for (int i = 0; i < 2; i++) {
    k[SIZE + i] = h->axis[i].size;
    k[STRIDE + i] = w->stride[i];
    k[DILATION + i] = w->dilation[i];
    k[TAPS + i] = h->axis[i].taps;
  }
  k[SPAN] = h->span;
  k[CHANNELS] = h->channels;
  k[COLUMNS] = c->form == TO_INPUT ? c->inputs : c->outputs;
  k[RESIDENT] = h->resident;
  return variant;
}

// Gives the address of the copy.
static uint64_t pack_weights(gpu_work *work, const vg_node *node, const gpu_convolution *c,
                             const gpu_halo *h) {
  const vg_window *w = &node->window;
  const gpu_axis *x = h->axis, *y = x + 1;
  const int64_t pitch = gpu_halo_pitch(h);
  struct {
    uint64_t result, source;
    gpu_pair tap_step, pass_step, window, phases, size;
    uint32_t extents[9], channels, columns, tile_columns, count;
  } p = {0,
         vg_address(c->weight),
         {x->step, y->step},
         {x->step > 1 ? 1 : x->taps, y->step > 1 ? 1 : y->taps},
         {x->size, y->size},
         pair_of(w->stride),
         pair_of(w->size),
         {h->by_warpgroups ? 1 : pitch, h->tile_k, x->taps, y->taps, h->by_warpgroups ? pitch : 1,
          x->passes, y->passes, vg_ceil_div(h->channels, h->tile_k),
          vg_ceil_div(h->columns, h->tile_n)},
         h->channels,
         c->form == TO_INPUT ? c->inputs : c->outputs,
         h->tile_n,
         h->groups};
  for (int i = 0; i < 9; i++) p.count *= p.extents[i];
  const vg_tensor copy = gpu_room_for_weights(work, node, vg_matrix_shape(8, p.count));
  p.result = vg_address(&copy);
  gpu_variant variant = gpu_variant_of(GPU_SHADER_halo_pack);
  variant.constant[1] = c->form == TO_INPUT;
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
  gpu_keep_weights(work, node);
  return p.result;
}

bool gpu_convolve_with_halo(gpu_work *work, const vg_node *node, const gpu_convolution *c) {
  const vg_window *w = &node->window;
  if (!suits(w, c)) return false;
  const bool to_input = c->form == TO_INPUT, to_weight = c->form == TO_WEIGHT;
  gpu_halo h = {to_weight,
                gpu_tensor_cores_for(c->y->dtype)->has_warpgroups,
                {gpu_axis_of(w, c, 0), gpu_axis_of(w, c, 1)},
                to_input ? c->outputs : c->inputs,
                to_input ? c->inputs * w->stride[0] * w->stride[1] : c->outputs,
                w->groups,
                c->x->shape.dim[3],
                .result_count = vg_count(node->operand)};
  if (!gpu_tile_halo(&h)) return false;
  vg_tensor operand[3] = {node->operand[0], node->operand[1], node->operand[2]};
  vg_node own = *node;
  if (to_weight) {
    operand[0] = gpu_scratch(work, VG_F32, c->weight->shape);
    own.operand = operand;
  }
  const gpu_axis *x = h.axis, *y = x + 1;
  const gpu_pair phases_before = {w->padding[0] % w->stride[0], w->padding[1] % w->stride[1]};
  struct {
    uint64_t out, image, other, bias;
    gpu_pair line, plane, image_size, result_size, before;
    uint32_t groups, samples, part_length, group_count;
    float constants[VG_MAX_GEMM_CONSTANTS];
  } p = {0,
         vg_address(node->operand + 1),
         to_weight ? vg_address(c->y) : pack_weights(work, node, c, &h),
         to_input ? phases_before.x | (uint64_t)phases_before.y << 32
                  : vg_address(node->operand + node->operand_count - 1),
         gpu_divisor(x->padded),
         gpu_divisor(x->padded * y->padded),
         {x->image, y->image},
         size_of(to_input ? c->x : c->y),
         {x->before, y->before},
         h.groups,
         h.samples,
         vg_ceil_div(h.chunks, h.parts),
         .group_count = h.tiles * h.parts};
  GPU_LEAVES_ROOM_FOR_FIRST_GROUP(sizeof p);
  gpu_product_launch launch = {variant_of(w, c, &h), .group_count = p.group_count, .parts = h.parts,
                               .cost = (double)vg_count(c->y) * (double)vg_count(c->weight) /
                                       (double)(c->outputs * h.groups)};
  gpu_aim_product(work, &own, c->y->dtype, &launch, p.constants);
  p.out = vg_address(&launch.target);
  gpu_launch_product(work, &own, &launch, &p, sizeof p);
  if (to_weight) gpu_reorder_weights(work, c, operand, c->inputs);
  return true;
}
