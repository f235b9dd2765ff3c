// Runs a convolution or one of its gradients. Threads share the tasks and, within a task, the
// channels of the sliced side, so no sum depends on their number.
#include "cpu/convolution.h"

#include <string.h>

// The channels whose planes wait together for their transforms.
#define TRANSFORMED_TOGETHER 4

// A matrix for each point and run, with a column for each channel of the output.
typedef struct {
  char *data;
  int64_t column, point_step, run_step;
  vg_storage *storage; // unless they are the weights themselves
} matrices;

typedef struct {
  vg_convolution c;
  matrices weights;
  int64_t *a_at, *b_at, depth;
  vg_rooms rooms;
} convolution_job;

// One thread's work on one group of one patch.
typedef struct {
  const convolution_job *job;
  char *whole, *sliced, *planes, *packing;
  vg_patch whole_patch, sliced_patch;
  int64_t length, run, group;
  int64_t piece_start, piece_size;
  bool starts_run;
} visit;

static int64_t transform_room(const vg_convolution *c) {
  if (c->points == 1) return 0;
  return TRANSFORMED_TOGETHER *
         vg_max(vg_channel_room(&c->whole.tiling), vg_channel_room(&c->sliced.tiling));
}

static vg_transform transform_of(const visit *v, const vg_side *side, char *room, int64_t channel) {
  return (vg_transform){
      (float *)v->planes + channel % TRANSFORMED_TOGETHER * vg_channel_room(&side->tiling),
      (float *)room + channel * side->pitch, side->tap_at, side->point_step, v->length};
}

static void read_side(const visit *v, bool is_whole, int64_t first, int64_t count) {
  const vg_convolution *c = &v->job->c;
  const vg_side *side = is_whole ? &c->whole : &c->sliced;
  const vg_patch *patch = is_whole ? &v->whole_patch : &v->sliced_patch;
  char *room = is_whole ? v->whole : v->sliced;
  first += v->group * side->channels;
  if (c->points == 1) {
    vg_move_patch(&side->tiling, patch, side->tensor, first, count, room, VG_READ);
    return;
  }
  const vg_winograd_kernels *winograd = c->kernels->winograd;
  for (int64_t i = 0; i < count; i++) {
    if (i % TRANSFORMED_TOGETHER == 0) {
      vg_move_patch(&side->tiling, patch, side->tensor, first + i,
                    vg_min(TRANSFORMED_TOGETHER, count - i), v->planes, VG_READ);
    }
    const vg_transform transform = transform_of(v, side, room, i);
    (side->has_windows ? winograd->transform_pixels : winograd->transform_outputs)(&transform);
  }
}

void vg_finish_convolution(const vg_node *node, vg_plane sums, int64_t pixels, int64_t first,
                           int64_t count) {
  vg_map_block finish = {&node->program, node->operand_count - 1, pixels, count, {sums, sums},
                         false};
  for (int i = 3; i < node->operand_count; i++) {
    const vg_plane by_channel = {vg_host_data(&node->operand[i]), sums.dtype, 0, 1};
    finish.planes[i - 1] = vg_plane_at(by_channel, 0, first);
  }
  vg_kernels_for(sums.dtype)->map(&finish);
}

static void finish_and_write(const visit *v, char *planes, int64_t first, int64_t count) {
  const vg_convolution *c = &v->job->c;
  const vg_tiling *tiling = &c->sliced.tiling;
  const vg_node *node = c->node;
  if (node->primitive == VG_CONVOLVE && !vg_program_copies(&node->program)) {
    const int64_t room = vg_channel_room(tiling);
    const vg_plane sums = {planes, c->weight->dtype, 1,
                           c->sliced.is_in_place ? c->sliced.pitch : room};
    vg_finish_convolution(node, sums, room - tiling->pitch + v->sliced_patch.length, first, count);
  }
  if (!c->sliced.is_in_place)
    vg_move_patch(tiling, &v->sliced_patch, c->sliced.tensor, first, count, planes, VG_WRITE);
}

