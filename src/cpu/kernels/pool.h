// Pooling, and its reverse, which spreads each cell over its window.
#ifndef VG_KERNELS_POOL_H
#define VG_KERNELS_POOL_H

#include "cpu/kernels/math.h"

#define WIDEST_STRIP_WINDOW 32

// A stack of planes, and the smaller one that has a cell for each window.
typedef struct {
  real *planes, *cells;
  int32_t *winners; // where in its plane each maximum lies; NULL for an average
  int64_t plane_width, plane_height, total, width, height;
  vg_window window;
  real divisor;
} pooling;

FUNCTION vector load_strip(const real *from, int64_t stride) {
  return stride == 1 ? load(from) : EVEN_LANES(load(from), load(from + LANES));
}

// `count` elements, `stride` apart. The other lanes, and those outside the stack, are arbitrary.
FUNCTION vector load_spaced(const pooling *p, int64_t at, int64_t stride, int64_t count) {
  if (stride <= 2 && at >= 0 && at + 2 * LANES <= p->total) {
    return load_strip(p->planes + at, stride);
  }
  vector value = {0};
  for (int64_t i = 0; i < count; i++, at += stride) {
    if (at >= 0 && at < p->total) value[i] = p->planes[at];
  }
  return value;
}

FUNCTION void store_cells(const pooling *p, int64_t plane, int64_t x, int64_t y, vector result,
                          mask winner, int64_t count) {
  const int64_t at = (plane * p->height + y) * p->width + x;
  store_some(p->cells + at, result, count);
  if (!p->winners) return;
#if REAL_BITS == 32
  store_some((real *)(p->winners + at), (vector)winner, count);
#else
  for (int64_t i = 0; i < count; i++) p->winners[at + i] = (int32_t)winner[i];
#endif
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
  store_cells(p, plane, x, y, averages ? result / p->divisor : result, winner, count);
}

FUNCTION mask are_inside(const pooling *p, mask columns, real_bits tap) {
  return (mask)(columns >= -tap) & (mask)(columns < (real_bits)p->plane_width - tap);
}

// The rows that a line of a strip's windows covers. `from` is null if whole vectors of them would
// reach outside the stack.
typedef struct {
  const real *from;
  int64_t first, count;
} strip_rows;

FUNCTION strip_rows rows_of_strip(const pooling *p, int64_t plane, int64_t y, int64_t left,
                                  int64_t stride) {
  const vg_window *w = &p->window;
  const int64_t top = y * w->stride[1] - w->padding[1], first = vg_max(top, 0);
  const int64_t count = vg_min(top + w->size[1], p->plane_height) - first;
  const int64_t at = (plane * p->plane_height + first) * p->plane_width + left;
  const bool fits =
      at >= 0 && at + (count - 1) * p->plane_width + w->size[0] + stride * LANES <= p->total;
  return (strip_rows){fits ? p->planes + at : NULL, first, count};
}

// The maxima of a column of windows, a vector wide, with a stride of 1 or 2. The result is false if
// there may have been a NaN, for which pool_windows() is needed.
FUNCTION bool pool_strip(const pooling *all, int64_t plane, int64_t x, int64_t stride) {
  const pooling p = *all;
  const vg_window *w = &p.window;
  const int64_t count = vg_min(LANES, p.width - x), left = x * stride - w->padding[0];
  const mask columns = lane_numbers() * (real_bits)stride + (real_bits)left;
  const mask first_column = columns & (mask)(columns > 0);
  vector caps[WIDEST_STRIP_WINDOW], total = K(0);
  for (real_bits i = 0; i < w->size[0]; i++)
    caps[i] = pick(are_inside(&p, columns, i), K(INFINITY), K(-INFINITY));
  for (int64_t y = 0; y < p.height; y++) {
    const strip_rows rows = rows_of_strip(&p, plane, y, left, stride);
    if (!rows.from) {
      pool_windows(all, plane, x, y, false);
      continue;
    }
    vector result = K(-INFINITY), sum = K(0);
    mask spot = (mask){0} + (real_bits)(rows.first * p.plane_width);
    vector winner = (vector)(spot + first_column - columns);
    for (int64_t row = 0; row < rows.count; row++, spot += (real_bits)p.plane_width) {
      const real *from = rows.from + row * p.plane_width;
      for (real_bits i = 0; i < w->size[0]; i++, from++) {
        const vector read = load_strip(from, stride);
        const vector value = SMALLER(read, caps[i]);
        winner = PICK(LT(result, value), (vector)(spot + i), winner);
        result = LARGER(value, result);
        sum += read;
      }
    }
    total += sum;
    store_cells(&p, plane, x, y, result, (mask)winner + columns, count);
  }
  bool is_clean = true;
  for (int64_t i = 0; i < count; i++) is_clean &= !isnan(total[i]);
  return is_clean;
}

