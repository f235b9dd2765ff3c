// Cuts the places of a convolution's window into patches, and lays out the pixels under a patch as
// flat planes. Each tap reads one plane at one offset, whatever the stride, padding and dilation.
#ifndef VG_CPU_PATCHES_H
#define VG_CPU_PATCHES_H

#include "cpu/kernels.h"

// How a window moves along one axis.
typedef struct {
  int64_t pixels, places, taps, stride, dilation, padding;
  int64_t planes, shift; // tap i + planes reads the plane of tap i, further on by `shift`
  int64_t patch, span;   // the places of a patch, and what they take up in a plane
} vg_slide;

// The axes are the width, the height and the batch.
typedef struct {
  vg_slide axis[3];
  int64_t pitch; // from one plane to the next
} vg_tiling;

// `length` runs from the first place to the last in a plane, gaps included.
typedef struct {
  int64_t first[3], count[3], length;
} vg_patch;

// What a tiling is chosen for.
typedef struct {
  double products;          // multiply-adds for each place
  double channels, outputs; // of the windows, and of the places
  int64_t length;           // the best for a patch
  bool may_share_planes;
} vg_demand;

// Fills in the rest from the first six fields of each axis. Returns the cost, in multiply-adds.
double vg_choose_tiling(vg_tiling *tiling, const vg_demand *demand);
// For the tensor that has a square of `side` elements at each place, and these extents. Its
// planes match those of `tiling`, one for each line of the square.
vg_tiling vg_tiling_of_places(const vg_tiling *tiling, int64_t side, const int64_t *extents);

// Whether each patch's places follow one another, both in its planes and in their own tensor.
bool vg_is_gapless(const vg_tiling *tiling);
int64_t vg_patch_count(const vg_tiling *tiling);
int64_t vg_patches_per_image(const vg_tiling *tiling);
vg_patch vg_patch_at(const vg_tiling *tiling, int64_t number);

static inline int64_t vg_tap_count(const vg_tiling *tiling) {
  return tiling->axis[0].taps * tiling->axis[1].taps;
}
// The elements that the planes of one channel take.
static inline int64_t vg_channel_room(const vg_tiling *tiling) {
  return tiling->axis[0].planes * tiling->axis[1].planes * tiling->pitch;
}
// Where the tap reads for the first place, among the planes of its channel.
int64_t vg_tap_offset(const vg_tiling *tiling, int64_t tap);

// Where a gapless patch starts in the tensor of its places.
void *vg_patch_data(const vg_tiling *tiling, const vg_patch *patch, const vg_tensor *tensor,
                    int64_t channel);
// Moves some channels of a patch between the dense tensor and their planes.
void vg_move_patch(const vg_tiling *tiling, const vg_patch *patch, const vg_tensor *tensor,
                   int64_t channel, int64_t channels, void *planes, vg_direction move);

#endif
