#ifndef VG_KERNELS_LAYER_NORM_H
#define VG_KERNELS_LAYER_NORM_H

#include "cpu/kernels/reduce.h"

FUNCTION void normalize_column(real *y, const real *x, const real *gamma, const real *beta,
                               int64_t length, real eps, real *mean, real *scale) {
  const real center = reduce_contiguous(VG_SUM, x, length) / (real)length;
  vector squares = K(0);
  for (int64_t i = 0; i < length; i += LANES) {
    vector deviation = load_padded(x + i, length - i, center) - center;
    squares = FMA(deviation, deviation, squares);
  }
  const real factor = 1 / BY_TYPE(sqrtf, sqrt)(combine_lanes(VG_SUM, squares) / (real)length + eps);
  for (int64_t i = 0; i < length; i += LANES) {
    int64_t left = length - i;
    store_some(y + i,
               FMA((load_some(x + i, left) - center) * factor, load_some(gamma + i, left),
                   load_some(beta + i, left)),
               left);
  }
  *mean = center;
  *scale = factor;
}

FUNCTION void column_gradient(real *gradient, const real *x, const real *gamma, const real *g,
                              int64_t length, real mean, real scale) {
  vector sum = K(0), overlap = K(0);
  for (int64_t i = 0; i < length; i += LANES) {
    vector inner = load_some(g + i, length - i) * load_some(gamma + i, length - i);
    sum += inner;
    overlap = FMA(inner, load_padded(x + i, length - i, mean) - mean, overlap);
  }
  const real shift = combine_lanes(VG_SUM, sum) / (real)length;
  const real tilt = combine_lanes(VG_SUM, overlap) / (real)length * scale * scale;
  for (int64_t i = 0; i < length; i += LANES) {
    int64_t left = length - i;
    vector inner = load_some(g + i, left) * load_some(gamma + i, left);
    store_some(gradient + i, (inner - shift - (load_some(x + i, left) - mean) * tilt) * scale,
               left);
  }
}

KERNEL void layer_norm_columns(const vg_node *node, int64_t begin, int64_t end) {
  const int64_t length = node->split.length;
  const bool forward = node->primitive == VG_LAYER_NORM;
  const vg_tensor *in = vg_inputs(node), *statistics = forward ? node->operand + 1 : in + 3;
  const real *gamma = vg_host_data(in + 1), *beta_or_g = vg_host_data(in + 2);
  real *means = vg_host_data(statistics), *scales = vg_host_data(statistics + 1);
  for (int64_t j = begin; j < end; j++) {
    real *out = (real *)vg_host_data(node->operand) + j * length;
    const real *x = (const real *)vg_host_data(in) + j * length;
    if (forward) {
      normalize_column(out, x, gamma, beta_or_g, length, (real)node->eps, means + j, scales + j);
    } else {
      column_gradient(out, x, gamma, beta_or_g + j * length, length, means[j], scales[j]);
    }
  }
}

#endif
