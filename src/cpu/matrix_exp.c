// The matrix exponential: a Taylor series of the matrix, halved until its norm is below 1, and then
// as many squarings.
#include <math.h>
#include <string.h>

#include "cpu/blocks.h"

// The series has GROUPS * POWERS terms after the identity. The next is below 1 / 21!.
#define POWERS 4
#define GROUPS 5

static void multiply(double *out, double *a, double *b, int64_t size) {
  vg_multiply(&(vg_crew){vg_kernels_for(VG_F64), NULL}, (vg_plane){(char *)out, VG_F64, 1, size},
              (vg_plane){(char *)a, VG_F64, 1, size}, (vg_plane){(char *)b, VG_F64, 1, size}, size,
              size, size, false);
}

static double norm_of(const double *x, int64_t size) {
  double norm = 0;
  for (int64_t j = 0; j < size; j++) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += fabs(x[i + j * size]);
    if (sum > norm || isnan(sum)) norm = sum;
  }
  return norm;
}

// x <- exp(powers[0]) less the identity, by Horner's rule in the highest power.
static void sum_series(double *x, double *powers, double *product, int64_t size) {
  const int64_t area = size * size;
  double weights[GROUPS * POWERS] = {1};
  for (int k = 1; k < GROUPS * POWERS; k++) weights[k] = weights[k - 1] / (k + 1);
  for (int64_t k = 1; k < POWERS; k++)
    multiply(powers + k * area, powers + (k - 1) * area, powers, size);
  memset(product, 0, area * sizeof *product);
  for (int64_t group = GROUPS - 1; group >= 0; group--) {
    for (int64_t i = 0; i < area; i++) {
      x[i] = product[i];
      for (int64_t k = POWERS - 1; k >= 0; k--)
        x[i] += weights[group * POWERS + k] * powers[k * area + i];
    }
    if (group > 0) multiply(product, x, powers + (POWERS - 1) * area, size);
  }
}

// The matrix is x + diag(ones). An element of the diagonal keeps its 1 apart until it is nearer to
// 0, since many halvings would otherwise round away all that tells it from 1.
static void square(double *x, double *ones, double *product, int64_t size) {
  for (int64_t i = 0; i < size; i++) {
    if (x[i + i * size] >= -0.5) continue;
    x[i + i * size] += ones[i];
    ones[i] = 0;
  }
  multiply(product, x, x, size);
  for (int64_t j = 0; j < size; j++) {
    for (int64_t i = 0; i < size; i++)
      x[i + j * size] = product[i + j * size] + (ones[i] + ones[j]) * x[i + j * size];
  }
}

static void exponentiate(double *x, double *room, int64_t size) {
  const int64_t area = size * size;
  double *powers = room, *product = powers + POWERS * area, *ones = product + area;
  const double norm = norm_of(x, size);
  if (!isfinite(norm)) {
    for (int64_t i = 0; i < area; i++) x[i] = NAN;
    return;
  }
  const int halvings = norm < 1 ? 0 : ilogb(norm) + 1;
  const double scale = ldexp(1, -halvings);
  for (int64_t i = 0; i < area; i++) powers[i] = x[i] * scale;
  sum_series(x, powers, product, size);
  for (int64_t i = 0; i < size; i++) ones[i] = 1;
  for (int i = 0; i < halvings; i++) square(x, ones, product, size);
  for (int64_t i = 0; i < size; i++) x[i + i * size] += ones[i];
}

void vg_cpu_matrix_exp(const vg_node *node) {
  const vg_tensor *out = node->operand;
  const int64_t size = out->shape.dim[0], area = size * size;
  double *room =
      (double *)vg_storage_new(VG_CPU, ((POWERS + 1) * area + size) * sizeof(double))->host;
  vg_copy_tensor(out, vg_inputs(node));
  for (int64_t matrix = 0; matrix < vg_matrix_count(out); matrix++)
    exponentiate((double *)vg_host_data(out) + matrix * area, room, size);
}
