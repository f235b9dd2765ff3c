#include "gpu/tensor_cores.h"
#include "gpu/work.h"

enum {
  FORM = 1,
  TYPE,
  TILE,
  KEY_WIDTH,
  VALUE_WIDTH,
  INTERLEAVED,
  CAUSAL,
  MASKED,
  MASK_AXES,
  DROPS,
  ALIGNED,
  ROWS,
  OTHERS,
  KEY_SPAN,
  VALUE_SPAN,
  PER_ROUND,
  FRAGMENT_N,
  FRAGMENT_K,
  IN_WORDS
};
enum { FORWARD, TO_QUERIES, TO_KEYS };

// In a tile whose pairs pass through shared memory.
#define STAGED_OTHERS 32
#define MANY_KEYS 1024
#define KEY_BOUNDS_BYTES 8

typedef struct {
  uint64_t q, k, v, y, g, mask, gradient, value_gradient, log_totals, overlaps, seed;
  uint32_t queries, keys, heads, head_count, drop_below;
  float scale, keep_scale;
} attention_arguments;
_Static_assert(sizeof(attention_arguments) <= GPU_ROUND_OFFSET, "too many arguments");

static uint64_t address_or_zero(const vg_tensor *x) { return x ? vg_address(x) : 0; }

static gpu_variant tiled(const vg_attention_operands *a) {
  gpu_variant variant = gpu_variant_of(GPU_SHADER_attention_tiled);
  uint32_t *c = variant.constant;
  bool is_long = vg_min(a->q->shape.dim[1], a->k->shape.dim[1]) > 32;
  c[TILE] = is_long && gpu_has_large_groups() ? 64 : 32;
  c[0] = c[TILE] * c[TILE] / 16;
  return variant;
}

static uint32_t span_of(const vg_tensor *x) { return (uint32_t)vg_round_up(x->shape.dim[0], 16); }

static uint32_t widest_span(const vg_attention_operands *a) {
  return (uint32_t)vg_max(span_of(a->q), span_of(a->v));
}

// A subgroup keeps its own positions in registers, and a group's sums leave through shared memory.
// The gradient reads what the forward kernel of its own kind left, so both must get one answer.
static bool suits_tensor_cores(const vg_attention_operands *a) {
  if (!vg_is_half(a->q->dtype) || gpu_why_no_tensor_core_attention(a->q->dtype)) return false;
  const gpu_tensor_cores *cores = gpu_tensor_cores_for(a->q->dtype);
  const uint32_t rows = cores->m, lines = 4 * rows, span = widest_span(a);
  // Only the tiled kernel works in rounds.
  if (vg_max(a->q->shape.dim[1], a->k->shape.dim[1]) > rows * GPU_MAX_ITERATIONS) return false;
  const uint32_t for_sums = lines * (4 * span + 24);
  const uint32_t for_pairs = STAGED_OTHERS * (4 * span + 16) + lines * (8 * STAGED_OTHERS + 40);
  const int64_t bytes =
      cores->are_flexible ? for_sums : vg_max(for_sums, for_pairs) + 16L * gpu.has.subgroup_size;
  return span <= 128 && bytes + KEY_BOUNDS_BYTES <= gpu.has.shared_bytes;
}

// More of them need fewer barriers, but their registers leave room for fewer groups.
static uint32_t fragments_of_others(const vg_attention_operands *a, uint32_t form) {
  const bool is_narrow = widest_span(a) <= 64;
  if (form == FORWARD) return is_narrow || a->k->shape.dim[1] >= MANY_KEYS ? 4 : 2;
  return is_narrow || form == TO_QUERIES ? 2 : 1;
}

// Their own positions stay in shared memory, beside the others.
static void tile_for_warpgroups(const vg_attention_operands *a, uint32_t form, uint32_t *c) {
  const uint32_t span = widest_span(a), width = c[KEY_SPAN] + c[VALUE_SPAN];
  // Two of them share each tile of keys, which is then read half as often.
  if (form == FORWARD && span == 64 &&
      vg_min(a->q->shape.dim[1], a->k->shape.dim[1]) >= MANY_KEYS) {
    c[0] *= 2;
    c[TILE] *= 2;
  }
  const uint32_t own_bytes =
      c[TILE] * (2 * (form == FORWARD ? c[KEY_SPAN] : width) + 24) + KEY_BOUNDS_BYTES;
  c[GPU_BY_WARPGROUPS] = true;
  c[OTHERS] = form == FORWARD && span > 32 && span <= 64 ? 64 : 32;
  if (own_bytes + (c[OTHERS] + 1) * 2 * width > gpu.has.shared_bytes) c[OTHERS] /= 2;
}

static gpu_variant on_tensor_cores(const vg_attention_operands *a, uint32_t form) {
  static const uint32_t shaders[2][2] = {
      {GPU_SHADER_attention_khr_matrix_f16, GPU_SHADER_attention_khr_matrix_bf16},
      {GPU_SHADER_attention_matrix_f16, GPU_SHADER_attention_matrix_bf16}};
  const gpu_tensor_cores *cores = gpu_tensor_cores_for(a->q->dtype);
  gpu_variant variant = gpu_variant_of(shaders[cores->are_flexible][a->q->dtype == VG_BF16]);
  variant.full_subgroups = true;
  uint32_t *c = variant.constant;
  c[0] = 4 * gpu.has.subgroup_size;
  c[ROWS] = cores->m;
  c[TILE] = 4 * c[ROWS];
  c[OTHERS] = c[ROWS] * fragments_of_others(a, form);
  c[KEY_SPAN] = span_of(a->q);
  c[VALUE_SPAN] = span_of(a->v);
  if (cores->has_warpgroups) tile_for_warpgroups(a, form, c);
  if (cores->are_flexible) return variant;
  c[OTHERS] = STAGED_OTHERS;
  c[FRAGMENT_N] = cores->n;
  c[FRAGMENT_K] = cores->k;
  return variant;
}

