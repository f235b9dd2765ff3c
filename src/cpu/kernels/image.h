// Moves between images and the planes of cpu/patches.h.
#ifndef VG_KERNELS_IMAGE_H
#define VG_KERNELS_IMAGE_H

#include "cpu/kernels/vector.h"

// Writes zeros up to the end of its last vector.
FUNCTION void read_line(real *to, const real *from, int64_t count, int64_t stride) {
  int64_t x = 0;
  if (stride == 1) {
    for (; x + LANES < count; x += LANES) store(to + x, load(from + x));
    store(to + x, load_some(from + x, count - x));
  } else if (stride == 2) {
    for (; x + LANES < count; x += LANES)
      store(to + x, EVEN_LANES(load(from + 2 * x), load(from + 2 * x + LANES)));
    const int64_t left = 2 * (count - x) - 1;
    const vector upper = left > LANES ? load_some(from + 2 * x + LANES, left - LANES) : K(0);
    store(to + x, EVEN_LANES(load_some(from + 2 * x, left), upper));
  } else {
    for (; x < count; x++) to[x] = from[x * stride];
  }
}

FUNCTION void write_line(real *to, const real *from, int64_t count) {
  int64_t x = 0;
  for (; x + LANES < count; x += LANES) store(to + x, load(from + x));
  store_some(to + x, load(from + x), count - x);
}

FUNCTION void add_line(real *to, const real *from, int64_t count, int64_t stride) {
  if (stride > 2) {
    for (int64_t x = 0; x < count; x++) to[x * stride] += from[x];
    return;
  }
  const int64_t reach = (count - 1) * stride + 1;
  for (int64_t x = 0; x < reach; x += LANES) {
    const vector terms = stride == 1 ? load(from + x) : ZIP(load(from + x / 2), K(0), 0);
    store_some(to + x, load_some(to + x, reach - x) + terms, reach - x);
  }
}

// Lines are too short for a processor's own fetching, so each asks for its twin in a later channel.
FUNCTION void move_lines(const vg_box b, vg_direction move) {
  const int64_t reach = b.count[0] * b.pixel_step[0] * (int64_t)sizeof(real);
  const int64_t channels_ahead = 1 + 2048 / (1 + reach * b.count[1]);
  const size_t ahead = channels_ahead * b.pixel_step[3] * sizeof(real);
  const bool starts_with_line = b.start == 0 && b.count[1] > 0;
  for (int64_t c = 0; c < b.count[3]; c++) {
    real *plane = (real *)b.plane + c * b.plane_step[3];
    for (int64_t i = starts_with_line ? b.count[0] / LANES * LANES : 0;
         move == VG_READ && i < b.pitch; i += LANES)
      store(plane + i, K(0));
    for (int64_t image = 0; image < b.count[2] && b.count[0] > 0; image++) {
      real *pixels = (real *)b.pixels + c * b.pixel_step[3] + image * b.pixel_step[2];
      real *line = plane + b.start + image * b.plane_step[2];
      for (int64_t y = 0; y < b.count[1]; y++, pixels += b.pixel_step[1], line += b.plane_step[1]) {
        for (int64_t x = 0; x < reach; x += 64) fetch_ahead(pixels, ahead + x);
        if (move == VG_READ) read_line(line, pixels, b.count[0], b.pixel_step[0]);
        if (move == VG_WRITE) write_line(pixels, line, b.count[0]);
        if (move == VG_ADD) add_line(pixels, line, b.count[0], b.pixel_step[0]);
      }
    }
  }
}

KERNEL void move_box(const vg_box *box, vg_direction move) {
  switch (move) {
  case VG_READ: move_lines(*box, VG_READ); break;
  case VG_WRITE: move_lines(*box, VG_WRITE); break;
  case VG_ADD: move_lines(*box, VG_ADD); break;
  }
}

#endif