static void write_sums(const visit *v, int64_t first, int64_t count) {
  const vg_convolution *c = &v->job->c;
  first += v->group * c->sliced.channels;
  if (c->points == 1) {
    finish_and_write(v, v->sliced, first, count);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    const vg_transform transform = transform_of(v, &c->sliced, v->sliced, i);
    c->kernels->winograd->restore_outputs(&transform);
    const int64_t earlier = i % TRANSFORMED_TOGETHER;
    if (earlier + 1 == TRANSFORMED_TOGETHER || i + 1 == count)
      finish_and_write(v, v->planes, first + i - earlier, earlier + 1);
  }
}

// The weights of these channels of the sliced side.
static char *weights_at(const visit *v, int64_t first, int64_t point) {
  const vg_convolution *c = &v->job->c;
  const matrices *w = &v->job->weights;
  const bool outputs_are_sliced =
      c->node->primitive == VG_CONVOLVE || (c->points > 1 && c->method == VG_GATHERING);
  const int64_t offset = outputs_are_sliced
                             ? (v->group * c->sliced.channels + first) * w->column
                             : (v->group * c->whole.channels + v->piece_start) * w->column +
                                   first * (c->points > 1 ? 1 : c->taps);
  return w->data + (offset + point * w->point_step + v->run * w->run_step) * c->element;
}

static void multiply(const visit *v, int64_t first, int64_t columns, int64_t b_column,
                     int64_t c_column) {
  const convolution_job *job = v->job;
  const vg_convolution *c = &job->c;
  // In a room, whole vectors are quicker.
  const int64_t rows = c->sliced.is_in_place ? v->length : vg_round_up(v->length, 16);
  for (int64_t point = 0; point < c->points; point++) {
    c->kernels->multiply_listed(&(vg_listed_product){
        v->whole + point * c->whole.point_step * c->element, weights_at(v, first, point),
        v->sliced + point * c->sliced.point_step * c->element, job->a_at, job->b_at, b_column,
        c_column, rows, columns, job->depth, false});
  }
}

static void gather_slice(const visit *v, int64_t first, int64_t count) {
  const vg_convolution *c = &v->job->c;
  const bool is_turned = c->node->primitive == VG_CONVOLVE_TO_INPUT && c->points == 1;
  multiply(v, first, count, is_turned ? c->taps : v->job->weights.column, c->sliced.pitch);
  write_sums(v, first, count);
}

static void fold_slice(const visit *v, int64_t first, int64_t count) {
  const vg_convolution *c = &v->job->c;
  const vg_tensor *image = c->sliced.tensor;
  const vg_patch *patch = &v->sliced_patch;
  multiply(v, first, count * c->taps, 1, c->sliced.tiling.pitch);
  first += v->group * c->sliced.channels;
  const int64_t bytes = image->shape.dim[0] * image->shape.dim[1] * c->element;
  for (int64_t i = patch->first[2]; v->starts_run && i < patch->first[2] + patch->count[2]; i++)
    memset((char *)vg_host_data(image) + (i * image->shape.dim[2] + first) * bytes, 0,
           count * bytes);
  vg_move_patch(&c->sliced.tiling, patch, image, first, count, v->sliced, VG_ADD);
}

static void weigh_slice(const visit *v, int64_t first, int64_t count) {
  const convolution_job *job = v->job;
  const vg_convolution *c = &job->c;
  read_side(v, false, first, count);
  for (int64_t point = 0; point < c->points; point++) {
    const vg_dtype dtype = c->weight->dtype;
    const vg_plane a = {v->sliced + point * c->sliced.point_step * c->element, dtype,
                        c->sliced.pitch, 1},
                   b = {v->whole + point * c->whole.point_step * c->element, dtype, 1,
                        c->whole.pitch},
                   sums = {weights_at(v, first, point), dtype, 1, job->weights.column};
    if (c->packs) {
      const vg_gemm_block product =
          vg_plain_product(sums, a, b, count, v->piece_size, v->length, !v->starts_run);
      c->kernels->gemm(&product, v->packing);
    } else {
      c->kernels->dot_listed(&(vg_listed_product){
          a.data, b.data, sums.data, job->a_at, NULL, b.column_stride, sums.column_stride,
          count * (c->points > 1 ? 1 : c->taps), v->piece_size, v->length, !v->starts_run});
    }
  }
}

