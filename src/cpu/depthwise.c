// A convolution of each channel by itself, with a stride of 1 or 2, needs no patches.
#include <string.h>

#include "cpu/convolution.h"

// One pixel takes about as long as this many multiply-adds of a product.
#define PRODUCTS_PER_PIXEL 24
#define LEAST_SIDE 5
// Threads share whole planes, and for the weights' gradient whole channels.
#define LEAST_CHANNELS 16

// Pixels. A map takes a while to start.
#define FINISHED_TOGETHER 2048

typedef struct {
  const vg_node *node;
  const vg_tensor *image, *weight, *grid;
  vg_stencil stencil;
} depthwise_job;

static vg_stencil stencil_at(const depthwise_job *job, int64_t plane) {
  vg_stencil s = job->stencil;
  s.image += plane * s.pixels[0] * s.pixels[1];
  s.grid += plane * s.places[0] * s.places[1];
  s.taps += plane % job->node->window.groups * s.size[0] * s.size[1];
  return s;
}

// Lines that lie a dilation apart make a plane whose taps are next to each other.
static void slide(const vg_node *node, const vg_stencil *whole) {
  const int64_t step = node->window.dilation[1];
  if (step == 1) {
    vg_kernels_for(VG_F32)->slide_stencil(whole, node->primitive);
    return;
  }
  for (int64_t line = 0; line < step; line++) {
    vg_stencil s = *whole;
    const int64_t top = line - s.padding[1], first = (top % step + step) % step;
    s.image += vg_min(first, s.pixels[1]) * s.pixels[0];
    s.grid += line * s.places[0];
    s.padding[1] = (first - top) / step;
    s.pixels[1] = vg_ceil_div(s.pixels[1] - first, step);
    s.places[1] = vg_ceil_div(s.places[1] - line, step);
    vg_kernels_for(VG_F32)->slide_stencil(&s, node->primitive);
  }
}

// `s` is the last of `count` planes, and `channel` that of the first.
static void finish_planes(const vg_node *node, const vg_stencil *s, int64_t channel,
                          int64_t count) {
  const int64_t area = s->places[0] * s->places[1];
  const vg_plane sums = {(char *)(s->grid - (count - 1) * area), VG_F32, 1, area};
  vg_finish_convolution(node, sums, area, channel, count);
}

static void planes_part(const void *data, int part, int parts) {
  const depthwise_job *job = data;
  const vg_node *node = job->node;
  const int64_t planes = node->window.groups * job->grid->shape.dim[3];
  const int64_t end = vg_part_start(planes, part + 1, parts),
                taps = job->stencil.size[0] * job->stencil.size[1];
  const bool is_forward = node->primitive == VG_CONVOLVE;
  int64_t waiting = 0;
  for (int64_t plane = vg_part_start(planes, part, parts); plane < end; plane++) {
    vg_stencil s = stencil_at(job, plane);
    float flipped[VG_STENCIL_SIDE * VG_STENCIL_SIDE];
    for (int64_t i = 0; !is_forward && i < taps; i++) flipped[i] = s.taps[taps - 1 - i];
    if (!is_forward) s.taps = flipped;
    slide(node, &s);
    if (!is_forward || vg_program_copies(&node->program)) continue;
    const int64_t next_channel = plane % node->window.groups + 1;
    if (++waiting * s.places[0] * s.places[1] >= FINISHED_TOGETHER || plane + 1 == end ||
        next_channel == node->window.groups) {
      finish_planes(node, &s, next_channel - waiting, waiting);
      waiting = 0;
    }
  }
}

static void weights_part(const void *data, int part, int parts) {
  const depthwise_job *job = data;
  const int64_t channels = job->node->window.groups,
                taps = job->stencil.size[0] * job->stencil.size[1];
  const int64_t first = vg_part_start(channels, part, parts),
                end = vg_part_start(channels, part + 1, parts);
  memset(job->stencil.taps + first * taps, 0, (end - first) * taps * sizeof(float));
  for (int64_t image = 0; image < job->grid->shape.dim[3]; image++) {
    for (int64_t channel = first; channel < end; channel++) {
      const vg_stencil s = stencil_at(job, image * channels + channel);
      slide(job->node, &s);
    }
  }
}

static bool suits(const depthwise_job *job) {
  const vg_window *w = &job->node->window;
  const int64_t *grid = job->grid->shape.dim;
  const int64_t most_stride = w->dilation[1] == 1 ? 2 : 1;
  return vg_kernels_for(job->grid->dtype)->slide_stencil && w->groups >= LEAST_CHANNELS &&
         job->image->shape.dim[2] == w->groups && grid[2] == w->groups &&
         w->stride[0] <= most_stride && w->stride[1] == w->stride[0] &&
         w->size[0] <= VG_STENCIL_SIDE && (w->size[1] == 3 || w->size[1] == 5 || w->size[1] == 7) &&
         vg_min(grid[0], grid[1] / w->dilation[1]) >= LEAST_SIDE;
}

bool vg_convolve_depthwise(const vg_node *node) {
  const vg_tensor *out = node->operand;
  const vg_window *w = &node->window;
  const bool weighs = node->primitive == VG_CONVOLVE_TO_WEIGHT;
  // The input's gradient is a convolution of the result's.
  depthwise_job job = {node, out + 1, weighs ? out : out + 2, .grid = weighs ? out + 2 : out};
  if (!suits(&job)) return false;
  vg_stencil *s = &job.stencil;
  *s = (vg_stencil){vg_host_data(job.image),
                    vg_host_data(job.grid),
                    vg_host_data(job.weight),
                    .stride = w->stride[0],
                    .dilation = w->dilation[0],
                    .image_line = job.image->shape.dim[0] * w->dilation[1],
                    .grid_line = job.grid->shape.dim[0] * w->dilation[1]};
  for (int i = 0; i < 2; i++) {
    s->pixels[i] = job.image->shape.dim[i];
    s->places[i] = job.grid->shape.dim[i];
    s->size[i] = w->size[i];
    s->padding[i] = node->primitive == VG_CONVOLVE_TO_INPUT
                        ? (s->size[i] - 1) * w->dilation[i] - w->padding[i]
                        : w->padding[i];
  }
  const int64_t pixels = vg_max(vg_count(job.grid), vg_count(job.image) / s->stride);
  const int parts = vg_parts_for(PRODUCTS_PER_PIXEL * (double)pixels, VG_PRODUCTS_PER_PART);
  vg_parallel(weighs ? weights_part : planes_part, &job, parts);
  return true;
}
