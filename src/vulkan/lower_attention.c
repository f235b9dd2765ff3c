#include "vulkan/matrix_units.h"
#include "vulkan/work.h"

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
  VALUE_SPAN
};
enum { FORWARD, TO_QUERIES, TO_KEYS };

typedef struct {
  uint64_t q, k, v, y, g, mask, slope, value_slope, log_totals, overlaps, seed;
  uint32_t queries, keys, heads, head_count, drop_below;
  float scale, keep_scale;
} attention_arguments;
VK_LEAVES_ROOM_FOR_FIRST_GROUP(sizeof(attention_arguments));

static uint64_t address_or_zero(const vg_tensor *x) { return x ? vg_address(x) : 0; }

static vk_variant tiled(const vg_attention_operands *a) {
  vk_variant variant = vk_variant_of(VK_SHADER_attention_tiled);
  uint32_t *c = variant.constant;
  bool is_long = vg_min(a->q->shape.dim[1], a->k->shape.dim[1]) > 32;
  c[TILE] = is_long && vk_has_large_groups() ? 64 : 32;
  c[0] = c[TILE] * c[TILE] / 16;
  return variant;
}

static uint32_t span_of(const vg_tensor *x) { return (uint32_t)vg_round_up(x->shape.dim[0], 16); }

static uint32_t widest_span(const vg_attention_operands *a) {
  return (uint32_t)vg_max(span_of(a->q), span_of(a->v));
}

// A subgroup keeps its own positions in registers, and a group's sums leave through shared memory.
// The gradient reads what the forward kernel of its own kind left, so both must get one answer.
static bool suits_matrix_units(const vg_attention_operands *a) {
  if (!vg_is_half(a->q->dtype) || vk_why_no_matrix_attention(a->q->dtype)) return false;
  const uint32_t lines = 4 * vk_matrix_units_for(a->q->dtype)->m;
  return widest_span(a) <= 128 && lines * (4 * widest_span(a) + 24) <= gpu.shared_bytes;
}

static vk_variant on_matrix_units(const vg_attention_operands *a, uint32_t form) {
  vk_variant variant = vk_variant_of(a->q->dtype == VG_F16 ? VK_SHADER_attention_matrix_f16
                                                           : VK_SHADER_attention_matrix_bf16);
  variant.full_subgroups = true;
  uint32_t *c = variant.constant;
  c[0] = 4 * gpu.adapter->v11.subgroupSize;
  c[ROWS] = vk_matrix_units_for(a->q->dtype)->m;
  c[TILE] = 4 * c[ROWS];
  c[OTHERS] = c[ROWS] * (widest_span(a) <= 64 ? 4 : form == TO_KEYS ? 1 : 2); // as registers allow
  c[KEY_SPAN] = span_of(a->q);
  c[VALUE_SPAN] = span_of(a->v);
  return variant;
}

static vk_variant attention_variant(const vg_node *node, const vg_attention_operands *a,
                                    uint32_t form) {
  vk_variant variant = suits_matrix_units(a) ? on_matrix_units(a, form) : tiled(a);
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
  const uint32_t run = variant.full_subgroups ? 8 : 4;
  c[ALIGNED] = (starts / vg_dtype_size(a->q->dtype) | c[KEY_WIDTH] | c[VALUE_WIDTH]) % run == 0;
  return variant;
}

static void launch(vk_work *work, vk_variant variant, const attention_arguments *p) {
  int64_t tiles =
      vg_ceil_div(variant.constant[FORM] == TO_KEYS ? p->keys : p->queries, variant.constant[TILE]);
  double cost = 2.0 * p->queries * p->keys * p->head_count *
                (variant.constant[KEY_WIDTH] + variant.constant[VALUE_WIDTH]);
  vk_add_long_launch(work, &variant, tiles * p->head_count, cost, p, sizeof *p);
}

void vk_lower_attention(vk_work *work, const vg_node *node) {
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
    launch(work, attention_variant(node, &a, FORWARD), &p);
    return;
  }
  vg_tensor overlaps = vk_scratch(work, VG_F32, a.log_totals->shape);
  p.overlaps = vg_address(&overlaps);
  p.slope = vg_address(&node->operand[0]);
  launch(work, attention_variant(node, &a, TO_QUERIES), &p);
  p.slope = vg_address(&node->operand[1]);
  p.value_slope = vg_address(&node->operand[2]);
  launch(work, attention_variant(node, &a, TO_KEYS), &p);
}
