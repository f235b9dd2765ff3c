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
  ALIGNED
};
enum { FORWARD, TO_QUERIES, TO_KEYS };

typedef struct {
  uint64_t q, k, v, y, g, mask, slope, value_slope, log_totals, overlaps, seed;
  uint32_t queries, keys, heads, head_count, drop_below;
  float scale, keep_scale;
} attention_arguments;

static uint64_t address_or_zero(const vg_tensor *x) { return x ? vg_address(x) : 0; }

static vk_variant attention_variant(const vg_node *node, const vg_attention_operands *a) {
  vk_variant variant = vk_variant_of(VK_SHADER_attention);
  uint32_t *c = variant.constant;
  bool is_long = vg_min(a->q->shape.dim[1], a->k->shape.dim[1]) > 32;
  c[TILE] = is_long && vk_has_large_groups() ? 64 : 32;
  c[0] = c[TILE] * c[TILE] / 16;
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
  c[ALIGNED] = (starts / vg_dtype_size(a->q->dtype) | c[KEY_WIDTH] | c[VALUE_WIDTH]) % 4 == 0;
  return variant;
}

static void launch(vk_work *work, vk_variant variant, uint32_t form, const attention_arguments *p) {
  variant.constant[FORM] = form;
  int64_t tiles = vg_ceil_div(form == TO_KEYS ? p->keys : p->queries, variant.constant[TILE]);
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
  vk_variant variant = attention_variant(node, &a);
  if (node->primitive == VG_ATTEND) {
    launch(work, variant, FORWARD, &p);
    return;
  }
  vg_tensor overlaps = vk_scratch(work, a.log_totals->shape);
  p.overlaps = vg_address(&overlaps);
  p.slope = vg_address(&node->operand[0]);
  launch(work, variant, TO_QUERIES, &p);
  p.slope = vg_address(&node->operand[1]);
  p.value_slope = vg_address(&node->operand[2]);
  launch(work, variant, TO_KEYS, &p);
}
