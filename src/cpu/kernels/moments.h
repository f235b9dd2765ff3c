// The sums of the norms, over x seen as [inner, channels, outer].
#ifndef VG_KERNELS_MOMENTS_H
#define VG_KERNELS_MOMENTS_H

#include "cpu/kernels/reduce.h"

// The channels that are summed together: a cache line or more, where they are neighbours.
#define CHANNELS_TOGETHER 16

typedef struct {
  double plain[CHANNELS_TOGETHER], tilted[CHANNELS_TOGETHER];
} channel_sums;

// Of g, and of g (x - center), for `count` channels. Without `g` it is x - center. With
// `scales`, each column has a center and a scale.
KERNEL channel_sums sums_of_rows(const real *x, const real *g, const real *center,
                                 const real *scales, vg_axis_split split, int64_t count) {
  channel_sums sums = {{0}, {0}};
  for (int64_t first = 0; first < split.outer; first += RUN_STEPS) {
    for (int64_t c = 0; c < count; c += LANES) {
      const vector middle = scales ? K(0) : load_some(center + c, count - c);
      vector plain = K(0), tilted = K(0);
      for (int64_t j = first; j < vg_min(first + RUN_STEPS, split.outer); j++) {
        vector deviation = load_some(x + j * split.length + c, count - c) - middle;
        if (scales) deviation = (deviation - center[j]) * scales[j];
        const vector weight = g ? load_some(g + j * split.length + c, count - c) : deviation;
        plain += weight;
        tilted = FMA(weight, deviation, tilted);
      }
      for (int64_t lane = 0; lane < LANES; lane++) {
        sums.plain[c + lane] += plain[lane];
        sums.tilted[c + lane] += tilted[lane];
      }
    }
  }
  return sums;
}

// The same for one channel that has planes.
KERNEL channel_sums sums_of_planes(const real *x, const real *g, real center, vg_axis_split split) {
  channel_sums sums = {{0}, {0}};
  for (int64_t j = 0; j < split.outer; j++) {
    for (int64_t done = 0; done < split.inner; done += 2 * LANES * RUN_STEPS) {
      const int64_t first = j * split.length * split.inner + done;
      const int64_t end = first + vg_min(2 * LANES * RUN_STEPS, split.inner - done);
      vector plain[2] = {K(0), K(0)}, tilted[2] = {K(0), K(0)};
      for (int64_t i = first; i < end;) {
        UNROLLED for (int v = 0; v < 2; v++, i += LANES) {
          if (i >= end) break;
          const vector deviation = load_padded(x + i, end - i, center) - center;
          const vector weight = g ? load_some(g + i, end - i) : deviation;
          plain[v] += weight;
          tilted[v] = FMA(weight, deviation, tilted[v]);
        }
      }
      sums.plain[0] += combine_lanes(VG_SUM, plain[0] + plain[1]);
      sums.tilted[0] += combine_lanes(VG_SUM, tilted[0] + tilted[1]);
    }
  }
  return sums;
}

KERNEL channel_sums sums_about(const vg_node *node, const real *center, int64_t channel,
                               int64_t count) {
  const vg_tensor *in = vg_inputs(node);
  const int64_t offset = channel * node->split.inner;
  const real *x = (const real *)vg_host_data(in) + offset,
             *g =
                 node->primitive == VG_MOMENTS ? NULL : (const real *)vg_host_data(in + 1) + offset;
  const real *scales = node->primitive == VG_ROW_GRADIENTS ? vg_host_data(in + 3) : NULL;
  return node->split.inner == 1 ? sums_of_rows(x, g, center, scales, node->split, count)
                                : sums_of_planes(x, g, *center, node->split);
}

KERNEL void channel_moments(const vg_node *node, int64_t begin, int64_t end) {
  const int64_t together = node->split.inner == 1 ? CHANNELS_TOGETHER : 1;
  const double size = (double)(node->split.inner * node->split.outer);
  real *first = vg_host_data(node->operand), *second = vg_host_data(node->operand + 1);
  for (int64_t c = begin; c < end; c += together) {
    const int64_t count = vg_min(together, end - c);
    if (node->primitive != VG_MOMENTS) {
      const bool by_channel = node->primitive == VG_MOMENT_GRADIENTS;
      const real *means = vg_host_data(vg_inputs(node) + 2),
                 *scales = vg_host_data(vg_inputs(node) + 3);
      const channel_sums sums = sums_about(node, means + (by_channel ? c : 0), c, count);
      for (int64_t i = 0; i < count; i++) {
        first[c + i] = (real)sums.plain[i];
        second[c + i] = (real)(sums.tilted[i] * (by_channel ? scales[c + i] : 1));
      }
      continue;
    }
    real center[CHANNELS_TOGETHER] = {0}, *scales = vg_host_data(node->operand + 2);
    channel_sums sums = sums_about(node, center, c, count);
    for (int64_t i = 0; i < count; i++) center[i] = (real)(sums.plain[i] / size);
    sums = sums_about(node, center, c, count);
    for (int64_t i = 0; i < count; i++) {
      const double shift = isfinite(center[i]) ? sums.plain[i] / size : 0;
      const double variance = sums.tilted[i] / size - shift * shift;
      first[c + i] = (real)(center[i] + shift);
      second[c + i] = (real)(variance < 0 ? 0 : variance);
      scales[c + i] = (real)(1 / sqrt(second[c + i] + node->eps));
    }
  }
}

#endif
