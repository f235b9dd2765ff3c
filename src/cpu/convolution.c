// A convolution and its gradients. A thread pads one group of one image, and unfolds a few lines of
// it at a time into a matrix that stays in its cache, for a product with the weights.
#include <string.h>

#include "cpu/cpu.h"

#define UNFOLDED_BYTES ((int64_t)128 * 1024)
#define LEAST_PIXELS 96
// The weights' gradient is summed over at most this many runs of images, whatever the threads.
#define MAX_RUNS 16
// Kernels read and write whole vectors past the end of a line.
#define SLACK 64

typedef struct {
  const vg_node *node;
  const vg_kernels *kernels;
  const vg_tensor *image, *weight, *grid; // x, the weights and y, or the gradient of each
  vg_unfolding unfolding;                 // without its place
  int64_t taps, outputs, blocks, runs;    // for each group; `blocks` of lines
  size_t element, padded_bytes, room_bytes;
  char *rooms;
  vg_tensor partial; // [outputs, taps, groups, runs]
} convolution_job;

// A unit is one group of one image.
static char *unit_data(const convolution_job *job, const vg_tensor *x, int64_t unit) {
  return (char *)vg_host_data(x) +
         unit * (vg_bytes(x) / (job->node->window.groups * x->shape.dim[3]));
}

static void copy_unit(const convolution_job *job, const vg_unfolding *u, int64_t unit,
                      bool into_padded) {
  const int64_t *size = job->image->shape.dim;
  const int *padding = job->node->window.padding;
  const size_t bytes = size[0] * job->element;
  char *line = unit_data(job, job->image, unit);
  for (int64_t c = 0; c < u->channels; c++) {
    for (int64_t y = 0; y < size[1]; y++, line += bytes) {
      char *padded =
          (char *)u->padded +
          (c * u->padded_area + (y + padding[1]) * u->padded_width + padding[0]) * job->element;
      memcpy(into_padded ? padded : line, into_padded ? line : padded, bytes);
    }
  }
}

static vg_unfolding unfolding_for(const convolution_job *job, int part) {
  vg_unfolding u = job->unfolding;
  u.padded = job->rooms + vg_lane_of(part) * job->room_bytes;
  u.columns = (char *)u.padded + job->padded_bytes;
  memset(u.padded, 0, job->padded_bytes);
  return u;
}

// The three matrices of one block of lines.
typedef struct {
  vg_plane columns, weight, grid;
  int64_t pixels;
} block_planes;

static block_planes aim_at(const convolution_job *job, vg_unfolding *u, int64_t unit,
                           int64_t block) {
  const int64_t *grid = job->grid->shape.dim, group = unit % job->node->window.groups;
  const vg_dtype dtype = job->grid->dtype;
  u->first_line = vg_part_start(grid[1], block, job->blocks);
  u->lines = vg_part_start(grid[1], block + 1, job->blocks) - u->first_line;
  vg_plane weights = {vg_host_data(job->weight), dtype, 1, job->taps};
  vg_plane pixels = {unit_data(job, job->grid, unit), dtype, 1, grid[0] * grid[1]};
  return (block_planes){{u->columns, dtype, 1, u->pitch},
                        vg_plane_at(weights, 0, group * job->outputs),
                        vg_plane_at(pixels, u->first_line * grid[0], 0),
                        u->lines * grid[0]};
}

static void forward_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const vg_node *node = job->node;
  vg_unfolding u = unfolding_for(job, part);
  const int64_t total = job->blocks * node->window.groups * job->grid->shape.dim[3];
  const int64_t first = vg_part_start(total, part, parts);
  for (int64_t i = first; i < vg_part_start(total, part + 1, parts); i++) {
    const int64_t unit = i / job->blocks;
    if (i == first || i % job->blocks == 0) copy_unit(job, &u, unit, true);
    block_planes b = aim_at(job, &u, unit, i % job->blocks);
    job->kernels->unfold(&u, false);
    vg_gemm_block product =
        vg_plain_product(b.grid, b.columns, b.weight, b.pixels, job->outputs, job->taps, false);
    product.finish.program = &node->program;
    if (node->operand_count == 4) {
      vg_plane bias = {vg_host_data(&node->operand[3]), b.grid.dtype, 0, 1};
      product.finish.planes[product.finish.plane_count++] =
          vg_plane_at(bias, 0, unit % node->window.groups * job->outputs);
    }
    job->kernels->gemm(&product, vg_packing_room(part));
  }
}

static void to_input_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const int64_t units = job->node->window.groups * job->grid->shape.dim[3];
  for (int64_t unit = vg_part_start(units, part, parts);
       unit < vg_part_start(units, part + 1, parts); unit++) {
    vg_unfolding u = unfolding_for(job, part);
    for (int64_t block = 0; block < job->blocks; block++) {
      block_planes b = aim_at(job, &u, unit, block);
      vg_gemm_block product = vg_plain_product(b.columns, b.grid, vg_turned(b.weight), b.pixels,
                                               job->taps, job->outputs, false);
      job->kernels->gemm(&product, vg_packing_room(part));
      job->kernels->unfold(&u, true);
    }
    copy_unit(job, &u, unit, false);
  }
}

