#ifndef VG_KERNELS_SOFTMAX_H
#define VG_KERNELS_SOFTMAX_H

#include "cpu/kernels/reduce.h"

// Writes exp(x - peak) and returns its sum. The next column is fetched meanwhile.
FUNCTION real exponentiate(real *out, const real *x, int64_t length, real peak) {
  vector total = K(0);
  for (int64_t first = 0; first < length; first += RUN_STEPS * LANES) {
    vector run = K(0);
    for (int64_t i = first; i < vg_min(length, first + RUN_STEPS * LANES); i += LANES) {
      fetch_ahead(x + i, length * sizeof(real));
      fetch_ahead(out + i, length * sizeof(real));
      vector value = v_exp(load_padded(x + i, length - i, -(real)INFINITY) - peak);
      store_some(out + i, value, length - i);
      run += value;
    }
    total += run;
  }
  return combine_lanes(VG_SUM, total);
}

// Turns the exponentials in `gradient` into the derivative, and returns the loss.
FUNCTION real entropy_of_weights(real *gradient, const real *x, const real *target, int64_t length,
                                 real peak, real total) {
  real mass = reduce_contiguous(VG_SUM, target, length), scale = mass / total;
  vector distance = K(0);
  for (int64_t i = 0; i < length; i += LANES) {
    vector weight = load_some(target + i, length - i);
    distance += PICK(EQ(weight, K(0)), K(0), weight * (peak - load_some(x + i, length - i)));
    store_some(gradient + i, load_some(gradient + i, length - i) * scale - weight, length - i);
  }
  return mass * BY_TYPE(logf, log)(total) + combine_lanes(VG_SUM, distance);
}

FUNCTION real entropy_of_id(real *gradient, const real *x, int64_t id, int64_t length, real peak,
                            real total) {
  real scale = 1 / total;
  for (int64_t i = 0; i < length; i += LANES) {
    vector hit = PICK(first_lanes(id + 1 - i) & ~first_lanes(id - i), K(1), K(0));
    store_some(gradient + i, load_some(gradient + i, length - i) * scale - hit, length - i);
  }
  return BY_TYPE(logf, log)(total) + (peak - x[id]);
}

FUNCTION void normalize(real *out, const real *x, int64_t length, real peak, real total,
                        bool take_log) {
  real scale = take_log ? BY_TYPE(logf, log)(total) : 1 / total;
  for (int64_t i = 0; i < length; i += LANES) {
    int64_t left = length - i;
    store_some(out + i,
               take_log ? load_some(x + i, left) - peak - scale : load_some(out + i, left) * scale,
               left);
  }
}

KERNEL void softmax_columns(const vg_node *node, int64_t begin, int64_t end) {
  const int64_t length = node->split.length;
  const vg_tensor *in = vg_inputs(node);
  real *losses = vg_host_data(&node->operand[0]);
  for (int64_t column = begin; column < end; column++) {
    const real *x = (const real *)vg_host_data(in) + column * length;
    real *out = (real *)vg_host_data(in - 1) + column * length;
    real peak = reduce_contiguous(VG_MAXIMUM, x, length),
         total = exponentiate(out, x, length, peak);
    if (node->primitive == VG_SOFTMAX) {
      normalize(out, x, length, peak, total, node->take_log);
    } else if (in[1].dtype != VG_I32) {
      const real *target = (const real *)vg_host_data(&in[1]) + column * length;
      losses[column] = entropy_of_weights(out, x, target, length, peak, total);
    } else {
      int64_t given = ((const int32_t *)vg_host_data(&in[1]))[column], id = given - node->ids.base;
      bool skipped = id < 0 || id >= length || (double)given == node->ids.ignored;
      losses[column] = skipped ? 0 : entropy_of_id(out, x, id, length, peak, total);
      if (skipped) memset(out, 0, length * sizeof(real));
    }
  }
}

#endif
