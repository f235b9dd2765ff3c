// The rarer words of elementwise.def, which go one lane at a time.
#ifndef VG_KERNELS_SPECIAL_H
#define VG_KERNELS_SPECIAL_H

#include "cpu/kernels/math.h"
#include "cpu/special.h"

#define BY_LANE_OF_TWO(name, scalar)                                                               \
  FUNCTION vector name(vector x, vector y) {                                                       \
    const mask first = (mask)x, second = (mask)y;                                                  \
    for (int i = 0; i < LANES; i++) {                                                              \
      const bool repeats = i > 0 && first[i] == first[i - 1] && second[i] == second[i - 1];        \
      x[i] = repeats ? x[i - 1] : (real)scalar(x[i], y[i]);                                        \
    }                                                                                              \
    return x;                                                                                      \
  }

BY_LANE(v_sinpi, vg_sinpi)
BY_LANE(v_erf, BY_TYPE(erff, erf))
BY_LANE(v_erfc, BY_TYPE(erfcf, erfc))
BY_LANE(v_gamma, vg_gamma)
BY_LANE(v_log1pmx, vg_log1pmx)
BY_LANE(v_log_pnorm, vg_log_pnorm)
BY_LANE(v_pnorm_excess, vg_pnorm_excess)
BY_LANE_OF_TWO(v_modulo, vg_modulo)
BY_LANE_OF_TWO(v_atan2, BY_TYPE(atan2f, atan2))
BY_LANE_OF_TWO(v_polygamma, vg_polygamma)
BY_LANE_OF_TWO(v_stirling_error, vg_stirling_error)
BY_LANE_OF_TWO(v_normal_quantile, vg_normal_quantile)

#endif
