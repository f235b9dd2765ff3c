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

#endif
