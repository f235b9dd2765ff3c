// Convolves one plane where it lies. Masked loads stand in for padding, and each vector of pixels
// serves a whole column of taps.
#ifndef VG_KERNELS_DEPTHWISE_H
#define VG_KERNELS_DEPTHWISE_H

#include "cpu/kernels/reduce.h"

#if REAL_BITS == 32 && VECTOR_BITS > 128

// Of the larger side. With a stride of 2, the other has half as many.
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

// What a copy of the loops is compiled for.
typedef struct {
  int height, stride;
  bool weighs;
} stencil_form;

FUNCTION lane_set lanes_between(int64_t first, int64_t end) {
  return lanes_of(first_lanes(vg_max(end, 0)) & ~first_lanes(vg_max(first, 0)));
}

// The first lanes may lie before the image, so the address is computed as a number.
FUNCTION vector load_pixels(const vg_stencil *s, int64_t x, int64_t y, lane_set lanes) {
  const uintptr_t address = (uintptr_t)s->image + (y * s->image_line + x) * sizeof(real);
  return LOAD_LANES((const real *)address, lanes); // NOLINT(performance-no-int-to-ptr)
}

// The pixels that column `i` of the taps sees from the strip at (x, y), times either the weights
// or the strip. The products add to the other one.
FUNCTION void slide_column(const vg_stencil *s, vector *strip, vector *taps, int64_t x, int64_t y,
                           int64_t i, stencil_form f) {
  const int64_t left = x * f.stride + i * s->dilation - s->padding[0],
                top = y * f.stride - s->padding[1];
  const int64_t end = vg_min(s->pixels[0] - left, (s->places[0] - x) * f.stride);
  const lane_set lower = lanes_between(-left, end),
                 upper = lanes_between(-left - LANES, end - LANES);
  UNROLLED for (int line = 0; line < STRIP_LINES - f.stride + f.height; line++) {
    if ((uint64_t)(top + line) >= (uint64_t)s->pixels[1]) continue;
    vector pixels = load_pixels(s, left, top + line, lower);
    if (f.stride == 2) pixels = EVEN_LANES(pixels, load_pixels(s, left + LANES, top + line, upper));
    UNROLLED for (int j = 0; j < f.height; j++) {
      if (line < j || line - j >= STRIP_LINES || (line - j) % f.stride != 0) continue;
      const int place = (line - j) / f.stride;
      if (!f.weighs) strip[place] = FMA(pixels, taps[j], strip[place]);
      if (f.weighs && place < s->places[1] - y) taps[j] = FMA(pixels, strip[place], taps[j]);
    }
  }
}

FUNCTION void slide_strip(const vg_stencil *s, vector *sums, int64_t x, int64_t y, stencil_form f) {
  const int64_t width = s->places[0] - x, lines = s->places[1] - y;
  real *grid = s->grid + y * s->grid_line + x;
  vector strip[STRIP_LINES], taps[VG_STENCIL_SIDE];
  UNROLLED for (int line = 0; line < STRIP_LINES; line++) {
    const int64_t ahead = (y * f.stride + line + 2 * STRIP_LINES) * s->image_line + x * f.stride;
    fetch_ahead(s->image, ahead * sizeof(real));
    if (f.stride == 2) fetch_ahead(s->image, (ahead + LANES) * sizeof(real));
    if (line >= STRIP_LINES / f.stride) continue;
    fetch_ahead(grid, (line + STRIP_LINES) * s->grid_line * sizeof(real));
    strip[line] = f.weighs && line < lines ? load_some(grid + line * s->grid_line, width) : K(0);
  }
  for (int64_t i = 0; i < s->size[0]; i++) {
    UNROLLED for (int j = 0; j < f.height; j++) {
      taps[j] = f.weighs ? sums[i + j * s->size[0]] : K(s->taps[i + j * s->size[0]]);
    }
    slide_column(s, strip, taps, x, y, i, f);
    UNROLLED for (int j = 0; j < f.height; j++) {
      if (f.weighs) sums[i + j * s->size[0]] = taps[j];
    }
  }
  UNROLLED for (int line = 0; line < STRIP_LINES / f.stride; line++) {
    if (!f.weighs && line < lines) store_some(grid + line * s->grid_line, strip[line], width);
  }
}

