// Steps on blocks of matrices, from which the CPU's linear algebra is built.
#ifndef VG_CPU_BLOCKS_H
#define VG_CPU_BLOCKS_H

#include "core/matrices.h"
#include "cpu/cpu.h"

// Who works on one matrix: a thread with its room for packing, or without that all the threads.
typedef struct {
  const vg_kernels *kernels;
  void *packing;
} vg_crew;

typedef void (*vg_matrix_task)(const vg_crew *crew, const vg_node *node, int64_t matrix);

// Runs the task for each matrix of the node's first output.
void vg_for_each_matrix(vg_matrix_task task, const vg_node *node);
vg_plane vg_matrix_of(const vg_tensor *x, int64_t matrix);
// Both have one shape.
void vg_copy_tensor(const vg_tensor *to, const vg_tensor *from);

// out <- a %*% b, or out plus that. Each has a unit stride on one axis, and `a` on its first if the
// depth is 1.
void vg_multiply(const vg_crew *crew, vg_plane out, vg_plane a, vg_plane b, int64_t rows,
                 int64_t columns, int64_t depth, bool add);
// to <- -from, which may be the same block.
void vg_negate(const vg_crew *crew, vg_plane to, vg_plane from, int64_t rows, int64_t columns);

#endif
