// Chooses a convolution's method and tiling. They depend on its shape alone.
#include "cpu/convolution.h"

// Elements: what a thread should hold of each side, and all the partial sums of the weights.
#define WHOLE_ROOM 98304
#define SLICED_ROOM 32768
#define PARTIAL_SUMS 8388608
#define LONGEST_PATCH 1536
// The weights' gradient is summed in at most this many parts, of at least so many places each.
#define MAX_TERMS 16
#define PLACES_PER_TERM 512
// With fewer channels, the transforms cost more than they save.
#define WINOGRAD_CHANNELS 16
// And so does packing, for the weights' gradient.
#define PACKED_CHANNELS 64
// To add an element to an image, in multiply-adds and beyond the cost of a move.
#define COST_OF_FOLD 4.0

// A window of one pixel sees an image as one line.
static vg_tiling windows_of(const vg_window *w, const int64_t *image, const int64_t *grid) {
  vg_tiling t = {.axis[2] = {image[3], image[3], 1, 1, 1}};
  bool is_pointwise = true;
  for (int i = 0; i < 2; i++) {
    t.axis[i] = (vg_slide){image[i],     grid[i],        w->size[i],
                           w->stride[i], w->dilation[i], .padding = w->padding[i]};
    is_pointwise &= w->size[i] == 1 && w->stride[i] == 1 && w->padding[i] == 0;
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

static bool suits_winograd(const vg_convolution *c, const vg_tiling *t) {
  for (const vg_slide *s = t->axis; s < t->axis + 2; s++) {
    if (s->taps != 3 || s->stride != 1 || s->dilation != 1 || s->places < 4) return false;
  }
  return c->kernels->winograd && vg_min(c->whole.channels, c->sliced.channels) >= WINOGRAD_CHANNELS;
}

// Sums along a patch need a long one, since each ends with a sum across lanes.
static int64_t best_length(const vg_convolution *c) {
  const int64_t least = c->method != VG_WEIGHING ? 256 : c->packs ? 384 : 768;
  return vg_min(LONGEST_PATCH, vg_max(least, WHOLE_ROOM / c->points / c->whole.channels));
}

// Returns the cost.
static double tile(vg_convolution *c, vg_convolution_method method, vg_tiling t) {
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
                            (double)windows->channels, best_length(c), method != VG_FOLDING};
  const double cost = vg_choose_tiling(&t, &demand);
  windows->tiling = t;
  places->tiling = vg_tiling_of_places(&t, transforms ? 2 : 1, extents);
  windows->has_windows = true;
  places->has_windows = false;
  return cost;
}

static void size_room(const vg_convolution *c, vg_side *side, bool is_whole) {
  const vg_tiling *windows = c->whole.has_windows ? &c->whole.tiling : &c->sliced.tiling;
  side->pitch = c->points > 1 ? windows->pitch : vg_channel_room(&side->tiling);
  const int64_t unit = c->packs ? 64 : (c->points > 1 ? 16 : 2) * VG_GEMM_TILE_COLUMNS;
  const int64_t fit = vg_max(1, SLICED_ROOM / c->points / side->pitch / unit) * unit;
  side->held = is_whole ? side->channels : vg_min(side->channels, fit);
  side->point_step = (side->held | 1) * side->pitch;
  for (int64_t i = 0; c->points > 1 && i < vg_tap_count(&side->tiling); i++)
    side->tap_at[i] = vg_tap_offset(&side->tiling, i);
}

static int64_t task_count(const vg_convolution *c) {
  const vg_tiling *t = &c->sliced.tiling;
  const int64_t patches = vg_patch_count(t);
  if (c->method == VG_GATHERING) return patches;
  if (c->method == VG_FOLDING) return patches / vg_patches_per_image(t);
  const int64_t places = t->axis[0].places * t->axis[1].places * t->axis[2].places;
  const int64_t most = vg_min(places / PLACES_PER_TERM, PARTIAL_SUMS / vg_count(c->weight));
  return vg_max(1, vg_min(vg_min(patches, MAX_TERMS), most));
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
  if (node->primitive == VG_CONVOLVE_TO_INPUT) {
    vg_convolution gathering = c;
    const double cost = tile(&c, VG_FOLDING, windows);
    if (window->stride[0] == 1 && window->stride[1] == 1 &&
        tile(&gathering, VG_GATHERING, flipped(windows)) <= cost) {
      c = gathering;
    }
  } else {
    tile(&c, is_forward ? VG_GATHERING : VG_WEIGHING, windows);
  }
  size_room(&c, &c.whole, true);
  size_room(&c, &c.sliced, false);
  c.tasks = task_count(&c);
  return c;
}
