// Entry points that work on all of a model's parameters or gradients at once.
#include <math.h>

#include "core/ops.h"
#include "r/entry_points.h"
#include "r/recorder.h"

enum { RATE, WEIGHT_DECAY, MOMENTUM, BETA1, BETA2, EPS, STEPS, FIELD_COUNT };

static SEXP field_symbol(int field) {
  static const char *const names[FIELD_COUNT] = {"lr",    "weight_decay", "momentum", "beta1",
                                                 "beta2", "eps",          "t"};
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

// Counts a step, and gives its vg_update_setting values.
SEXP call_step_settings(SEXP optimizer) {
  double s[VG_SETTING_COUNT] = {[VG_SHRINK] = 1, [VG_BETA1_REST] = 1};
  double rate = s[VG_STEP_SIZE] = setting(optimizer, RATE),
         decay = setting(optimizer, WEIGHT_DECAY);
  if (Rf_inherits(optimizer, "ag_optimizer_adamw")) {
    s[VG_SHRINK] = 1 - rate * decay;
  } else {
    s[VG_DECAY] = decay;
  }
  if (r_field(optimizer, field_symbol(MOMENTUM)) != R_NilValue) {
    s[VG_BETA1] = setting(optimizer, MOMENTUM);
  } else {
    double steps = setting(optimizer, STEPS) + 1;
    s[VG_BETA1] = setting(optimizer, BETA1);
    s[VG_BETA2] = setting(optimizer, BETA2);
    s[VG_EPSILON] = setting(optimizer, EPS);
    s[VG_BETA1_REST] = 1 - s[VG_BETA1];
    s[VG_BETA2_REST] = 1 - s[VG_BETA2];
    s[VG_STEP_SIZE] = rate / (1 - pow(s[VG_BETA1], steps));
    s[VG_ROOT_UNBIAS] = 1 / sqrt(1 - pow(s[VG_BETA2], steps));
    Rf_defineVar(field_symbol(STEPS), PROTECT(Rf_ScalarInteger((int)steps)), optimizer);
    UNPROTECT(1);
  }
  SEXP settings = Rf_allocVector(REALSXP, VG_SETTING_COUNT);
  for (int i = 0; i < VG_SETTING_COUNT; i++) REAL(settings)[i] = s[i];
  return settings;
}

// A step's tensors: `state` has a list for each parameter, of it and its moments.
typedef struct {
  SEXP state, gradients, settings, guard;
  int width; // of each of those lists
} step;

static SEXP member(const step *s, int parameter, int i) {
  return VECTOR_ELT(VECTOR_ELT(s->state, parameter), i);
}

static bool takes_part(const step *s, int parameter, r_placement placement) {
  if (VECTOR_ELT(s->gradients, parameter) == R_NilValue) return false;
  vg_tensor value = r_value(member(s, parameter, 0));
  return vg_device_of(&value) == placement.device && value.dtype == placement.dtype;
}

static vg_tensor fitting(SEXP x, r_placement placement, const vg_shape *shape, const char *what,
                         int parameter) {
  vg_tensor value = r_operand(x, placement, "grads");
  if (!vg_shape_equal(&value.shape, shape)) {
    vg_fail(VG_SHAPE_ERROR, "Parameter %d is %s, but its %s is %s.", parameter + 1,
            vg_format_shape(shape).text, what, vg_format_shape(&value.shape).text);
  }
  return vg_dense(&value);
}

// Storage that nothing else refers to is updated in place; values taken earlier never change.
// A plan decides that for itself.
static vg_tensor successor(const vg_tensor *now, const vg_shape *shape) {
  bool exclusive = !r_recording && now->storage->references == 1 && vg_is_dense(now) &&
                   vg_shape_equal(&now->shape, shape);
  return exclusive ? *now : vg_tensor_new(vg_device_of(now), now->dtype, shape);
}

// The tensors that a step changes: the value, or its master, the moments, then a value in halves.
static SEXP changed(const step *s, int parameter, int i) {
  SEXP tensor = member(s, parameter, i % s->width);
  return i == 0 ? r_master_of(tensor) : tensor;
}

static void fill_entry(const step *s, int parameter, r_placement placement, vg_update_entry entry) {
  vg_tensor value = r_value(member(s, parameter, 0));
  *entry.gradient =
      fitting(VECTOR_ELT(s->gradients, parameter), placement, &value.shape, "gradient", parameter);
  for (int i = 0; i < s->width; i++) {
    entry.now[i] =
        fitting(changed(s, parameter, i), placement, &value.shape, "optimizer state", parameter);
    entry.next[i] = successor(&entry.now[i], &value.shape);
  }
  if (entry.copy) *entry.copy = successor(&value, &value.shape);
}

static vg_node prepare_group(const step *s, r_placement group, int count) {
  const bool copies = vg_is_half(group.dtype), guarded = s->guard != R_NilValue;
  const r_placement wide = {group.device, vg_widened(group.dtype)};
  vg_node node = {VG_UPDATE, count * (s->width + copies),
                  count * (2 * s->width + copies + 1) + 1 + guarded,
                  .update = {s->width - 1, false, guarded, copies}};
  node.operand = r_scratch(node.operand_count, sizeof *node.operand);
  for (int p = 0, i = 0; i < count; p++) {
    if (takes_part(s, p, group)) fill_entry(s, p, wide, vg_update_entry_at(&node, i++));
  }
  vg_update_settings(&node)[0] = r_operand(s->settings, wide, "settings");
  if (guarded) vg_update_settings(&node)[1] = r_operand(s->guard, wide, "guard");
  return node;
}

static void clamp_probabilities(SEXP parameter) {
  vg_tensor value = r_value(parameter);
  value = vg_clamped_to_probabilities(&value);
  r_assign(parameter, &value);
  if (r_master_of(parameter) != parameter) clamp_probabilities(r_master_of(parameter));
}

// A null gradient skips its parameter, and a `guard` that is not finite skips them all. Each device
// and dtype has one node, and all are checked before any runs.
SEXP call_update(SEXP state, SEXP gradients, SEXP settings, SEXP moments, SEXP guard) {
  step s = {state, gradients, settings, guard, 1 + Rf_asInteger(moments)};
  int counts[VG_DEVICE_COUNT * VG_DTYPE_COUNT] = {0}, group_count = 0;
  r_placement groups[VG_DEVICE_COUNT * VG_DTYPE_COUNT];
  vg_node nodes[VG_DEVICE_COUNT * VG_DTYPE_COUNT];
  for (int p = 0; p < LENGTH(state); p++) {
    if (VECTOR_ELT(gradients, p) == R_NilValue) continue;
    vg_tensor value = r_value(member(&s, p, 0));
    if (value.dtype == VG_I32)
      vg_fail(VG_TYPE_ERROR, "Parameter %d is i32, and cannot be trained.", p + 1);
    int g = 0;
    while (g < group_count &&
           (groups[g].device != vg_device_of(&value) || groups[g].dtype != value.dtype))
      g++;
    if (g == group_count) groups[group_count++] = (r_placement){vg_device_of(&value), value.dtype};
    counts[g]++;
  }
  for (int g = 0; g < group_count; g++) nodes[g] = prepare_group(&s, groups[g], counts[g]);
  for (int g = 0; g < group_count; g++) {
    vg_run(&nodes[g]);
    const vg_tensor *next = nodes[g].operand;
    for (int p = 0; p < LENGTH(state); p++) {
      if (!takes_part(&s, p, groups[g])) continue;
      for (int i = 0; i < s.width + nodes[g].update.copies; i++)
        r_assign(changed(&s, p, i), next++);
      if (r_field(member(&s, p, 0), r_symbols.holds_probabilities) != R_NilValue)
        clamp_probabilities(member(&s, p, 0));
    }
  }
  vg_scope_release();
  return R_NilValue;
}

// The norm of all the tensors together, and the factor that clips it.
SEXP call_norm(SEXP tensors, SEXP max_norm) {
  int count = LENGTH(tensors);
  const SEXP *given = r_elements(tensors);
  r_placement placement = r_promote(given, count);
  placement.dtype = vg_widened(placement.dtype);
  vg_tensor *operands = r_scratch((size_t)count + 2, sizeof *operands);
  for (int i = 0; i < count; i++) operands[2 + i] = r_operand(given[i], placement, "grads");
  vg_norm(operands, count, Rf_asReal(max_norm));
  return r_finish_list(operands, 2);
}