// Likewise the averages, which are summed in the order of pool_windows().
FUNCTION bool average_strip(const pooling *all, int64_t plane, int64_t x, int64_t stride) {
  const pooling p = *all;
  const vg_window *w = &p.window;
  const int64_t left = x * stride - w->padding[0];
  const mask columns = lane_numbers() * (real_bits)stride + (real_bits)left;
  mask inside[WIDEST_STRIP_WINDOW];
  for (real_bits i = 0; i < w->size[0]; i++) inside[i] = are_inside(&p, columns, i);
  for (int64_t y = 0; y < p.height; y++) {
    const strip_rows rows = rows_of_strip(&p, plane, y, left, stride);
    if (!rows.from) {
      pool_windows(all, plane, x, y, true);
      continue;
    }
    vector result = K(0);
    for (int64_t row = rows.count - 1; row >= 0; row--) {
      vector sum = K(0);
      for (int64_t i = w->size[0] - 1; i >= 0; i--)
        sum += pick(inside[i], load_strip(rows.from + row * p.plane_width + i, stride), K(0));
      result += sum;
    }
    store_cells(&p, plane, x, y, result / p.divisor, columns, vg_min(LANES, p.width - x));
  }
  return true;
}

FUNCTION bool pools_as_strip(const pooling *p, int64_t plane, int64_t x) {
  const vg_window *w = &p->window;
  if (w->size[0] > WIDEST_STRIP_WINDOW || w->stride[0] > 2 ||
      p->plane_width * p->plane_height > INT32_MAX / 2)
    return false;
  if (!p->winners) return average_strip(p, plane, x, w->stride[0]);
  return w->stride[0] == 1 ? pool_strip(p, plane, x, 1) : pool_strip(p, plane, x, 2);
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

// With a stride of 1, a pixel's share of the averages is itself one, over the cells.
FUNCTION pooling turned_round(const pooling *p, int64_t end) {
  pooling turned = {
      p->cells,       p->planes,       NULL,      p->width,  p->height, end * p->width * p->height,
      p->plane_width, p->plane_height, p->window, p->divisor};
  for (int i = 0; i < 2; i++)
    turned.window.padding[i] = p->window.size[i] - 1 - p->window.padding[i];
  return turned;
}

KERNEL void pool_planes(const vg_node *node, int64_t begin, int64_t end) {
  const bool spreads = node->primitive == VG_SPREAD;
  const vg_tensor *large = spreads ? node->operand : vg_inputs(node),
                  *small = spreads ? vg_inputs(node) : node->operand;
  pooling p = {.planes = vg_host_data(large),
               .cells = vg_host_data(small),
               .winners = node->operand_count == 3 ? vg_host_data(small + 1) : NULL,
               .plane_width = large->shape.dim[0],
               .plane_height = large->shape.dim[1],
               .total = end * large->shape.dim[0] * large->shape.dim[1],
               .width = small->shape.dim[0],
               .height = small->shape.dim[1],
               .window = node->window,
               .divisor = (real)node->pool_divisor};
  const bool turns = spreads && !p.winners && p.window.stride[0] == 1 && p.window.stride[1] == 1 &&
                     p.window.size[0] <= WIDEST_STRIP_WINDOW;
  if (turns) p = turned_round(&p, end);
  for (int64_t plane = begin; plane < end; plane++) {
    if (spreads && !turns) {
      spread_plane(&p, plane);
      continue;
    }
    for (int64_t x = 0; x < p.width; x += LANES) {
      if (pools_as_strip(&p, plane, x)) continue;
      for (int64_t y = 0; y < p.height; y++) pool_windows(&p, plane, x, y, !p.winners);
    }
  }
}

#endif
