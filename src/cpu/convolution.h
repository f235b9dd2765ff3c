// A convolution or one of its gradients, as products over the planes of patches.
#ifndef VG_CPU_CONVOLUTION_H
#define VG_CPU_CONVOLUTION_H

#include "cpu/cpu.h"
#include "cpu/patches.h"

typedef enum {
  VG_GATHERING, // each output sums its window: forward, or with the kernel flipped, to the input
  VG_FOLDING,   // each place adds to the pixels of its window
  VG_WEIGHING   // to the weights
} vg_convolution_method;

// One of the two images.
typedef struct {
  const vg_tensor *tensor;
  vg_tiling tiling;
  int64_t channels, held;    // of one group, and how many a thread has in its room
  int64_t pitch, point_step; // in that room, from one channel and from one point to the next
  int64_t tap_at[VG_POINTS]; // for Winograd's transforms
  bool has_windows;
  bool is_in_place; // products use the tensor itself, and not the room
} vg_side;

typedef struct {
  const vg_node *node;
  const vg_kernels *kernels;
  const vg_tensor *weight; // or their gradient
  vg_convolution_method method;
  // A thread holds a piece of a group's channels of `whole`, and takes those of `sliced` in turn.
  vg_side whole, sliced;
  int64_t points; // VG_POINTS with Winograd's transforms, or else 1
  int64_t taps;
  // A task is a run of patches, taken in order, with one piece of the whole side's channels.
  int64_t runs, pieces;
  int parts;
  bool packs; // the weights' gradient is an ordinary product, with the channels along its vectors
  int64_t element; // in bytes
} vg_convolution;

vg_convolution vg_lay_out_convolution(const vg_node *node);

// Runs the node's program on the planes of `count` channels, from the channel `first` on.
void vg_finish_convolution(const vg_node *node, vg_plane sums, int64_t pixels, int64_t first,
                           int64_t count);

// Runs the node if it suits the depthwise kernels.
bool vg_convolve_depthwise(const vg_node *node);

#endif
