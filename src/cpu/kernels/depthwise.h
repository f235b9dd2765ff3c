// Convolves one plane where it lies. Masked loads stand in for padding, and each vector of pixels
// serves a whole column of taps.
#ifndef VG_KERNELS_DEPTHWISE_H
#define VG_KERNELS_DEPTHWISE_H

#include "cpu/kernels/reduce.h"

#if REAL_BITS == 32 && VECTOR_BITS > 128

#define STRIP_LINES 8

#if VECTOR_BITS == 512
typedef __mmask16 lane_set;
FUNCTION lane_set lanes_of(mask x) { return _mm512_movepi32_mask((__m512i)x); }
#define LOAD_LANES(from, lanes) _mm512_maskz_loadu_ps(lanes, from)
#else
typedef __m256i lane_set;
FUNCTION lane_set lanes_of(mask x) { return (__m256i)x; }
#define LOAD_LANES _mm256_maskload_ps
#endif

// The pixels that column `i` of the taps sees from the strip at (x, y), times either the weights
// or the strip. The products add to the other one.
FUNCTION void slide_column(const vg_stencil *s, vector *strip, vector *taps, int64_t x, int64_t y,
                           int64_t i, int height, bool weighs) {
  const int64_t left = x + i * s->dilation - s->padding[0], top = y - s->padding[1];
  const int64_t places = vg_min(s->pixels[0] - left, s->places[0] - x);
  const lane_set inside = lanes_of(first_lanes(vg_max(places, 0)) & ~first_lanes(vg_max(-left, 0)));
  // The first lanes may lie before the image, so the address is computed as a number.
  uintptr_t address = (uintptr_t)s->image + (top * s->pixels[0] + left) * sizeof(real);
  UNROLLED for (int line = 0; line < STRIP_LINES + height - 1; line++) {
    const real *from = (const real *)address; // NOLINT(performance-no-int-to-ptr)
    address += s->pixels[0] * sizeof(real);
    if ((uint64_t)(top + line) >= (uint64_t)s->pixels[1]) continue;
    const vector pixels = LOAD_LANES(from, inside);
    UNROLLED for (int j = 0; j < height; j++) {
      if (line < j || line - j >= STRIP_LINES) continue;
      if (weighs) {
        taps[j] = FMA(pixels, strip[line - j], taps[j]);
      } else {
        strip[line - j] = FMA(pixels, taps[j], strip[line - j]);
      }
    }
  }
}

FUNCTION void slide_strip(const vg_stencil *s, vector *sums, int64_t x, int64_t y, int height,
                          bool weighs) {
  const int64_t width = s->places[0], lines = s->places[1] - y;
  real *grid = s->grid + y * width + x;
  vector strip[STRIP_LINES], taps[VG_STENCIL_SIDE];
  UNROLLED for (int line = 0; line < STRIP_LINES; line++) {
    fetch_ahead(grid, (line + STRIP_LINES) * width * sizeof(real));
    fetch_ahead(s->image, ((y + line + 2 * STRIP_LINES) * s->pixels[0] + x) * sizeof(real));
    strip[line] = weighs && line < lines ? load_some(grid + line * width, width - x) : K(0);
  }
  for (int64_t i = 0; i < s->size[0]; i++) {
    UNROLLED for (int j = 0; j < height; j++) {
      taps[j] = weighs ? sums[i + j * s->size[0]] : K(s->taps[i + j * s->size[0]]);
    }
    slide_column(s, strip, taps, x, y, i, height, weighs);
    UNROLLED for (int j = 0; j < height; j++) {
      if (weighs) sums[i + j * s->size[0]] = taps[j];
    }
  }
  UNROLLED for (int line = 0; line < STRIP_LINES; line++) {
    if (!weighs && line < lines) store_some(grid + line * width, strip[line], width - x);
  }
}

FUNCTION void slide_plane(const vg_stencil s, int height, bool weighs) {
  vector sums[VG_STENCIL_SIDE * VG_STENCIL_SIDE];
  for (int64_t i = 0; weighs && i < s.size[0] * height; i++) sums[i] = K(0);
  for (int64_t y = 0; y < s.places[1]; y += STRIP_LINES) {
    for (int64_t x = 0; x < s.places[0]; x += LANES) slide_strip(&s, sums, x, y, height, weighs);
  }
  for (int64_t i = 0; weighs && i < s.size[0] * height; i++)
    s.taps[i] += combine_lanes(VG_SUM, sums[i]);
}

KERNEL void slide_stencil(const vg_stencil *s, bool weighs) {
  if (s->size[1] == 3) {
    weighs ? slide_plane(*s, 3, true) : slide_plane(*s, 3, false);
  } else if (s->size[1] == 5) {
    weighs ? slide_plane(*s, 5, true) : slide_plane(*s, 5, false);
  } else {
    weighs ? slide_plane(*s, 7, true) : slide_plane(*s, 7, false);
  }
}

#define STENCIL_KERNEL slide_stencil
#else
#define STENCIL_KERNEL NULL
#endif

#endif