static gpu_variant attention_variant(const vg_node *node, const vg_attention_operands *a,
                                     uint32_t form) {
  gpu_variant variant = suits_tensor_cores(a) ? on_tensor_cores(a, form) : tiled(a);
  uint32_t *c = variant.constant;
  c[FORM] = form;
  c[TYPE] = a->q->dtype;
  c[KEY_WIDTH] = a->q->shape.dim[0];
  c[VALUE_WIDTH] = a->v->shape.dim[0];
  c[INTERLEAVED] = node->attention.interleaved;
  c[CAUSAL] = node->attention.causal;
  c[MASKED] = a->mask != NULL;
  for (int axis = 0; a->mask && axis < 4; axis++)
    c[MASK_AXES] |= (uint32_t)(a->mask->shape.dim[axis] > 1) << axis;
  c[DROPS] = a->seed != NULL;
  uint64_t starts = vg_address(a->q) | vg_address(a->k) | vg_address(a->v) | vg_address(a->y) |
                    address_or_zero(a->g);
  const uint64_t steps = starts / vg_dtype_size(a->q->dtype) | c[KEY_WIDTH] | c[VALUE_WIDTH];
  c[ALIGNED] = steps % (variant.full_subgroups ? 8 : 4) == 0;
  c[IN_WORDS] = variant.full_subgroups && steps % 2 == 0;
  return variant;
}

// How many of the others a thread of the tiled kernel may visit in one launch.
static int64_t longest_round(const uint32_t *c) {
  const int64_t chunks = vg_ceil_div(c[KEY_WIDTH], c[TILE]) + vg_ceil_div(c[VALUE_WIDTH], c[TILE]);
  const int64_t products = c[FORM] == FORWARD ? chunks : 2 * chunks;
  return GPU_MAX_ITERATIONS / (products * (c[TILE] / 4 + 3)) * c[TILE];
}

static vg_tensor flattened(const vg_tensor *x) {
  const vg_shape column = vg_matrix_shape(vg_count(x), 1);
  return vg_reshaped(x, &column);
}

// `results` are those that this form writes: y, the gradient of q, or those of k and v.
static void launch(gpu_work *work, gpu_variant variant, attention_arguments p,
                   const vg_tensor *results) {
  uint32_t *c = variant.constant;
  const bool owns_keys = c[FORM] == TO_KEYS;
  const int64_t own = owns_keys ? p.keys : p.queries, others = owns_keys ? p.queries : p.keys;
  const int64_t rounds = variant.full_subgroups ? 1 : vg_ceil_div(others, longest_round(c));
  const bool widens = rounds > 1 && results->dtype != VG_F32;
  vg_tensor sums[2];
  for (int i = 0; i <= owns_keys; i++)
    sums[i] = widens ? gpu_scratch(work, VG_F32, flattened(&results[i]).shape) : results[i];
  *(c[FORM] == FORWARD ? &p.y : &p.gradient) = vg_address(&sums[0]);
  if (owns_keys) p.value_gradient = vg_address(&sums[1]);
  if (rounds > 1) c[PER_ROUND] = longest_round(c);
  if (rounds > 1 && c[FORM] == FORWARD) {
    const vg_tensor totals = gpu_scratch(work, VG_F32, vg_matrix_shape(p.queries, p.head_count));
    p.overlaps = vg_address(&totals);
  }
  const double cost = 2.0 * p.queries * p.keys * p.head_count * (c[KEY_WIDTH] + c[VALUE_WIDTH]);
  gpu_add_long_launch(work, &variant, vg_ceil_div(own, c[TILE]) * p.head_count,
                      cost / (double)rounds, &p, sizeof p);
  gpu_repeat_launch(work, rounds);
  for (int i = 0; widens && i <= owns_keys; i++) {
    vg_tensor operand[2] = {flattened(&results[i]), sums[i]};
    gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
  }
}

void gpu_lower_attention(gpu_work *work, const vg_node *node) {
  const vg_attention_operands a = vg_attention_operands_of(node);
  const int64_t *extent = a.q->shape.dim;
  attention_arguments p = {vg_address(a.q),
                           vg_address(a.k),
                           vg_address(a.v),
                           vg_address(a.y),
                           address_or_zero(a.g),
                           address_or_zero(a.mask),
                           .log_totals = vg_address(a.log_totals),
                           .seed = address_or_zero(a.seed),
                           extent[1],
                           a.k->shape.dim[1],
                           extent[2],
                           extent[2] * extent[3],
                           vg_drop_below(&node->attention),
                           (float)node->attention.scale,
                           (float)(1 / (1 - node->attention.dropout))};
  if (node->primitive == VG_ATTEND) {
    launch(work, attention_variant(node, &a, FORWARD), p, a.y);
    return;
  }
  vg_tensor overlaps = gpu_scratch(work, VG_F32, a.log_totals->shape);
  p.overlaps = vg_address(&overlaps);
  launch(work, attention_variant(node, &a, TO_QUERIES), p, &node->operand[0]);
  launch(work, attention_variant(node, &a, TO_KEYS), p, &node->operand[1]);
}
