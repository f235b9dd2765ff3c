// Attention over [width, time, heads, batch] tensors.
#include "core/ops.h"

// The extents of the scores: keys, queries, heads, batch.
static vg_shape score_shape(const vg_tensor *inputs, const vg_tensor *mask) {
  const vg_shape *q = &inputs[0].shape, *k = &inputs[1].shape, *v = &inputs[2].shape;
  vg_shape scores = vg_matrix_shape(1, 1);
  bool fits = q->dim[0] == k->dim[0] && k->dim[1] == v->dim[1];
  for (int i = 0; i < 3; i++) {
    vg_shape heads = inputs[i].shape;
    heads.dim[0] = heads.dim[1] = 1;
    fits = vg_shape_broadcast(&scores, &heads) && fits && heads.dim[4] * heads.dim[5] == 1;
  }
  if (!fits) {
    vg_fail(VG_SHAPE_ERROR,
            "`q` is %s, `k` is %s and `v` is %s. Each must be [width, time, heads, batch], with "
            "one width "
            "for `q` and `k`, one time for `k` and `v`, and heads and batches that are equal or 1.",
            vg_format_shape(q).text, vg_format_shape(k).text, vg_format_shape(v).text);
  }
  if (vg_min(q->dim[0], v->dim[0]) < 1 || vg_max(q->dim[0], v->dim[0]) > VG_MAX_HEAD_WIDTH) {
    vg_fail(VG_SHAPE_ERROR, "`q` is %s and `v` is %s, but a head's width must be from 1 to %d.",
            vg_format_shape(q).text, vg_format_shape(v).text, VG_MAX_HEAD_WIDTH);
  }
  scores.dim[0] = k->dim[1];
  scores.dim[1] = q->dim[1];
  vg_shape masked = scores;
  if (mask && (!vg_shape_broadcast(&masked, &mask->shape) || !vg_shape_equal(&masked, &scores))) {
    scores.rank = 4;
    vg_fail(VG_SHAPE_ERROR,
            "`mask` is %s, which does not broadcast to [keys, queries, heads, batch], %s.",
            vg_format_shape(&mask->shape).text, vg_format_shape(&scores).text);
  }
  return scores;
}

static vg_shape with_heads(const vg_shape *shape, const vg_shape *scores) {
  vg_shape stretched = *scores;
  stretched.dim[0] = shape->dim[0];
  stretched.dim[1] = shape->dim[1];
  return stretched;
}

// Swaps between a tensor and the order in which its elements lie.
static vg_tensor stored(const vg_tensor *x, bool interleaved) {
  return interleaved ? vg_swapped(x, 1, 2) : *x;
}

static bool is_interleaved(const vg_tensor *x) {
  vg_tensor turned = vg_swapped(x, 1, 2);
  return !vg_is_dense(x) && vg_is_dense(&turned);
}

static vg_tensor arranged(const vg_tensor *x, const vg_shape *scores, bool interleaved) {
  vg_shape shape = with_heads(&x->shape, scores);
  vg_tensor view = vg_expanded(x, &shape);
  view = stored(&view, interleaved);
  view = vg_dense(&view);
  return stored(&view, interleaved);
}

static vg_tensor new_like(const vg_tensor *x, int64_t width, bool interleaved, bool zeros) {
  vg_tensor out = stored(x, interleaved);
  out.shape.dim[0] = width;
  out = zeros ? vg_filled(vg_device_of(x), x->dtype, &out.shape, 0)
              : vg_tensor_new(vg_device_of(x), x->dtype, &out.shape);
  return stored(&out, interleaved);
}

static void run_attention(vg_node *node, const vg_tensor *mask, const vg_tensor *seed) {
  node->attention.masked = mask != NULL;
  if (mask) node->operand[node->operand_count++] = vg_dense(mask);
  if (node->attention.dropout > 0) node->operand[node->operand_count++] = *seed;
  vg_run(node);
}

void vg_attend(const vg_tensor *inputs, const vg_tensor *mask, const vg_tensor *seed,
               vg_attention settings, vg_tensor *results) {
  vg_shape scores = score_shape(inputs, mask), queries = scores;
  bool empty = scores.dim[0] == 0 || vg_split_at(&scores, 0).outer == 0;
  queries.dim[0] = 1;
  settings.interleaved = is_interleaved(inputs);
  vg_tensor operand[7];
  for (int i = 0; i < 3; i++) operand[2 + i] = arranged(&inputs[i], &scores, settings.interleaved);
  operand[0] = new_like(&operand[2], inputs[2].shape.dim[0], settings.interleaved, empty);
  vg_device device = vg_device_of(inputs);
  vg_dtype wide = vg_widened(inputs->dtype);
  operand[1] = empty ? vg_filled(device, wide, &queries, 0) : vg_tensor_new(device, wide, &queries);
  if (!empty)
    run_attention(&(vg_node){VG_ATTEND, 2, 5, operand, .attention = settings}, mask, seed);
  results[0] = operand[0];
  results[1] = operand[1];
}

void vg_attention_gradients(const vg_tensor *inputs, const vg_tensor *mask, const vg_tensor *seed,
                            vg_attention settings, vg_tensor *results) {
  vg_shape scores = score_shape(inputs, mask);
  bool empty = scores.dim[0] == 0 || vg_split_at(&scores, 0).outer == 0;
  settings.interleaved = is_interleaved(inputs);
  vg_tensor operand[11];
  for (int i = 0; i < 5; i++) operand[3 + i] = arranged(&inputs[i], &scores, settings.interleaved);
  operand[8] = inputs[5];
  for (int i = 0; i < 3; i++)
    operand[i] = new_like(&operand[3 + i], inputs[i].shape.dim[0], settings.interleaved, empty);
  if (!empty)
    run_attention(&(vg_node){VG_ATTENTION_GRADIENTS, 3, 9, operand, .attention = settings}, mask,
                  seed);
  for (int i = 0; i < 3; i++) results[i] = operand[i];
}
