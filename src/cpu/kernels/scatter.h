#ifndef VG_KERNELS_SCATTER_H
#define VG_KERNELS_SCATTER_H

#include "cpu/kernels/vector.h"

// Single numbers go to this many lines at once, which share the reading of each id.
#define LINES_TOGETHER 4

// Adds to `lines` whole lines, or to the slices of one from `first` up to `end`.
FUNCTION void scatter_to(const vg_node *node, int64_t line, int lines, int64_t inner, int64_t first,
                         int64_t end) {
  const int32_t *ids = vg_host_data(&node->operand[2]);
  const int64_t count = vg_count(&node->operand[2]), length = node->split.length;
  const int64_t base = node->ids.base;
  real *sums = (real *)vg_host_data(&node->operand[0]) + line * length * inner;
  const real *values = (real *)vg_host_data(&node->operand[1]) + line * count * inner;
  for (int64_t i = 0; i < count; i++, values += inner) {
    const int64_t position = ids[i] - base;
    if (position < first || position >= end) continue;
    real *to = sums + position * inner;
    if (inner == 1) {
      UNROLLED for (int j = 0; j < lines; j++) to[j * length] += values[j * count];
      continue;
    }
    for (int64_t j = 0; j < inner; j += LANES)
      store_some(to + j, load_some(to + j, inner - j) + load_some(values + j, inner - j),
                 inner - j);
  }
}

KERNEL void scatter_slices(const vg_node *node, int64_t first, int64_t end) {
  const int64_t inner = node->split.inner, length = node->split.length;
  while (first < end) {
    const int64_t line = first / length, start = line * length;
    const bool are_whole = inner == 1 && first == start && end - first >= LINES_TOGETHER * length;
    if (are_whole) {
      scatter_to(node, line, LINES_TOGETHER, 1, 0, length);
    } else {
      scatter_to(node, line, 1, inner, first - start, vg_min(length, end - start));
    }
    first = start + (are_whole ? LINES_TOGETHER : 1) * length;
  }
}

#endif
