// The host's part of an optimizer's step: its settings, and Adam's counts. `reached` is a list that
// is null for each parameter that has no gradient.
#include <math.h>

#include "core/node.h"
#include "r/entry_points.h"
#include "r/host.h"

enum { RATE, WEIGHT_DECAY, MOMENTUM, BETA1, BETA2, EPS, STEPS, COUNTS, FIELD_COUNT };

static SEXP field_symbol(int field) {
  static const char *const names[FIELD_COUNT] = {"lr",    "weight_decay", "momentum", "beta1",
                                                 "beta2", "eps",          "t",        ".counts"};
  static SEXP symbols[FIELD_COUNT];
  if (!symbols[field]) symbols[field] = Rf_install(names[field]);
  return symbols[field];
}

static double setting(SEXP optimizer, int field) {
  SEXP value = r_field(optimizer, field_symbol(field));
  bool is_number = (TYPEOF(value) == REALSXP || TYPEOF(value) == INTSXP) && XLENGTH(value) == 1;
  double number = is_number ? Rf_asReal(value) : NAN;
  double limit = field == BETA1 || field == BETA2 ? 1 : field == STEPS ? INT32_MAX : INFINITY;
  if (number >= 0 && number < limit) return number;
  vg_fail(is_number ? VG_VALUE_ERROR : VG_TYPE_ERROR,
          "The optimizer's `%s` must be one number, from 0 up to but not including %g.",
          CHAR(PRINTNAME(field_symbol(field))), limit);
}

static bool is_adam(SEXP optimizer) {
  return r_field(optimizer, field_symbol(MOMENTUM)) == R_NilValue;
}

// `.counts` is the `t` that the last step left, then each parameter's steps. They hold only until
// `t` is assigned; the result is then null, and `t` is every parameter's count.
static const int *own_counts(SEXP optimizer, R_xlen_t parameters, int steps) {
  SEXP counts = r_field(optimizer, field_symbol(COUNTS));
  const bool hold = TYPEOF(counts) == INTSXP && XLENGTH(counts) == parameters + 1 &&
                    INTEGER_ELT(counts, 0) == steps;
  return hold ? INTEGER_RO(counts) + 1 : NULL;
}

// Finite even for a beta of 0, and then low enough that its powers are 0.
static double log_of_beta(double beta) { return fmax(log(beta), -1000); }

static void fill_adam_settings(double *s, SEXP optimizer, SEXP reached) {
  const double all_steps = setting(optimizer, STEPS);
  const int *counts = own_counts(optimizer, XLENGTH(reached), (int)all_steps);
  s[VG_BETA1] = setting(optimizer, BETA1);
  s[VG_BETA2] = setting(optimizer, BETA2);
  s[VG_EPSILON] = setting(optimizer, EPS);
  s[VG_BETA1_REST] = 1 - s[VG_BETA1];
  s[VG_BETA2_REST] = 1 - s[VG_BETA2];
  s[VG_LOG_BETA1] = log_of_beta(s[VG_BETA1]);
  s[VG_LOG_BETA2] = log_of_beta(s[VG_BETA2]);
  s[VG_KEEPS_SKIPS] = counts != NULL;
  double last[VG_OWN_SETTING_COUNT] = {0};
  for (R_xlen_t p = 0; p < XLENGTH(reached); p++) {
    if (VECTOR_ELT(reached, p) == R_NilValue) continue;
    const double steps = (counts ? counts[p] : all_steps) + 1;
    if (steps != last[VG_STEPS]) {
      last[VG_STEP_SIZE] = s[VG_RATE] / (1 - pow(s[VG_BETA1], steps));
      last[VG_ROOT_UNBIAS] = 1 / sqrt(1 - pow(s[VG_BETA2], steps));
      last[VG_STEPS] = steps;
    }
    double *own = s + VG_SETTING_COUNT + p * VG_OWN_SETTING_COUNT;
    for (int i = 0; i < VG_OWN_SETTING_COUNT; i++) own[i] = last[i];
  }
}

// The next step's vg_update_setting values, then for Adam each parameter's vg_own_setting ones.
SEXP call_step_settings(SEXP optimizer, SEXP reached) {
  const bool adam = is_adam(optimizer);
  const R_xlen_t size = VG_SETTING_COUNT + (adam ? XLENGTH(reached) * VG_OWN_SETTING_COUNT : 0);
  SEXP settings = PROTECT(Rf_allocVector(REALSXP, size));
  double *s = REAL(settings);
  for (R_xlen_t i = 0; i < size; i++) s[i] = 0;
  s[VG_SHRINK] = s[VG_BETA1_REST] = 1;
  s[VG_RATE] = setting(optimizer, RATE);
  const double decay = setting(optimizer, WEIGHT_DECAY);
  if (Rf_inherits(optimizer, "ag_optimizer_adamw")) {
    s[VG_SHRINK] = 1 - s[VG_RATE] * decay;
  } else {
    s[VG_DECAY] = decay;
  }
  if (adam) {
    fill_adam_settings(s, optimizer, reached);
  } else {
    s[VG_BETA1] = setting(optimizer, MOMENTUM);
  }
  UNPROTECT(1);
  return settings;
}

SEXP call_count_step(SEXP optimizer, SEXP reached) {
  if (!is_adam(optimizer)) return R_NilValue;
  const int all_steps = (int)setting(optimizer, STEPS);
  SEXP next = PROTECT(Rf_allocVector(INTSXP, XLENGTH(reached) + 1));
  const int *counts = own_counts(optimizer, XLENGTH(reached), all_steps);
  int *steps = INTEGER(next);
  steps[0] = all_steps + 1;
  for (R_xlen_t p = 0; p < XLENGTH(reached); p++)
    steps[p + 1] = (counts ? counts[p] : all_steps) + (VECTOR_ELT(reached, p) != R_NilValue);
  Rf_defineVar(field_symbol(STEPS), PROTECT(Rf_ScalarInteger(steps[0])), optimizer);
  Rf_defineVar(field_symbol(COUNTS), next, optimizer);
  UNPROTECT(2);
  return R_NilValue;
}

// Both, as the one host call of a plan's step.
SEXP call_begin_step(SEXP optimizer, SEXP reached) {
  SEXP settings = PROTECT(call_step_settings(optimizer, reached));
  call_count_step(optimizer, reached);
  UNPROTECT(1);
  return settings;
}
