// What the ops and kernels of linear algebra share. Axes past the first two are the batch.
#ifndef VG_MATRICES_H
#define VG_MATRICES_H

#include "core/node.h"

// The settings of VG_TRIANGULAR_SOLVE.
enum { VG_IS_UPPER, VG_HAS_UNIT_DIAGONAL };

static inline int64_t vg_matrix_count(const vg_tensor *x) {
  return vg_split_at(&x->shape, 1).outer;
}

// Fails unless this number, which is at `position` of a tensor of that shape, obeys the rule.
void vg_check_matrix(double value, int64_t position, const vg_shape *shape, const vg_id_rule *rule);

#endif
