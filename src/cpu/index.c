// Gather and scatter.
#include <string.h>

#include "cpu/cpu.h"

// To reach a slice takes as long as to copy this many elements.
#define ELEMENTS_PER_JUMP 16

// Counted from 0, or -1 if out of range.
static int64_t position_of(const vg_node *node, int32_t id) {
  int64_t position = id - node->ids.base;
  return position >= 0 && position < node->split.length ? position : -1;
}

// Where `bytes` is a constant, a copy is one move.
static inline __attribute__((always_inline)) void gather_slices(const vg_node *node, int64_t first,
                                                                int64_t end, size_t bytes) {
  const int32_t *ids = vg_host_data(&node->operand[2]);
  const int64_t id_count = vg_count(&node->operand[2]), base = node->ids.base;
  const uint64_t length = node->split.length;
  char *to = (char *)vg_host_data(&node->operand[0]) + first * bytes;
  const char *from = (char *)vg_host_data(&node->operand[1]) + first / id_count * length * bytes;
  for (int64_t i = first % id_count; first < end; i = 0, from += length * bytes) {
    const int64_t stop = vg_min(id_count, i + end - first);
    for (first += stop - i; i < stop; i++, to += bytes) {
      const uint64_t position = ids[i] - base;
      if (position < length) {
        memcpy(to, from + position * bytes, bytes);
      } else {
        memset(to, 0, bytes);
      }
    }
  }
}

static void gather_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t slices = vg_count(&node->operand[2]) * node->split.outer;
  const int64_t first = vg_part_start(slices, part, parts),
                end = vg_part_start(slices, part + 1, parts);
  const size_t bytes = node->split.inner * vg_dtype_size(node->operand->dtype);
  switch (bytes) {
  case 2: gather_slices(node, first, end, 2); break;
  case 4: gather_slices(node, first, end, 4); break;
  case 8: gather_slices(node, first, end, 8); break;
  default: gather_slices(node, first, end, bytes);
  }
}

// Where the element of this number lies in a view.
static int64_t offset_in(const vg_tensor *x, int64_t number) {
  int64_t offset = 0;
  for (int axis = 0; number > 0; number /= x->shape.dim[axis++])
    offset += number % x->shape.dim[axis] * x->stride[axis];
  return offset;
}

static void gather_part_of_view(const void *data, int part, int parts) {
  const vg_node *node = data;
  const vg_tensor *out = node->operand, *x = &node->operand[1];
  const int32_t *ids = vg_host_data(&node->operand[2]);
  const int64_t id_count = vg_count(&node->operand[2]), inner = node->split.inner;
  const int64_t end = vg_part_start(vg_count(out), part + 1, parts);
  const size_t bytes = vg_dtype_size(out->dtype);
  for (int64_t i = vg_part_start(vg_count(out), part, parts); i < end; i++) {
    const int64_t slice = i / inner, position = position_of(node, ids[slice % id_count]);
    const int64_t from = (slice / id_count * node->split.length + position) * inner + i % inner;
    char *to = (char *)vg_host_data(out) + i * bytes;
    if (position < 0) {
      memset(to, 0, bytes);
    } else {
      memcpy(to, (char *)vg_host_data(x) + offset_in(x, from) * bytes, bytes);
    }
  }
}

void vg_cpu_gather(const vg_node *node) {
  const double slices = (double)(vg_count(&node->operand[2]) * node->split.outer);
  const double work = (double)vg_count(node->operand) + ELEMENTS_PER_JUMP * slices;
  vg_parallel(vg_is_dense(&node->operand[1]) ? gather_part : gather_part_of_view, node,
              vg_parts_for(work, VG_ELEMENTS_PER_PART));
}

// Each thread owns a range of the output's slices, so sums keep the order of the ids.
static void scatter_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t slices = node->split.length * node->split.outer;
  const int64_t first = vg_part_start(slices, part, parts),
                end = vg_part_start(slices, part + 1, parts);
  const size_t bytes = node->split.inner * vg_dtype_size(node->operand->dtype);
  memset((char *)vg_host_data(node->operand) + first * bytes, 0, (end - first) * bytes);
  vg_kernels_for(node->operand->dtype)->scatter(node, first, end);
}

void vg_cpu_scatter_add(const vg_node *node) {
  double work = (double)(vg_count(&node->operand[0]) + vg_count(&node->operand[1]));
  vg_parallel(scatter_part, node, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}

void vg_cpu_last_position(const vg_node *node) {
  int32_t *last = vg_host_data(&node->operand[0]);
  const int32_t *ids = vg_host_data(&node->operand[1]);
  memset(last, 0, vg_bytes(&node->operand[0]));
  for (int64_t i = 0, count = vg_count(&node->operand[1]); i < count; i++) {
    int64_t position = position_of(node, ids[i]);
    if (position >= 0) last[position] = (int32_t)(i + 1);
  }
}
