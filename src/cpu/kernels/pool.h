// Pooling, and its reverse, which spreads each cell over its window.
#ifndef VG_KERNELS_POOL_H
#define VG_KERNELS_POOL_H

#include "cpu/kernels/math.h"

// A stack of planes, and the smaller one that has a cell for each window.
typedef struct {
  real *planes, *cells;
  int32_t *winners; // where in its plane each maximum lies; NULL for an average
  int64_t plane_width, plane_height, total, width, height;
  vg_window window;
  real divisor;
} pooling;

// `count` elements, `stride` apart. The other lanes, and those outside the stack, are arbitrary.
FUNCTION vector load_spaced(const pooling *p, int64_t at, int64_t stride, int64_t count) {
  if (stride <= 2 && at >= 0 && at + 2 * LANES <= p->total) {
    const real *from = p->planes + at;
    return stride == 1 ? load(from) : EVEN_LANES(load(from), load(from + LANES));
  }
  vector value = {0};
  for (int64_t i = 0; i < count; i++, at += stride) {
    if (at >= 0 && at < p->total) value[i] = p->planes[at];
  }
  return value;
}

// Each lane takes one window of a line. They are read backwards, so that the first NaN wins, or
// else the first of equals.
FUNCTION void pool_windows(const pooling *p, int64_t plane, int64_t x, int64_t y, bool averages) {
  const vg_window *w = &p->window;
  const int64_t count = vg_min(LANES, p->width - x), stride = count == 1 ? 1 : w->stride[0];
  const int64_t left = x * w->stride[0] - w->padding[0], top = y * w->stride[1] - w->padding[1];
  const int64_t origin = plane * p->plane_width * p->plane_height;
  const mask offsets = lane_numbers() * (real_bits)stride;
  vector result = K(averages ? 0 : -INFINITY);
  mask winner = {0};
  for (int64_t row = vg_min(top + w->size[1], p->plane_height) - 1; row >= vg_max(top, 0); row--) {
    vector row_sum = K(0);
    for (int64_t column = vg_min(left + w->size[0], p->plane_width) - 1; column >= left; column--) {
      const int64_t spot = row * p->plane_width + column;
      const real_bits room = (real_bits)vg_min(p->plane_width - column, INT32_MAX);
      const mask inside = (mask)(offsets >= (real_bits)-column) & (mask)(offsets < room);
      const vector value = load_spaced(p, origin + spot, stride, count);
      if (averages) {
        row_sum += pick(inside, value, K(0));
        continue;
      }
      const mask wins = inside & ((mask)LE(result, value) | (mask)IS_NAN(value));
      result = pick(wins, value, result);
      winner = (wins & ((offsets & inside) + (real_bits)spot)) | (~wins & winner);
    }
    // One running sum over a large window would grow until it no longer took in a pixel.
    if (averages) result += row_sum;
  }
  const int64_t at = (plane * p->height + y) * p->width + x;
  store_some(p->cells + at, averages ? result / p->divisor : result, count);
  if (averages) return;
#if REAL_BITS == 32
  store_some((real *)(p->winners + at), (vector)winner, count);
#else
  for (int64_t i = 0; i < count; i++) p->winners[at + i] = (int32_t)winner[i];
#endif
}

FUNCTION void spread_plane(const pooling *p, int64_t plane) {
  const vg_window *w = &p->window;
  const int64_t area = p->plane_width * p->plane_height, first = plane * p->width * p->height;
  real *to = p->planes + plane * area;
  memset(to, 0, area * sizeof(real));
  if (p->winners) {
    for (int64_t i = first; i < first + p->width * p->height; i++) to[p->winners[i]] += p->cells[i];
    return;
  }
  for (int64_t y = 0; y < p->height; y++) {
    for (int64_t x = 0; x < p->width; x++) {
      const int64_t left = x * w->stride[0] - w->padding[0], top = y * w->stride[1] - w->padding[1];
      const int64_t right = vg_min(left + w->size[0], p->plane_width);
      const real share = p->cells[first + y * p->width + x] / p->divisor;
      for (int64_t row = vg_max(top, 0); row < vg_min(top + w->size[1], p->plane_height); row++) {
        for (int64_t i = vg_max(left, 0); i < right; i++) to[row * p->plane_width + i] += share;
      }
    }
  }
}

KERNEL void pool_planes(const vg_node *node, int64_t begin, int64_t end) {
  const bool spreads = node->primitive == VG_SPREAD;
  const vg_tensor *large = spreads ? node->operand : vg_inputs(node),
                  *small = spreads ? vg_inputs(node) : node->operand;
  const pooling p = {.planes = vg_host_data(large),
                     .cells = vg_host_data(small),
                     .winners = node->operand_count == 3 ? vg_host_data(small + 1) : NULL,
                     .plane_width = large->shape.dim[0],
                     .plane_height = large->shape.dim[1],
                     .total = end * large->shape.dim[0] * large->shape.dim[1],
                     .width = small->shape.dim[0],
                     .height = small->shape.dim[1],
                     .window = node->window,
                     .divisor = (real)node->pool_divisor};
  for (int64_t plane = begin; plane < end; plane++) {
    if (spreads) {
      spread_plane(&p, plane);
      continue;
    }
    for (int64_t y = 0; y < p.height; y++) {
      for (int64_t x = 0; x < p.width; x += LANES) pool_windows(&p, plane, x, y, !p.winners);
    }
  }
}

#endif