// `first` and `end` count the channels of all the groups.
static void visit_channels(visit *v, int64_t first, int64_t end) {
  static void (*const methods[])(const visit *, int64_t, int64_t) = {
      [VG_GATHERING] = gather_slice, [VG_FOLDING] = fold_slice, [VG_WEIGHING] = weigh_slice};
  const vg_convolution *c = &v->job->c;
  const int64_t channels = c->sliced.channels;
  for (v->group = first / channels; v->group * channels < end; v->group++) {
    if (c->whole.is_in_place) {
      v->whole = vg_patch_data(&c->whole.tiling, &v->whole_patch, c->whole.tensor,
                               v->group * c->whole.channels + v->piece_start);
    } else {
      read_side(v, true, v->piece_start, v->piece_size);
    }
    const int64_t start = v->group * channels, last = vg_min(channels, end - start);
    for (int64_t i = vg_max(0, first - start); i < last; i += c->sliced.held) {
      if (c->sliced.is_in_place)
        v->sliced = vg_patch_data(&c->sliced.tiling, &v->sliced_patch, c->sliced.tensor, start + i);
      methods[c->method](v, i, vg_min(c->sliced.held, last - i));
    }
  }
}

// Parts meet at a whole number of a product's columns, or of its vectors.
static int64_t part_start(const vg_convolution *c, int part, int parts) {
  const int64_t start =
      vg_part_start(c->runs * c->pieces * c->sliced.tensor->shape.dim[2], part, parts);
  const int64_t unit = c->packs ? 16 : VG_GEMM_TILE_COLUMNS, inside = start % c->sliced.channels;
  return start - inside + vg_min(c->sliced.channels, (inside + unit / 2) / unit * unit);
}

static void convolution_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const vg_convolution *c = &job->c;
  visit v = {job, .whole = vg_room_of(job->rooms, part), .packing = vg_packing_room(part)};
  v.sliced = v.whole + c->points * c->whole.point_step * c->element;
  v.planes = v.sliced + c->points * c->sliced.point_step * c->element;
  const int64_t channels = c->sliced.tensor->shape.dim[2],
                patches = vg_patch_count(&c->whole.tiling);
  const int64_t first = part_start(c, part, parts), end = part_start(c, part + 1, parts);
  for (int64_t task = first / channels; first < end && task * channels < end; task++) {
    v.run = task / c->pieces;
    v.piece_start = vg_part_start(c->whole.channels, task % c->pieces, c->pieces);
    v.piece_size =
        vg_part_start(c->whole.channels, task % c->pieces + 1, c->pieces) - v.piece_start;
    const int64_t first_patch = vg_part_start(patches, v.run, c->runs);
    for (int64_t i = first_patch; i < vg_part_start(patches, v.run + 1, c->runs); i++) {
      v.whole_patch = vg_patch_at(&c->whole.tiling, i);
      v.sliced_patch = vg_patch_at(&c->sliced.tiling, i);
      v.length = c->whole.has_windows ? v.whole_patch.length : v.sliced_patch.length;
      v.starts_run = i == first_patch;
      visit_channels(&v, vg_max(0, first - task * channels),
                     vg_min(channels, end - task * channels));
    }
  }
}

static void *new_room(int64_t bytes) { return vg_storage_new(VG_CPU, bytes)->host; }

// Where each term of a sum lies in the two factors, or for the weights each row in the first.
static void list_offsets(convolution_job *job) {
  const vg_convolution *c = &job->c;
  const vg_side *side = c->method == VG_WEIGHING ? &c->sliced : &c->whole;
  const int64_t taps = c->points > 1 || c->method == VG_FOLDING ? 1 : c->taps;
  const bool is_turned = c->node->primitive == VG_CONVOLVE_TO_INPUT && c->points == 1;
  job->depth = taps * side->held;
  job->a_at = new_room(2 * job->depth * (int64_t)sizeof(int64_t));
  job->b_at = job->a_at + job->depth;
  for (int64_t tap = 0; tap < taps; tap++) {
    const int64_t offset = vg_tap_offset(&side->tiling, tap);
    for (int64_t channel = 0, k = tap; channel < side->held; channel++, k += taps) {
      job->a_at[k] = channel * side->pitch + offset;
      job->b_at[k] = is_turned ? channel * job->weights.column + taps - 1 - tap : k;
    }
  }
}

