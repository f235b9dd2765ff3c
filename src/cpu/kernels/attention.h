// Flash attention, a tile at a time. A tile has its queries along the vectors, so that the softmax
// over keys needs no sum across lanes.
#ifndef VG_KERNELS_ATTENTION_H
#define VG_KERNELS_ATTENTION_H

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/scramble.h"

#define QUERIES VG_ATTENTION_QUERIES

// Each array but the last two is a matrix of QUERIES rows.
typedef struct {
  real q[QUERIES * VG_MAX_HEAD_WIDTH], g[QUERIES * VG_MAX_HEAD_WIDTH],
      sums[QUERIES * VG_MAX_HEAD_WIDTH];
  real weights[QUERIES * VG_ATTENTION_KEYS], gradients[QUERIES * VG_ATTENTION_KEYS];
  real shift[QUERIES], total[QUERIES];
} attention_room;

_Static_assert(sizeof(attention_room) <= VG_ATTENTION_ROOM_BYTES, "too little room");

FUNCTION vg_plane tile_plane(real *tile) {
  return (vg_plane){(char *)tile, REAL_DTYPE, 1, QUERIES};
}

// The positions of one head, from `first` on.
FUNCTION vg_plane head_plane(const vg_attention_task *t, const vg_tensor *x, int64_t first) {
  const int64_t heads = t->operands.q->shape.dim[2];
  real *data =
      (real *)vg_host_data(x) + t->head % heads * x->stride[2] + t->head / heads * x->stride[3];
  return (vg_plane){(char *)(data + first * x->stride[1]), REAL_DTYPE, 1, x->stride[1]};
}

FUNCTION int64_t padded_rows(const vg_attention_task *t) { return vg_round_up(t->queries, LANES); }

KERNEL void copy_queries(const vg_attention_task *t, real *tile, const vg_tensor *x,
                         bool into_tile) {
  const vg_plane plane = head_plane(t, x, t->first_query);
  const int64_t width = x->shape.dim[0];
  if (!into_tile) {
    copy_turned((real *)plane.data, plane.column_stride, tile, QUERIES, t->queries, width);
    return;
  }
  for (int64_t d = 0; d < width; d++) store(tile + d * QUERIES + padded_rows(t) - LANES, K(0));
  copy_turned(tile, QUERIES, (const real *)plane.data, plane.column_stride, width, t->queries);
}

KERNEL void multiply_planes(const vg_attention_task *t, vg_plane out, vg_plane a, vg_plane b,
                            int64_t rows, int64_t columns, int64_t depth, bool add) {
  vg_gemm_block block = vg_plain_product(out, a, b, rows, columns, depth, add);
  gemm_block(&block, t->packing);
}

FUNCTION void inner_products(const vg_attention_task *t, real *out, real *tile, const vg_tensor *x,
                             int64_t key, int64_t keys) {
  multiply_planes(t, tile_plane(out), tile_plane(tile), head_plane(t, x, key), padded_rows(t), keys,
                  x->shape.dim[0], false);
}

FUNCTION void add_weighted(const vg_attention_task *t, real *sums, real *weights,
                           const vg_tensor *x, int64_t key, int64_t keys) {
  multiply_planes(t, tile_plane(sums), tile_plane(weights), vg_turned(head_plane(t, x, key)),
                  padded_rows(t), x->shape.dim[0], keys, true);
}

KERNEL void take_queries(const vg_attention_task *t, attention_room *room) {
  copy_queries(t, room->q, t->operands.q, true);
  const real scale = (real)t->settings->scale;
  for (real *q = room->q; q < room->q + t->operands.q->shape.dim[0] * QUERIES; q += QUERIES) {
    for (int64_t row = 0; row < t->queries; row += LANES) store(q + row, load(q + row) * scale);
  }
}

// A row for each key and a column for each query of the tile.
FUNCTION vg_plane mask_plane(const vg_attention_task *t) {
  const vg_tensor stretched = vg_expanded(t->operands.mask, &t->operands.mask->shape);
  vg_plane plane = head_plane(t, &stretched, t->first_query);
  plane.row_stride = stretched.stride[0];
  return plane;
}

