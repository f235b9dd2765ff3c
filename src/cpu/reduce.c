// Reductions, softmax, cross-entropy and the norms.
#include <math.h>

#include "cpu/cpu.h"

// A long axis is reduced in pieces of about this many elements and then once more. The cut depends
// on the shape alone, so results do not depend on the number of threads.
#define PIECE_ELEMENTS 32768
#define STRIP_WIDTH 256
// To start a line takes as long as to add this many elements.
#define ELEMENTS_PER_LINE 16

typedef struct {
  vg_reduction kind;
  const vg_tensor *out, *x;
  vg_axis_split split;
  int64_t pieces;
  double divisor;
} reduce_job;

static int64_t piece_length(vg_axis_split split) {
  return vg_round_up(PIECE_ELEMENTS / vg_min(vg_max(split.inner, 1), STRIP_WIDTH), 128);
}

static void reduce_part(const void *data, int part, int parts) {
  const reduce_job *job = data;
  const vg_axis_split split = job->split;
  const vg_kernels *kernels = vg_kernels_for(job->x->dtype);
  int64_t strips = vg_ceil_div(split.inner, STRIP_WIDTH),
          total = strips * job->pieces * split.outer;
  const int64_t piece = piece_length(split);
  int64_t end = vg_part_start(total, part + 1, parts);
  for (int64_t i = vg_part_start(total, part, parts); i < end; i++) {
    int64_t row = i % strips * STRIP_WIDTH, slice = i / strips;
    int64_t first = slice % job->pieces * piece, outer = slice / job->pieces;
    int64_t length = job->pieces == 1 ? split.length : vg_min(piece, split.length - first);
    int64_t from = (outer * split.length + first) * split.inner + row,
            to = slice * split.inner + row;
    kernels->reduce(job->kind, (char *)vg_host_data(job->out) + to * vg_dtype_size(job->out->dtype),
                    (char *)vg_host_data(job->x) + from * vg_dtype_size(job->x->dtype),
                    vg_min(STRIP_WIDTH, split.inner - row), split.inner, length, job->divisor);
  }
}

static void reduce_part_of_lines(const void *data, int part, int parts) {
  const reduce_job *job = data;
  const int64_t first = vg_part_start(job->split.outer, part, parts), length = job->split.length;
  const size_t bytes = vg_dtype_size(job->x->dtype);
  vg_kernels_for(job->x->dtype)
      ->reduce_lines(job->kind, (char *)vg_host_data(job->out) + first * bytes,
                     (char *)vg_host_data(job->x) + first * length * bytes, length,
                     vg_part_start(job->split.outer, part + 1, parts) - first, job->divisor);
}

static void reduce_in_parallel(const reduce_job *job) {
  const bool by_lines = job->split.inner == 1 && job->pieces == 1 && job->kind != VG_ARGMAX;
  const double work = (double)vg_count(job->x) + ELEMENTS_PER_LINE * (double)job->split.outer;
  vg_parallel(by_lines ? reduce_part_of_lines : reduce_part, job,
              vg_parts_for(work, 2 * VG_ELEMENTS_PER_PART));
}

void vg_cpu_reduce(const vg_node *node) {
  reduce_job job = {node->reduce.kind,   &node->operand[0], &node->operand[1], node->split, 1,
                    node->reduce.divisor};
  vg_tensor partial;
  if (job.kind != VG_ARGMAX && job.split.length > piece_length(job.split)) {
    int64_t pieces = vg_ceil_div(job.split.length, piece_length(job.split));
    vg_shape shape = vg_matrix_shape(vg_count(job.out), pieces);
    partial = vg_tensor_new(VG_CPU, job.x->dtype, &shape);
    reduce_in_parallel(&(reduce_job){job.kind, &partial, job.x, job.split, pieces, 1});
    job.x = &partial;
    job.split.length = pieces;
  }
  reduce_in_parallel(&job);
  if (job.kind != VG_ARGMAX) return;
  int32_t *positions = vg_host_data(job.out);
  for (int64_t i = vg_count(job.out) - 1; i >= 0; i--) positions[i] += node->reduce.base;
}

static void softmax_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  int64_t columns = node->split.outer;
  vg_kernels_for(node->operand->dtype)
      ->softmax(node, vg_part_start(columns, part, parts), vg_part_start(columns, part + 1, parts));
}

void vg_cpu_softmax(const vg_node *node) {
  double work = 4 * (double)(node->split.length + 16) * (double)node->split.outer;
  vg_parallel(softmax_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}

static void layer_norm_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  int64_t columns = node->split.outer;
  vg_kernels_for(node->operand->dtype)
      ->layer_norm(node, vg_part_start(columns, part, parts),
                   vg_part_start(columns, part + 1, parts));
}

void vg_cpu_layer_norm(const vg_node *node) {
  vg_parallel(layer_norm_part, node,
              vg_parts_for(2 * (double)vg_count(node->operand), VG_ELEMENTS_PER_PART));
}

void vg_cpu_norm(const vg_node *node) {
  double total = 0;
  for (int i = node->output_count; i < node->operand_count; i++) {
    const vg_tensor *x = &node->operand[i];
    total += vg_kernels_for(x->dtype)->sum_squares(vg_host_data(x), vg_count(x));
  }
  double norm = sqrt(total),
         results[2] = {norm, norm <= node->max_norm ? 1 : node->max_norm / norm};
  for (int i = 0; i < 2; i++) {
    const vg_tensor *out = &node->operand[i];
    if (out->dtype == VG_F64) {
      *(double *)vg_host_data(out) = results[i];
    } else {
      *(float *)vg_host_data(out) = (float)results[i];
    }
  }
}
