// Symmetric eigenproblems, by the routine of R's LAPACK that eigen() calls, so that the vectors
// have the same signs. It runs on the main thread alone.
#define USE_FC_LEN_T
#include <Rconfig.h>

#include <R_ext/Lapack.h>
#include <math.h>
#include <string.h>

#include "cpu/blocks.h"

// LAPACK needs 26 and 10 numbers for each row. More lets it work in blocks.
#define REALS_PER_ROW 72
#define INTEGERS_PER_ROW 10

static bool is_finite_below(const double *x, int64_t size) {
  for (int64_t j = 0; j < size; j++) {
    for (int64_t i = j; i < size; i++) {
      if (!isfinite(x[i + j * size])) return false;
    }
  }
  return true;
}

// The values rise. It spoils `x`.
static bool decompose(double *x, int size, double *values, double *vectors, double *reals,
                      int *integers) {
  const double unused = 0;
  const int real_count = REALS_PER_ROW * size, integer_count = INTEGERS_PER_ROW * size;
  int found = 0, failure = 0;
  F77_CALL(dsyevr)
  ("V", "A", "L", &size, x, &size, &unused, &unused, &size, &size, &unused, &found, values, vectors,
   &size, integers + integer_count, reals, &real_count, integers, &integer_count,
   &failure FCONE FCONE FCONE);
  return failure == 0;
}

void vg_cpu_eigen(const vg_node *node) {
  const vg_tensor *input = vg_inputs(node), copy = vg_tensor_new(VG_CPU, VG_F64, &input->shape);
  const int64_t size = input->shape.dim[0], area = size * size;
  vg_copy_tensor(&copy, input);
  double *rising =
      (double *)vg_storage_new(VG_CPU, (area + (1 + REALS_PER_ROW) * size) * sizeof(double))->host;
  double *columns = rising + size;
  int *integers = (int *)vg_storage_new(VG_CPU, (INTEGERS_PER_ROW + 2) * size * sizeof(int))->host;
  for (int64_t matrix = 0; matrix < vg_matrix_count(input); matrix++) {
    vg_poll_interrupt_if_due();
    double *x = (double *)vg_host_data(&copy) + matrix * area;
    double *values = (double *)vg_host_data(&node->operand[0]) + matrix * size;
    double *vectors = (double *)vg_host_data(&node->operand[1]) + matrix * area;
    const bool is_found = is_finite_below(x, size) &&
                          decompose(x, (int)size, rising, columns, columns + area, integers);
    for (int64_t j = 0; j < size; j++) {
      values[j] = is_found ? rising[size - 1 - j] : NAN;
      memcpy(vectors + j * size, is_found ? columns + (size - 1 - j) * size : x,
             size * sizeof(double));
    }
  }
}