// The scaled scores, with -Inf where a key is hidden.
KERNEL void score(const vg_attention_task *t, attention_room *room, int64_t key, int64_t keys) {
  const int64_t rows = padded_rows(t);
  inner_products(t, room->weights, room->q, t->operands.k, key, keys);
  for (int64_t j = vg_max(0, t->first_query - key); t->settings->causal && j < keys; j++) {
    real *column = room->weights + j * QUERIES;
    for (int64_t row = 0, hidden = key + j - t->first_query; row < hidden; row += LANES)
      store(column + row, pick(first_lanes(hidden - row), K(-INFINITY), load(column + row)));
  }
  if (!t->operands.mask) return;
  const vg_plane seen = vg_plane_at(mask_plane(t), key, 0);
  const real *flags = (const real *)seen.data;
  if (seen.column_stride == 0) {
    for (int64_t j = 0; j < keys; j++) {
      if (flags[j * seen.row_stride] == 0)
        fill_buffer(room->weights + j * QUERIES, -(real)INFINITY, rows);
    }
    return;
  }
  const vg_plane by_query = vg_turned(seen);
  read_plane(room->gradients, &by_query, t->queries, keys);
  for (int64_t j = 0; j < keys; j++) {
    for (int64_t row = 0; row < rows; row += LANES) {
      real *scores = room->weights + j * QUERIES + row;
      const vector flag = load_some(room->gradients + j * t->queries + row, t->queries - row);
      store(scores, PICK(EQ(flag, K(0)), K(-INFINITY), load(scores)));
    }
  }
}

FUNCTION vector dropout_factors(const vg_attention_task *t, int64_t row, int64_t key) {
  const uint32_t *seed = vg_host_data(t->operands.seed);
  words query = {0}, keys = (uint32_t)key + (words){0};
  for (int i = 0; i < LANES; i++)
    query[i] = (uint32_t)(t->head * t->operands.q->shape.dim[1] + t->first_query + row + i);
  mask dropped = __builtin_convertvector(
      pair_draw(query, keys, seed[0], seed[1]) < vg_drop_below(t->settings), mask);
  return pick(dropped, K(0), K(1 / (1 - t->settings->dropout)));
}

// No query of the tile sees a later key. Padding after a sequence thus costs nothing.
KERNEL int64_t keys_end(const vg_attention_task *t) {
  int64_t end = t->settings->causal ? vg_min(t->key_end, t->first_query + t->queries) : t->key_end;
  if (!t->operands.mask) return end;
  const vg_plane seen = mask_plane(t);
  while (seen.column_stride == 0 && end > t->first_key &&
         ((const real *)seen.data)[(end - 1) * seen.row_stride] == 0)
    end--;
  return end;
}

FUNCTION real *log_totals_of(const vg_attention_task *t) {
  return (real *)vg_host_data(t->operands.log_totals) + t->head * t->operands.q->shape.dim[1] +
         t->first_query;
}

// Turns one vector of queries' scores into weights, and brings what came before to their scale.
// Until the end, `shift` holds each query's largest score.
FUNCTION void weigh(const vg_attention_task *t, attention_room *room, int64_t row, int64_t key,
                    int64_t keys) {
  real *weights = room->weights + row;
  vector before = load(room->shift + row), peak = before, total = K(0);
  for (int64_t j = 0; j < keys; j++) peak = LARGER(load(weights + j * QUERIES), peak);
  vector shift = PICK(EQ(peak, K(-INFINITY)), K(0), peak), correction = v_exp(before - shift);
  for (int64_t j = 0; j < keys; j++) {
    vector weight = v_exp(load(weights + j * QUERIES) - shift);
    total += weight;
    store(weights + j * QUERIES, weight);
  }
  for (int64_t j = 0; t->operands.seed && j < keys; j++)
    store(weights + j * QUERIES, load(weights + j * QUERIES) * dropout_factors(t, row, key + j));
  store(room->shift + row, peak);
  store(room->total + row, FMA(load(room->total + row), correction, total));
  for (int64_t d = 0; key > 0 && d < t->operands.v->shape.dim[0]; d++) {
    store(room->sums + d * QUERIES + row, load(room->sums + d * QUERIES + row) * correction);
  }
}