static matrices weight_matrices(const vg_convolution *c) {
  const bool sums = c->method == VG_WEIGHING;
  const int64_t count = vg_count(c->weight), runs = sums ? c->runs : 1;
  matrices w = {vg_host_data(c->weight), count / c->weight->shape.dim[3], count, 0, NULL};
  if (c->points > 1) {
    w.column = vg_round_up(sums ? c->sliced.channels : c->whole.channels, 16);
    w.point_step = w.column * (sums ? c->whole : c->sliced).tensor->shape.dim[2];
    w.point_step = (w.point_step / 16 | 1) * 16;
  }
  vg_storage **kept = c->node->kept;
  if (c->points * runs > 1) {
    const int64_t bytes = c->points * runs * w.point_step * c->element;
    w.storage = kept && *kept ? *kept : vg_storage_new(VG_CPU, bytes);
    w.data = w.storage->host;
  }
  if (sums) w.run_step = c->points * w.point_step;
  return w;
}

// Into Winograd's points, or for their gradient out of them.
static void transform_weights_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const vg_convolution *c = &job->c;
  const matrices *w = &job->weights;
  const bool is_turned = c->node->primitive == VG_CONVOLVE_TO_INPUT;
  const int64_t inputs = c->weight->shape.dim[2],
                outputs = c->weight->shape.dim[3] / c->node->window.groups;
  const int64_t columns = (is_turned ? inputs : outputs) * c->node->window.groups;
  for (int64_t j = vg_part_start(columns, part, parts); j < vg_part_start(columns, part + 1, parts);
       j++) {
    const int64_t kernel = is_turned ? j / inputs * inputs * outputs + j % inputs : j * inputs;
    const vg_transform transform = {(float *)vg_host_data(c->weight) + kernel * c->taps,
                                    (float *)w->data + j * w->column, NULL, w->point_step,
                                    is_turned ? outputs : inputs};
    if (c->method == VG_WEIGHING) {
      c->kernels->winograd->restore_taps(&transform, c->runs, w->run_step);
    } else {
      c->kernels->winograd->transform_taps(&transform, (is_turned ? inputs : 1) * c->taps,
                                           is_turned);
    }
  }
}

static void transform_weights(const convolution_job *job) {
  vg_parallel(transform_weights_part, job,
              vg_parts_for(4 * (double)vg_count(job->c.weight), VG_ELEMENTS_PER_PART));
}

static void add_runs_part(const void *data, int part, int parts) {
  const convolution_job *job = data;
  const vg_convolution *c = &job->c;
  const int64_t count = vg_count(c->weight), first = vg_part_start(count, part, parts);
  c->kernels->reduce(VG_SUM, (char *)vg_host_data(c->weight) + first * c->element,
                     job->weights.data + first * c->element,
                     vg_part_start(count, part + 1, parts) - first, count, c->runs, 1);
}

void vg_cpu_convolution(const vg_node *node) {
  if (vg_convolve_depthwise(node)) return;
  convolution_job job = {.c = vg_lay_out_convolution(node)};
  const vg_convolution *c = &job.c;
  job.weights = weight_matrices(c);
  list_offsets(&job);
  const int64_t room = c->points * (c->whole.point_step + c->sliced.point_step) + transform_room(c);
  job.rooms = vg_reserve_rooms(c->parts, room * c->element);
  if (c->points > 1 && c->method != VG_WEIGHING && !(node->kept && *node->kept)) {
    transform_weights(&job);
    if (node->kept) vg_storage_retain(*node->kept = job.weights.storage);
  }
  vg_parallel(convolution_part, &job, c->parts);
  if (c->method != VG_WEIGHING) return;
  if (c->points > 1) {
    transform_weights(&job);
  } else if (c->runs > 1) {
    vg_parallel(add_runs_part, &job,
                vg_parts_for((double)(c->runs * vg_count(c->weight)), VG_ELEMENTS_PER_PART));
  }
}
