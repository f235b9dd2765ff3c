#include "cpu/patches.h"

#include <math.h>

// The lanes of the widest vector. Tilings do not depend on the instruction set.
#define WIDEST 16
// In multiply-adds: to move an element into a plane, and to start on a line of them.
#define COST_OF_MOVE 3.0
#define COST_OF_LINE 48.0

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static int64_t halo_of(const vg_slide *s, int64_t plane) {
  return (s->taps - 1 - plane) / s->planes * s->shift;
}

static void share_planes(vg_slide *s, bool shares) {
  const int64_t divisor = common_divisor(s->stride, s->dilation);
  s->planes = shares ? vg_min(s->taps, s->stride / divisor) : s->taps;
  s->shift = s->dilation / divisor;
}

static int64_t patches_along(const vg_slide *s) { return vg_ceil_div(s->places, s->patch); }

static int64_t length_of(const vg_tiling *t, const int64_t *count) {
  return ((count[2] - 1) * t->axis[1].span + count[1] - 1) * t->axis[0].span + count[0];
}

// An odd number of cache lines, with room for whole vectors past the end.
static int64_t pitch_of(const vg_tiling *t) {
  return ((vg_ceil_div(t->axis[0].span * t->axis[1].span * t->axis[2].span, WIDEST) + 2) | 1) *
         WIDEST;
}

// A patch is part of a line, some lines of an image, or some images.
static void cut_patches(vg_tiling *t, int64_t length) {
  for (int i = 0; i < 3; i++) {
    vg_slide *s = &t->axis[i];
    const int64_t pieces = vg_ceil_div(s->places, vg_max(1, length));
    s->patch = vg_min(s->places, vg_round_up(vg_ceil_div(s->places, pieces), i ? 1 : WIDEST));
    s->span = s->patch + halo_of(s, 0);
    length = s->patch < s->places ? 1 : length / s->span;
  }
  t->pitch = pitch_of(t);
}

bool vg_is_gapless(const vg_tiling *t) {
  return t->axis[2].patch == 1 && (t->axis[1].patch == 1 || t->axis[0].span == t->axis[0].places);
}

static double cost_of(const vg_tiling *t, const vg_demand *demand) {
  const vg_slide *x = t->axis, *y = x + 1, *batch = x + 2;
  const int64_t count[3] = {x->patch, y->patch, batch->patch};
  const double patches = (double)x->places / (double)x->patch * (double)y->places /
                         (double)y->patch * (double)batch->places / (double)batch->patch;
  const double line = COST_OF_MOVE * (double)(vg_round_up(x->span, WIDEST) * vg_min(x->stride, 4));
  const double moves = (line + COST_OF_LINE) * (double)(y->span * batch->span) * demand->channels *
                       (double)(x->planes * y->planes);
  const double length = (double)vg_round_up(length_of(t, count), WIDEST);
  const double closing = vg_is_gapless(t) ? 0 : COST_OF_MOVE * demand->outputs;
  return patches * ((demand->products + closing) * length + moves);
}

// Taps that share planes need fewer moves, but leave gaps whose products are wasted.
double vg_choose_tiling(vg_tiling *tiling, const vg_demand *demand) {
  double least = INFINITY;
  vg_tiling t = *tiling;
  for (int sharing = 0; sharing < (demand->may_share_planes ? 4 : 1); sharing++) {
    for (int i = 0; i < 3; i++) share_planes(&t.axis[i], sharing >> i & 1);
    cut_patches(&t, demand->length);
    const double cost = cost_of(&t, demand);
    if (cost >= least) continue;
    least = cost;
    *tiling = t;
  }
  return least;
}

vg_tiling vg_tiling_of_places(const vg_tiling *tiling, int64_t side, const int64_t *extents) {
  const vg_slide *x = tiling->axis, *y = x + 1;
  vg_tiling t = {{{extents[0], extents[0], 1, 1, 1, 0, 1, 0, side * x->patch, side * x->span},
                  {extents[1], y->places, side, side, 1, 0, side, 0, y->patch, y->span},
                  tiling->axis[2]},
                 0};
  t.pitch = pitch_of(&t);
  return t;
}

