// Entry points that work on all of a model's parameters or gradients at once.
#include "core/ops.h"
#include "r/entry_points.h"
#include "r/recorder.h"

// A step's tensors: `state` has a list for each parameter, of it and its moments.
typedef struct {
  SEXP state, gradients, settings, guard;
  int width; // of each of those lists
  // Each is without storage until it is needed. `skips` includes this step.
  vg_tensor placed_settings[VG_DEVICE_COUNT][VG_DTYPE_COUNT], skips;
} step;

static const vg_tensor *settings_on(step *s, r_placement placement) {
  vg_tensor *placed = &s->placed_settings[placement.device][placement.dtype];
  if (!placed->storage) *placed = r_operand(s->settings, placement, "settings");
  return placed;
}

// A column for each parameter.
static vg_tensor own_settings(const step *s, const vg_tensor *settings) {
  const vg_shape shape = vg_matrix_shape(VG_OWN_SETTING_COUNT, LENGTH(s->state));
  const vg_tensor rest = vg_sliced(settings, 0, VG_SETTING_COUNT, vg_shape_count(&shape));
  return vg_reshaped(&rest, &shape);
}

// Adds this step, if its guard stops it, to the count of each parameter that has a gradient. The
// counts stay on the guard's device, so that the host never waits for them.
static vg_tensor counted_skips(step *s, SEXP skips) {
  enum { SKIPS, KEEPS, STEPS, GUARD, INPUT_COUNT };
  // A step without gradients has no guard, and anything finite will do.
  const vg_tensor guard = r_value(s->guard == R_NilValue ? skips : s->guard);
  const r_placement placement = {vg_device_of(&guard), guard.dtype};
  const vg_tensor *settings = settings_on(s, placement), own = own_settings(s, settings);
  const vg_tensor inputs[INPUT_COUNT] = {r_operand(skips, placement, "skips"),
                                         vg_sliced(settings, 0, VG_KEEPS_SKIPS, 1),
                                         vg_sliced(&own, 0, VG_STEPS, 1), guard};
  vg_program program = {0};
  const int kept = vg_program_step(&program, VG_OP_multiply, (int[]){SKIPS, KEEPS});
  const int zero_if_finite = vg_program_step(&program, VG_OP_subtract, (int[]){GUARD, GUARD});
  const int stopped = vg_program_step(&program, VG_OP_is_nan, &zero_if_finite);
  const int added = vg_program_step(&program, VG_OP_if_positive, (int[]){STEPS, stopped});
  program.result = vg_program_step(&program, VG_OP_add, (int[]){kept, added});
  return vg_map(&program, inputs, INPUT_COUNT, placement.device, placement.dtype,
                &inputs[STEPS].shape);
}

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

static vg_node prepare_group(step *s, r_placement group, int count) {
  const bool copies = vg_is_half(group.dtype), guarded = s->guard != R_NilValue;
  const r_placement wide = {group.device, vg_widened(group.dtype)};
  vg_node node = {VG_UPDATE, count * (s->width + copies),
                  .update = {s->width - 1, false, guarded, copies}};
  const int more = vg_update_adam_inputs(&node);
  node.operand_count = node.output_count + count * (s->width + 1 + more) + 1 + guarded;
  node.operand = r_scratch(node.operand_count, sizeof *node.operand);
  const vg_tensor *settings = settings_on(s, wide);
  const vg_tensor own = more > 0 ? own_settings(s, settings) : (vg_tensor){0};
  const vg_tensor skips = more > 1 ? vg_convert(&s->skips, wide.device, wide.dtype) : own;
  for (int p = 0, i = 0; i < count; p++) {
    if (!takes_part(s, p, group)) continue;
    const vg_update_entry entry = vg_update_entry_at(&node, i++);
    fill_entry(s, p, wide, entry);
    if (entry.own) *entry.own = vg_sliced(&own, 1, p, 1);
    if (entry.skips) *entry.skips = vg_sliced(&skips, 1, p, 1);
  }
  vg_update_settings(&node)[0] = *settings;
  if (guarded) vg_update_settings(&node)[1] = r_operand(s->guard, wide, "guard");
  return node;
}

static void clamp_probabilities(SEXP parameter) {
  vg_tensor value = r_value(parameter);
  value = vg_clamped_to_probabilities(&value);
  r_assign(parameter, &value);
  if (r_master_of(parameter) != parameter) clamp_probabilities(r_master_of(parameter));
}

// A null gradient skips its parameter, and a `guard` that is not finite skips them all, which Adam
// counts in the row `skips`. Each device and dtype has one node, and all are checked before any
// runs.
SEXP call_update(SEXP state, SEXP gradients, SEXP settings, SEXP guard, SEXP skips) {
  step s = {state, gradients, settings, guard,
            .width = LENGTH(state) > 0 ? LENGTH(VECTOR_ELT(state, 0)) : 1};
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
  if (skips != R_NilValue) s.skips = counted_skips(&s, skips);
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
  if (skips != R_NilValue) r_assign(skips, &s.skips);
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