FUNCTION void slide_plane(const vg_stencil s, stencil_form f) {
  vector sums[VG_STENCIL_SIDE * VG_STENCIL_SIDE];
  for (int64_t i = 0; f.weighs && i < s.size[0] * f.height; i++) sums[i] = K(0);
  for (int64_t y = 0; y < s.places[1]; y += STRIP_LINES / f.stride) {
    for (int64_t x = 0; x < s.places[0]; x += LANES) slide_strip(&s, sums, x, y, f);
  }
  for (int64_t i = 0; f.weighs && i < s.size[0] * f.height; i++)
    s.taps[i] += combine_lanes(VG_SUM, sums[i]);
}

// Every other place from (x, y) on, of a grid twice as fine as the image. Each sums only the taps
// that meet a pixel, which for the strip's first line are the even ones.
FUNCTION void spread_phase(const vg_stencil *s, vector *to, int64_t x, int64_t y, int height) {
  vector strip[STRIP_LINES] = {0};
  const int64_t top = (y - s->padding[1]) / 2;
  for (int64_t i = 0; i < s->size[0]; i++) {
    const int64_t twice_left = x + i * s->dilation - s->padding[0], left = twice_left / 2;
    if (twice_left % 2 != 0) continue;
    const lane_set inside = lanes_between(-left, s->pixels[0] - left);
    UNROLLED for (int line = 0; line < (STRIP_LINES + height) / 2; line++) {
      if ((uint64_t)(top + line) >= (uint64_t)s->pixels[1]) continue;
      const vector pixels = load_pixels(s, left, top + line, inside);
      UNROLLED for (int j = 0; j < height; j++) {
        if (2 * line < j || 2 * line - j >= STRIP_LINES) continue;
        strip[2 * line - j] = FMA(pixels, K(s->taps[i + j * s->size[0]]), strip[2 * line - j]);
      }
    }
  }
  UNROLLED for (int line = 0; line < STRIP_LINES; line++) to[line] = strip[line];
}

KERNEL void spread_pixels(const vg_stencil s) {
  for (int64_t y = -(s.padding[1] & 1); y < s.places[1]; y += STRIP_LINES) {
    for (int64_t x = 0; x < s.places[0]; x += 2 * LANES) {
      vector phases[2][STRIP_LINES];
      for (int i = 0; i < 2; i++) {
        if (s.size[1] == 3) spread_phase(&s, phases[i], x + i, y, 3);
        if (s.size[1] == 5) spread_phase(&s, phases[i], x + i, y, 5);
        if (s.size[1] == 7) spread_phase(&s, phases[i], x + i, y, 7);
      }
      for (int64_t line = y < 0; line < vg_min(STRIP_LINES, s.places[1] - y); line++) {
        real *grid = s.grid + (y + line) * s.grid_line + x;
        const vector even = phases[0][line], odd = phases[1][line];
        const int64_t width = s.places[0] - x;
        store_some(grid, ZIP(even, odd, 0), width);
        if (width > LANES) store_some(grid + LANES, ZIP(even, odd, LANES / 2), width - LANES);
      }
    }
  }
}

FUNCTION void slide_any_height(const vg_stencil *s, int stride, bool weighs) {
  if (s->size[1] == 3) slide_plane(*s, (stencil_form){3, stride, weighs});
  if (s->size[1] == 5) slide_plane(*s, (stencil_form){5, stride, weighs});
  if (s->size[1] == 7) slide_plane(*s, (stencil_form){7, stride, weighs});
}

KERNEL void slide_stencil(const vg_stencil *s, vg_primitive primitive) {
  const bool weighs = primitive == VG_CONVOLVE_TO_WEIGHT;
  if (s->stride == 1) {
    weighs ? slide_any_height(s, 1, true) : slide_any_height(s, 1, false);
  } else if (primitive == VG_CONVOLVE_TO_INPUT) {
    spread_pixels(*s);
  } else {
    weighs ? slide_any_height(s, 2, true) : slide_any_height(s, 2, false);
  }
}

#define STENCIL_KERNEL slide_stencil
#else
#define STENCIL_KERNEL NULL
#endif

#endif