int64_t vg_patches_per_image(const vg_tiling *t) {
  return patches_along(&t->axis[0]) * patches_along(&t->axis[1]);
}

int64_t vg_patch_count(const vg_tiling *t) {
  return vg_patches_per_image(t) * patches_along(&t->axis[2]);
}

vg_patch vg_patch_at(const vg_tiling *t, int64_t number) {
  vg_patch patch;
  for (int i = 0; i < 3; i++) {
    const vg_slide *s = &t->axis[i];
    patch.first[i] = number % patches_along(s) * s->patch;
    patch.count[i] = vg_min(s->patch, s->places - patch.first[i]);
    number /= patches_along(s);
  }
  patch.length = length_of(t, patch.count);
  return patch;
}

int64_t vg_tap_offset(const vg_tiling *t, int64_t tap) {
  const vg_slide *x = t->axis, *y = x + 1;
  const int64_t i = tap % x->taps, j = tap / x->taps;
  return (i % x->planes + j % y->planes * x->planes) * t->pitch + i / x->planes * x->shift +
         j / y->planes * y->shift * x->span;
}

void *vg_patch_data(const vg_tiling *t, const vg_patch *patch, const vg_tensor *tensor,
                    int64_t channel) {
  const int64_t plane = patch->first[2] * tensor->shape.dim[2] + channel;
  const int64_t offset =
      (plane * t->axis[1].pixels + patch->first[1]) * t->axis[0].pixels + patch->first[0];
  return (char *)vg_host_data(tensor) + offset * (int64_t)vg_dtype_size(tensor->dtype);
}

// The part of a plane, along one axis, that is not padding.
typedef struct {
  int64_t start, count, pixel;
} stretch;

static stretch stretch_of(const vg_tiling *t, const vg_patch *patch, int axis, int64_t plane) {
  const vg_slide *s = &t->axis[axis];
  const int64_t origin = patch->first[axis] * s->stride + plane * s->dilation - s->padding;
  const int64_t start = origin < 0 ? vg_ceil_div(-origin, s->stride) : 0;
  const int64_t end = vg_min(patch->count[axis] + halo_of(s, plane),
                             vg_ceil_div(vg_max(0, s->pixels - origin), s->stride));
  return end > start ? (stretch){start, end - start, origin + start * s->stride} : (stretch){0};
}

void vg_move_patch(const vg_tiling *t, const vg_patch *patch, const vg_tensor *tensor,
                   int64_t channel, int64_t channels, void *planes, vg_direction move) {
  const vg_slide *x = t->axis, *y = x + 1;
  const int64_t area = x->pixels * y->pixels, image = area * tensor->shape.dim[2];
  const int64_t element = (int64_t)vg_dtype_size(tensor->dtype);
  char *first = (char *)vg_host_data(tensor) + (patch->first[2] * image + channel * area) * element;
  vg_box box = {.count = {0, 0, patch->count[2], channels},
                .pixel_step = {x->stride, y->stride * x->pixels, image, area},
                .plane_step = {1, x->span, x->span * y->span, vg_channel_room(t)},
                .plane = planes,
                .pitch = t->pitch};
  for (int64_t j = 0; j < y->planes; j++) {
    const stretch down = stretch_of(t, patch, 1, j);
    for (int64_t i = 0; i < x->planes; i++, box.plane = (char *)box.plane + t->pitch * element) {
      const stretch across = stretch_of(t, patch, 0, i);
      box.count[0] = across.count;
      box.count[1] = down.count;
      box.start = across.start + down.start * x->span;
      box.pixels = first + (across.pixel + down.pixel * x->pixels) * element;
      vg_kernels_for(tensor->dtype)->move_box(&box, move);
    }
  }
}
