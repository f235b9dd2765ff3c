// Chooses a convolution's method and tiling. Whatever orders a sum depends on its shape alone.
#include <math.h>

#include "cpu/convolution.h"

// Elements: what a thread should hold of each side, and all the partial sums of the weights.
#define WHOLE_ROOM 98304
#define SLICED_ROOM 32768
#define PARTIAL_SUMS 8388608
#define LONGEST_PATCH 1536
// The weights' gradient is summed in at most this many terms. Each has at least so many places,
// unless all stay in the cache.
#define MAX_TERMS 16
#define PLACES_PER_TERM 512
#define CACHED_SUMS 131072
// With fewer channels, the transforms cost more than they save.
#define WINOGRAD_CHANNELS 16
// So do those of many weights for fewer places.
#define WINOGRAD_PLACES 128
// And so does packing, for the weights' gradient.
#define PACKED_CHANNELS 64
// For more rows of the weights' gradient than this, it pays to align the other factor.
#define ALIGNED_READS 64
// With this many weights for each element of the image, threads divide the weights instead.
#define SHARED_WEIGHTS 3
// To add an element to an image, in multiply-adds and beyond the cost of a move.
#define COST_OF_FOLD 4.0
// And to move one in and one out.
#define PRODUCTS_PER_OUTPUT 24

// A window of one pixel sees an image as one line.
static vg_tiling windows_of(const vg_window *w, const int64_t *image, const int64_t *grid) {
  vg_tiling t = {.axis[2] = {image[3], image[3], 1, 1, 1, .padding = 0}};
  bool is_pointwise = true;
  for (int i = 0; i < 2; i++) {
    t.axis[i] = (vg_slide){image[i],     grid[i],        w->size[i],
                           w->stride[i], w->dilation[i], .padding = w->padding[i]};
    is_pointwise &=
        w->size[i] == 1 && w->stride[i] == 1 && w->padding[i] == 0 && grid[i] == image[i];
  }
  if (is_pointwise) {
    t.axis[0].pixels = t.axis[0].places = image[0] * image[1];
    t.axis[1].pixels = t.axis[1].places = 1;
  }
  return t;
}

// With a stride of 1, the gradient of the input is a convolution too.
static vg_tiling flipped(vg_tiling t) {
  for (vg_slide *s = t.axis; s < t.axis + 2; s++) {
    *s = (vg_slide){s->places, s->pixels,   s->taps,
                    1,         s->dilation, .padding = (s->taps - 1) * s->dilation - s->padding};
  }
  return t;
}

static int64_t place_count(const vg_tiling *t) {
  return t->axis[0].places * t->axis[1].places * t->axis[2].places;
}

static bool suits_winograd(const vg_convolution *c, const vg_tiling *t) {
  for (const vg_slide *s = t->axis; s < t->axis + 2; s++) {
    if (s->taps != 3 || s->stride != 1 || s->dilation != 1 || s->places < 4) return false;
  }
  if (place_count(t) < WINOGRAD_PLACES && vg_count(c->weight) > CACHED_SUMS) return false;
  return c->kernels->winograd && vg_min(c->whole.channels, c->sliced.channels) >= WINOGRAD_CHANNELS;
}

// Sums along a patch need a long one, since each ends with a sum across lanes. A shorter one will
// do where there would be fewer than `wanted` patches.
static int64_t best_length(const vg_convolution *c, const vg_tiling *t, int64_t wanted) {
  const int64_t good = c->method != VG_WEIGHING ? 256 : c->packs ? 384 : 768;
  const int64_t best =
      vg_min(LONGEST_PATCH, vg_max(good, WHOLE_ROOM / c->points / c->whole.channels));
  return vg_min(best, vg_max(c->method == VG_WEIGHING ? good / 2 : good / 4,
                             vg_ceil_div(place_count(t), wanted)));
}

// Returns the cost.
static double tile(vg_convolution *c, vg_convolution_method method, vg_tiling t, int64_t patches) {
  const int64_t extents[2] = {t.axis[0].places, t.axis[1].places};
  const bool transforms = method != VG_FOLDING && suits_winograd(c, &t);
  for (vg_slide *s = t.axis; transforms && s < t.axis + 2; s++)
    *s = (vg_slide){s->pixels, vg_ceil_div(s->places, 2), 4, 2, 1, .padding = s->padding};
  c->method = method;
  c->points = transforms ? VG_POINTS : 1;
  c->packs = method == VG_WEIGHING &&
             (transforms ||
              (c->taps == 1 && vg_min(c->whole.channels, c->sliced.channels) >= PACKED_CHANNELS));
  vg_side *windows = method == VG_GATHERING ? &c->whole : &c->sliced,
          *places = method == VG_GATHERING ? &c->sliced : &c->whole;
  const double each = (double)places->channels + (method == VG_FOLDING ? COST_OF_FOLD : 0);
  const vg_demand demand = {(double)(vg_tap_count(&t) * windows->channels) * each,
                            (double)windows->channels, transforms ? 0 : (double)places->channels,
                            best_length(c, &t, patches), method != VG_FOLDING};
  const double cost = vg_choose_tiling(&t, &demand);
  windows->tiling = t;
  places->tiling = vg_tiling_of_places(&t, transforms ? 2 : 1, extents);
  windows->has_windows = true;
  places->has_windows = windows->is_in_place = false;
  const bool reads_often =
      method == VG_WEIGHING && !c->packs && c->taps * windows->channels > ALIGNED_READS;
  places->is_in_place = !transforms && method != VG_FOLDING && !reads_often && vg_is_gapless(&t);
  return cost;
}

