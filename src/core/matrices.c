#include "core/matrices.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool obeys(double value, const vg_id_rule *rule) {
  switch (rule->role) {
  case VG_POSITIVE_PIVOTS: return value > 0;
  case VG_NONZERO_PIVOTS: return value != 0;
  case VG_CONDITIONS: return value > rule->ignored;
  default: return !isnan(value);
  }
}

// As in "Matrix 2 of the batch, `x[, , 2]`,".
static void name_matrix(char *text, size_t room, int64_t matrix, const vg_shape *shape,
                        const char *name) {
  if (vg_split_at(shape, 1).outer == 1) {
    snprintf(text, room, "`%s`", name);
    return;
  }
  snprintf(text, room, "Matrix %.0f of the batch, `%s[, ", (double)matrix + 1, name);
  for (int axis = 2; axis < shape->rank; matrix /= shape->dim[axis++]) {
    const size_t used = strlen(text);
    snprintf(text + used, room - used, ", %d%s", (int)(matrix % shape->dim[axis]) + 1,
             axis + 1 == shape->rank ? "]`," : "");
  }
}

void vg_check_matrix(double value, int64_t position, const vg_shape *shape,
                     const vg_id_rule *rule) {
  if (obeys(value, rule)) return;
  char matrix[128];
  name_matrix(matrix, sizeof matrix, position / rule->count, shape, rule->name);
  const int place = (int)(position % rule->count) + 1;
  if (rule->role == VG_POSITIVE_PIVOTS) {
    vg_fail(VG_SINGULAR_ERROR,
            "%s is not positive definite: its leading minor of order %d is not positive.", matrix,
            place);
  }
  if (rule->role == VG_NONZERO_PIVOTS)
    vg_fail(VG_SINGULAR_ERROR, "%s is singular: element %d of its diagonal is 0.", matrix, place);
  if (rule->role == VG_EIGENVALUES)
    vg_fail(VG_SINGULAR_ERROR, "%s has no eigenvalues: it holds infinite or missing values.",
            matrix);
  if (!(value > 0))
    vg_fail(VG_SINGULAR_ERROR, "%s is singular, or holds infinite or missing values.", matrix);
  vg_fail(VG_SINGULAR_ERROR,
          "%s is computationally singular: its reciprocal condition number is about %.3g, and "
          "`tol` is %.3g.",
          matrix, value, rule->ignored);
}