// The sums are kept turned, so that the product packs the gradient and not the larger columns.
static void to_weight_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const int64_t groups = job->node->window.groups, total = groups * job->runs,
                images = job->grid->shape.dim[3];
  vg_unfolding u = unfolding_for(job, part);
  for (int64_t i = vg_part_start(total, part, parts); i < vg_part_start(total, part + 1, parts);
       i++) {
    const vg_plane sums = vg_plane_at(vg_plane_of(&job->partial), 0, i * job->taps);
    const int64_t first = vg_part_start(images, i / groups, job->runs);
    for (int64_t image = first; image < vg_part_start(images, i / groups + 1, job->runs); image++) {
      copy_unit(job, &u, image * groups + i % groups, true);
      for (int64_t block = 0; block < job->blocks; block++) {
        block_planes b = aim_at(job, &u, image * groups + i % groups, block);
        job->kernels->unfold(&u, false);
        vg_gemm_block product = vg_plain_product(sums, vg_turned(b.grid), b.columns, job->outputs,
                                                 job->taps, b.pixels, image > first || block > 0);
        job->kernels->gemm(&product, vg_packing_room(part));
      }
    }
  }
}

static void find_weight_slope(convolution_job *job, int parts) {
  vg_shape shape = {4, {job->outputs, job->taps, job->node->window.groups, job->runs, 1, 1}};
  job->partial = vg_tensor_new(VG_CPU, job->weight->dtype, &shape);
  vg_parallel(to_weight_part, job, parts);
  vg_axis_split split = vg_split_at(&shape, 3);
  shape.dim[3] = 1;
  vg_tensor operand[2] = {vg_tensor_new(VG_CPU, job->weight->dtype, &shape), job->partial};
  vg_cpu_reduce(&(vg_node){VG_REDUCE, 1, 2, operand, .split = split, .reduce = {VG_SUM, 1, 0}});
  operand[1] = vg_swapped(&operand[0], 0, 1);
  operand[0] = vg_reshaped(job->weight, &operand[1].shape);
  vg_cpu_map(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

static void lay_out(convolution_job *job) {
  const vg_window *window = &job->node->window;
  const int64_t *image = job->image->shape.dim, *grid = job->grid->shape.dim;
  job->element = vg_dtype_size(job->grid->dtype);
  job->taps = vg_split_at(&job->weight->shape, 3).inner;
  job->outputs = grid[2] / window->groups;
  job->runs = vg_min(MAX_RUNS, grid[3]);
  int64_t pixels = vg_max(LEAST_PIXELS, UNFOLDED_BYTES / (int64_t)job->element / job->taps);
  job->blocks = vg_ceil_div(grid[1], vg_max(1, pixels / grid[0]));
  vg_unfolding *u = &job->unfolding;
  *u = (vg_unfolding){window, .channels = image[2] / window->groups, .grid_width = grid[0],
                      .padded_width = image[0] + 2 * (int64_t)window->padding[0]};
  u->padded_area = u->padded_width * (image[1] + 2 * (int64_t)window->padding[1]);
  // An odd number of cache lines, of which the last takes the spill of a line's last vector.
  u->pitch = (vg_ceil_div(vg_ceil_div(grid[1], job->blocks) * grid[0] + 15, 16) | 1) * 16;
  job->padded_bytes = vg_round_up(u->padded_area * u->channels * (int64_t)job->element + SLACK, 64);
  job->room_bytes = job->padded_bytes + u->pitch * job->taps * job->element;
}

// What the parts share out.
static int64_t units_of(const convolution_job *job) {
  const int64_t images = job->grid->shape.dim[3];
  const vg_primitive primitive = job->node->primitive;
  return job->node->window.groups * (primitive == VG_CONVOLVE            ? images * job->blocks
                                     : primitive == VG_CONVOLVE_TO_INPUT ? images
                                                                         : job->runs);
}

void vg_cpu_convolution(const vg_node *node) {
  const vg_tensor *out = node->operand;
  convolution_job job = {node, vg_kernels_for(out->dtype), .image = out + 1, .weight = out + 2,
                         .grid = out};
  if (node->primitive == VG_CONVOLVE_TO_INPUT) job.image = out, job.grid = out + 1;
  if (node->primitive == VG_CONVOLVE_TO_WEIGHT) job.weight = out, job.grid = out + 2;
  lay_out(&job);
  int parts =
      vg_parts_for((double)vg_count(job.grid) * (double)(job.taps + 8), VG_PRODUCTS_PER_PART);
  parts = vg_parts_among(parts, units_of(&job));
  job.rooms = vg_storage_new(VG_CPU, vg_lane_count(parts) * job.room_bytes)->host;
  vg_reserve_packing(parts);
  if (node->primitive == VG_CONVOLVE_TO_WEIGHT) {
    find_weight_slope(&job, parts);
  } else {
    vg_parallel(node->primitive == VG_CONVOLVE ? forward_part : to_input_part, &job, parts);
  }
}

static void pool_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  int64_t planes = vg_split_at(&node->operand->shape, 1).outer;
  vg_kernels_for(node->operand->dtype)
      ->pool(node, vg_part_start(planes, part, parts), vg_part_start(planes, part + 1, parts));
}

void vg_cpu_pool(const vg_node *node) {
  double work = 4 * (double)(vg_count(node->operand) + vg_count(vg_inputs(node)));
  vg_parallel(pool_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}