static void size_room(const vg_convolution *c, vg_side *side, bool is_whole) {
  const vg_tiling *windows = c->whole.has_windows ? &c->whole.tiling : &c->sliced.tiling;
  side->pitch = c->points > 1 ? windows->pitch : vg_channel_room(&side->tiling);
  const int64_t unit = c->packs ? 64 : (c->points > 1 ? 16 : 2) * VG_GEMM_TILE_COLUMNS;
  const int64_t fit = vg_max(1, SLICED_ROOM / c->points / side->pitch / unit) * unit;
  side->held = is_whole ? side->channels : vg_min(side->channels, fit);
  if (side->is_in_place) side->pitch = side->tensor->shape.dim[0] * side->tensor->shape.dim[1];
  side->point_step = side->is_in_place ? 0 : (side->held | 1) * side->pitch;
  for (int64_t i = 0; c->points > 1 && i < vg_tap_count(&side->tiling); i++)
    side->tap_at[i] = vg_tap_offset(&side->tiling, i);
}

static int64_t run_count(const vg_convolution *c) {
  const vg_tiling *t = &c->sliced.tiling;
  const int64_t patches = vg_patch_count(t);
  if (c->method == VG_GATHERING) return patches;
  if (c->method == VG_FOLDING) return patches / vg_patches_per_image(t);
  const int64_t weights = vg_count(c->weight);
  const int64_t most = vg_max(place_count(t) / PLACES_PER_TERM, CACHED_SUMS / weights);
  return vg_max(1, vg_min(vg_min(patches, MAX_TERMS), vg_min(most, PARTIAL_SUMS / weights)));
}

// Threads that share a run each read one piece of the whole side and one slice of the other.
static int64_t piece_count(const vg_convolution *c) {
  const int64_t sharers = vg_lane_count(c->parts) / (c->runs * c->node->window.groups);
  if (c->method != VG_WEIGHING || sharers < 2) return 1;
  const double square = sqrt((double)(sharers * c->whole.channels) / (double)c->sliced.channels);
  const int64_t slices = c->packs ? vg_max(1, c->sliced.channels / 48) : sharers;
  const int64_t pieces = vg_max((int64_t)square, vg_ceil_div(sharers, slices));
  return vg_min(vg_min(pieces, sharers), vg_ceil_div(c->whole.channels, VG_GEMM_TILE_COLUMNS));
}

vg_convolution vg_lay_out_convolution(const vg_node *node) {
  const vg_tensor *out = node->operand, *image = out + 1, *weight = out + 2, *grid = out;
  if (node->primitive == VG_CONVOLVE_TO_INPUT) image = out, grid = out + 1;
  if (node->primitive == VG_CONVOLVE_TO_WEIGHT) weight = out, grid = out + 2;
  const vg_window *window = &node->window;
  const vg_tiling windows = windows_of(window, image->shape.dim, grid->shape.dim);
  const bool is_forward = node->primitive == VG_CONVOLVE;
  vg_convolution c = {node,
                      vg_kernels_for(out->dtype),
                      weight,
                      .whole.tensor = is_forward ? image : grid,
                      .sliced.tensor = is_forward ? grid : image,
                      .taps = vg_tap_count(&windows),
                      .element = (int64_t)vg_dtype_size(out->dtype)};
  c.whole.channels = c.whole.tensor->shape.dim[2] / window->groups;
  c.sliced.channels = c.sliced.tensor->shape.dim[2] / window->groups;
  c.parts = vg_parts_for((double)vg_count(grid) *
                             (double)(c.taps * weight->shape.dim[2] + PRODUCTS_PER_OUTPUT),
                         VG_PRODUCTS_PER_PART);
  // Only the sums of gathering do not depend on the patches.
  const bool shares_weights = vg_count(weight) > SHARED_WEIGHTS * vg_count(c.whole.tensor);
  const int64_t patches = shares_weights ? 1 : vg_ceil_div(vg_lane_count(c.parts), window->groups);
  if (node->primitive == VG_CONVOLVE_TO_INPUT) {
    vg_convolution trial = c;
    const double cost = tile(&c, VG_FOLDING, windows, 1);
    if (window->stride[0] == 1 && window->stride[1] == 1 &&
        tile(&trial, VG_GATHERING, flipped(windows), 1) <= cost) {
      tile(&c, VG_GATHERING, flipped(windows), patches);
    }
  } else if (is_forward) {
    tile(&c, VG_GATHERING, windows, patches);
  } else {
    tile(&c, VG_WEIGHING, windows,
         vg_max(1, vg_min(MAX_TERMS, CACHED_SUMS / vg_count(weight)) / window->groups));
  }
  size_room(&c, &c.whole, true);
  size_room(&c, &c.sliced, false);
  c.runs = run_count(&c);
  c.pieces = piece_count(&c);
  return c;
}
