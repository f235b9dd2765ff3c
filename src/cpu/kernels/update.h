#ifndef VG_KERNELS_UPDATE_H
#define VG_KERNELS_UPDATE_H

#include <math.h>

#include "cpu/kernels/math.h"

// The moments of a dead unit decay towards subnormals, which are slow on many processors.
FUNCTION vector flushed(vector x) { return PICK(LT(v_abs(x), K(BY_TYPE(1e-36, 1e-305))), K(0), x); }

typedef struct {
  real *next[3];
  const real *now[3], *gradient;
  real setting[VG_SETTING_COUNT], scale, step_size, root_unbias;
} update_operands;

FUNCTION void update_vector(const update_operands *u, int moments, int64_t i, int64_t count) {
  const real *s = u->setting;
  vector value = load_some(u->now[0] + i, count);
  vector direction = load_some(u->gradient + i, count) * u->scale;
  if (s[VG_DECAY] != 0) direction = FMA(K(s[VG_DECAY]), value, direction);
  if (moments > 0) {
    vector first =
        FMA(K(s[VG_BETA1]), load_some(u->now[1] + i, count), s[VG_BETA1_REST] * direction);
    store_some(u->next[1] + i, flushed(first), count);
    if (moments == 2) {
      vector second = FMA(K(s[VG_BETA2]), load_some(u->now[2] + i, count),
                          s[VG_BETA2_REST] * direction * direction);
      store_some(u->next[2] + i, flushed(second), count);
      first /= FMA(v_sqrt(second), K(u->root_unbias), K(s[VG_EPSILON]));
    }
    direction = first;
  }
  store_some(u->next[0] + i, FMA(K(-u->step_size), direction, value * s[VG_SHRINK]), count);
}

FUNCTION void update_loop(update_operands u, int moments, int64_t first, int64_t length,
                          int64_t runs, int64_t stride) {
  for (; runs > 0; runs--, first += stride) {
    int64_t i = first, end = first + length;
    for (; i + LANES <= end; i += LANES) update_vector(&u, moments, i, LANES);
    if (i < end) update_vector(&u, moments, i, end - i);
  }
}

FUNCTION void correct_bias(update_operands *u, vg_update_entry entry) {
  const real *own = vg_host_data(entry.own), *s = u->setting;
  const real skips = entry.skips ? *(const real *)vg_host_data(entry.skips) : 0;
  u->step_size = own[VG_STEP_SIZE];
  u->root_unbias = own[VG_ROOT_UNBIAS];
  if (skips == 0) return;
  const double steps = fmax(own[VG_STEPS] - skips, 1);
  u->step_size = (real)(s[VG_RATE] / -expm1(steps * s[VG_LOG_BETA1]));
  u->root_unbias = (real)(1 / sqrt(-expm1(steps * s[VG_LOG_BETA2])));
}

KERNEL void update_range(const vg_node *node, int parameter, int64_t first, int64_t length,
                         int64_t runs, int64_t stride) {
  vg_update_entry entry = vg_update_entry_at(node, parameter);
  const vg_tensor *settings = vg_update_settings(node);
  update_operands u = {.gradient = vg_host_data(entry.gradient), .scale = 1};
  for (int i = 0; i <= node->update.moments; i++) {
    u.next[i] = vg_host_data(&entry.next[i]);
    u.now[i] = vg_host_data(&entry.now[i]);
  }
  memcpy(u.setting, vg_host_data(settings), sizeof u.setting);
  u.step_size = u.setting[VG_RATE];
  if (entry.own) correct_bias(&u, entry);
  if (node->update.scaled)
    u.scale = *(const real *)vg_host_data(settings + 1 + node->update.guarded);
  switch (node->update.moments) {
  case 0: update_loop(u, 0, first, length, runs, stride); break;
  case 1: update_loop(u, 1, first, length, runs, stride); break;
  default: update_loop(u, 2, first, length, runs, stride);
  }
}

#endif