KERNEL void attend(const vg_attention_task *t) {
  attention_room *room = t->room;
  const int64_t width = t->operands.v->shape.dim[0];
  const int64_t end = keys_end(t);
  take_queries(t, room);
  memset(room->sums, 0, width * QUERIES * sizeof(real));
  memset(room->total, 0, sizeof room->total);
  fill_buffer(room->shift, -(real)INFINITY, QUERIES);
  for (int64_t key = 0; key < end; key += VG_ATTENTION_KEYS) {
    int64_t keys = vg_min(VG_ATTENTION_KEYS, end - key);
    score(t, room, key, keys);
    for (int64_t row = 0; row < t->queries; row += LANES) weigh(t, room, row, key, keys);
    add_weighted(t, room->sums, room->weights, t->operands.v, key, keys);
  }
  for (int64_t row = 0; row < t->queries; row += LANES) {
    vector total = load(room->total + row), factor = K(1) / total;
    mask blind = (mask)EQ(total, K(0));
    store_some(log_totals_of(t) + row,
               pick(blind, K(INFINITY), load(room->shift + row) + v_log(total)), t->queries - row);
    for (real *sum = room->sums + row; sum < room->sums + width * QUERIES; sum += QUERIES) {
      store(sum, pick(blind, K(0), load(sum) * factor));
    }
  }
  copy_queries(t, room->sums, t->operands.y, false);
}

// Here `total` holds each query's sum of g * y.
FUNCTION void find_gradients(const vg_attention_task *t, attention_room *room, int64_t row,
                             int64_t key, int64_t keys) {
  const vector log_total = load_padded(log_totals_of(t) + row, t->queries - row, (real)INFINITY);
  const vector overlap = load(room->total + row), scale = K(t->settings->scale);
  for (int64_t j = 0; j < keys; j++) {
    real *weights = room->weights + j * QUERIES + row,
         *gradients = room->gradients + j * QUERIES + row;
    vector kept = t->operands.seed ? dropout_factors(t, row, key + j) : K(1);
    vector weight = v_exp(load(weights) - log_total);
    store(gradients,
          PICK(EQ(weight, K(0)), K(0), weight * (load(gradients) * kept - overlap) * scale));
    store(weights, weight * kept);
  }
}

FUNCTION void add_to_keys(const vg_attention_task *t, const vg_tensor *out, const vg_tensor *x,
                          real *weights, int64_t key, int64_t keys) {
  multiply_planes(t, head_plane(t, out, key), head_plane(t, x, t->first_query), tile_plane(weights),
                  x->shape.dim[0], keys, t->queries, true);
}

KERNEL void attention_gradients(const vg_attention_task *t, const vg_tensor *to_queries,
                                const vg_tensor *to_keys) {
  attention_room *room = t->room;
  const vg_attention_operands *a = &t->operands;
  const int64_t end = keys_end(t);
  if (t->first_key >= end && !to_queries) return;
  take_queries(t, room);
  copy_queries(t, room->g, a->g, true);
  copy_queries(t, room->sums, a->y, true);
  for (int64_t row = 0; row < t->queries; row += LANES) {
    vector overlap = K(0);
    for (int64_t at = row; at < a->v->shape.dim[0] * QUERIES; at += QUERIES)
      overlap = FMA(load(room->g + at), load(room->sums + at), overlap);
    store(room->total + row, overlap);
  }
  memset(room->sums, 0, a->q->shape.dim[0] * QUERIES * sizeof(real));
  for (int64_t key = t->first_key; key < end; key += VG_ATTENTION_KEYS) {
    int64_t keys = vg_min(VG_ATTENTION_KEYS, end - key);
    score(t, room, key, keys);
    inner_products(t, room->gradients, room->g, a->v, key, keys);
    for (int64_t row = 0; row < t->queries; row += LANES) find_gradients(t, room, row, key, keys);
    if (to_queries) add_weighted(t, room->sums, room->gradients, a->k, key, keys);
    if (!to_keys) continue;
    add_to_keys(t, to_keys, a->q, room->gradients, key, keys);
    add_to_keys(t, to_keys + 1, a->g, room->weights, key, keys);
  }
  if (to_queries) copy_queries(t, room->sums, to_queries, false);
}

#endif
