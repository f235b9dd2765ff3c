// Moves between images and their windows.
#ifndef VG_KERNELS_IMAGE_H
#define VG_KERNELS_IMAGE_H

#include "cpu/kernels/vector.h"

FUNCTION void unfold_line(real *to, const real *from, int64_t count, int64_t stride) {
  if (stride == 1) {
    for (int64_t x = 0; x < count; x += LANES) store(to + x, load(from + x));
  } else {
    for (int64_t x = 0; x < count; x++) to[x] = from[x * stride];
  }
}

FUNCTION void fold_line(real *to, const real *from, int64_t count, int64_t stride) {
  if (stride == 1) {
    for (int64_t x = 0; x < count; x += LANES) {
      store(to + x, load(to + x) + pick(first_lanes(count - x), load(from + x), K(0)));
    }
  } else {
    for (int64_t x = 0; x < count; x++) to[x * stride] += from[x];
  }
}

KERNEL void unfold_lines(const vg_unfolding *u, bool fold) {
  const vg_window w = *u->window;
  const int64_t width = u->grid_width, lines = u->lines, line_step = w.stride[1] * u->padded_width;
  const int64_t channel_step = (int64_t)w.size[0] * w.size[1] * u->pitch, channels = u->channels;
  const int64_t padded_area = u->padded_area;
  for (int64_t tap = 0; tap < (int64_t)w.size[0] * w.size[1]; tap++) {
    real *image = (real *)u->padded + u->first_line * line_step + tap % w.size[0] * w.dilation[0] +
                  tap / w.size[0] * w.dilation[1] * u->padded_width;
    real *column = (real *)u->columns + tap * u->pitch;
    for (int64_t c = 0; c < channels; c++, image += padded_area, column += channel_step) {
      for (int64_t y = 0; y < lines; y++) {
        if (fold) {
          fold_line(image + y * line_step, column + y * width, width, w.stride[0]);
        } else {
          unfold_line(column + y * width, image + y * line_step, width, w.stride[0]);
        }
      }
    }
  }
}

// The part of a plane that one window covers.
typedef struct {
  int64_t left, right, top, bottom;
} extent_of_window;

FUNCTION extent_of_window window_at(const vg_window *w, const int64_t *plane, int64_t x,
                                    int64_t y) {
  int64_t left = x * w->stride[0] - w->padding[0], top = y * w->stride[1] - w->padding[1];
  return (extent_of_window){vg_max(left, 0), vg_min(left + w->size[0], plane[0]), vg_max(top, 0),
                            vg_min(top + w->size[1], plane[1])};
}

#define FOR_EACH_SPOT(e, width)                                                                    \
  for (int64_t line = (e).top * (width); line < (e).bottom * (width); line += (width))             \
    for (int64_t spot = line + (e).left; spot < line + (e).right; spot++)

// NaN wins, and so does the first of equals. Masks take the place of branches that would be
// mispredicted half the time.
FUNCTION int64_t winner_of(const real *plane, extent_of_window e, int64_t width) {
  int64_t winner = e.top * width + e.left;
  real largest = plane[winner];
  FOR_EACH_SPOT(e, width) {
    real value = plane[spot];
    if (isnan(value)) return spot;
    winner += (spot - winner) & -(int64_t)(value > largest);
    largest = value > largest ? value : largest;
  }
  return winner;
}

KERNEL void pool_planes(const vg_node *node, int64_t begin, int64_t end) {
  const bool spreads = node->primitive == VG_SPREAD;
  const vg_tensor *large = spreads ? node->operand : vg_inputs(node),
                  *small = spreads ? vg_inputs(node) : node->operand;
  const int64_t size[2] = {large->shape.dim[0], large->shape.dim[1]};
  const int64_t width = small->shape.dim[0], height = small->shape.dim[1];
  const vg_window window = node->window;
  const real divisor = (real)node->pool_divisor;
  int32_t *winners = node->operand_count == 3 ? vg_host_data(small + 1) : NULL;
  real *cells = vg_host_data(small);
  for (int64_t p = begin, at = begin * width * height; p < end; p++) {
    real *plane = (real *)vg_host_data(large) + p * size[0] * size[1];
    if (spreads) memset(plane, 0, size[0] * size[1] * sizeof(real));
    if (spreads && winners) {
      for (int64_t i = 0; i < width * height; i++, at++) plane[winners[at]] += cells[at];
      continue;
    }
    for (int64_t y = 0; y < height; y++) {
      for (int64_t x = 0; x < width; x++, at++) {
        extent_of_window e = window_at(&window, size, x, y);
        if (winners) {
          winners[at] = (int32_t)winner_of(plane, e, size[0]);
          cells[at] = plane[winners[at]];
        } else if (spreads) {
          real share = cells[at] / divisor;
          FOR_EACH_SPOT(e, size[0]) plane[spot] += share;
        } else {
          real sum = 0;
          FOR_EACH_SPOT(e, size[0]) sum += plane[spot];
          cells[at] = sum / divisor;
        }
      }
    }
  }
}

#endif
