// The entry points that run a compiled function's plan.
#include "core/backend.h"
#include "core/ops.h"
#include "core/profile.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/guards.h"
#include "r/object.h"
#include "r/observer.h"
#include "r/recorder.h"
#include "r/replay.h"

// A cached plan is a list of these; R/compile-record.R builds it. If only a watch on names fails,
// the plan may still be right.
enum { POINTER, SIGNATURE, VALUE_WATCHES, NAME_WATCHES, EFFECTS, RESULT, OUTCOME };
// What became of a call. The first two are a plan's OUTCOME.
enum { REPLAYED = 1, REPLAYED_INVISIBLY, NOT_REPLAYED };
// A recipe is a list of its kind; a fixed value, a tensor's number or a list's skeleton; the
// recipes of its fields or elements; and those of its attributes.
enum { KIND, BASE, PARTS, ATTRIBUTES };
enum { FIXED, TENSOR, LIST };

typedef struct {
  r_plan *plan;
  SEXP entry, sources, host_calls;
  bool gives_arrays; // in place of new tensors
  SEXP tensors;      // by number, those built so far, if one may be needed twice
} replay;

static bool holds_as_recorded(const r_capture *c) {
  const r_cell *cell = c->cell;
  if (!c->read || c->argument) return true;
  if (cell->requires_grad != c->required_grad || (cell->value.storage != NULL) != c->had_value)
    return false;
  if (!c->had_value) return true;
  if (c->streams_were_missing || (c->streams && c->streams != cell->streams)) return false;
  vg_tensor value = cell->value;
  value.offset = c->before.offset;
  return vg_device_of(&value) == c->device && value.shape.rank == c->before.shape.rank &&
         vg_same_layout(&value, &c->before);
}

// A tensor that the plan changes must be reached in one way only. Arguments are the first captures.
static bool captures_hold(const replay *r) {
  r_capture *captures = r->plan->captures, *end = captures + r->plan->capture_count, *c = captures;
  for (; c < end && c->argument; c++) c->cell = r_cell_of(VECTOR_ELT(r->sources, c->argument - 1));
  for (c = captures; c < end; c++) {
    if (!holds_as_recorded(c)) return false;
    for (const r_capture *given = captures; given < c && given->argument; given++) {
      if (given->cell == c->cell && (given->written || c->written)) return false;
    }
  }
  return true;
}

static void bind_captures(const replay *r) {
  vg_plan *plan = r->plan->plan;
  for (int i = 0; i < r->plan->capture_count; i++) {
    const r_capture *c = &r->plan->captures[i];
    if (!c->read || !c->had_value) continue;
    r_cell *cell = c->cell;
    vg_tensor value = cell->value;
    bool overwritten = vg_plan_overwrites(plan, c->before.slot);
    if (overwritten && (value.storage->references > 1 || !vg_is_dense(&value))) {
      value = vg_copy(&value, value.dtype);
      r_hold(cell, &value);
    }
    if (c->argument) value = vg_dense(&value);
    if (plan->has_launches && vg_device_of(&value) == VG_GPU) value = vg_rebased(&value);
    // The tensor may get a new value while another result still needs this one.
    if (c->written && !overwritten) vg_scope_hold(value.storage);
    vg_plan_bind(plan, c->before.slot, &value);
  }
}

static void run_host_step(void *context, const vg_node *node) {
  const replay *r = context;
  int source = node->feed.source;
  if (node->primitive == VG_HOST_CALL) {
    SET_VECTOR_ELT(r->sources, source, r_evaluate(VECTOR_ELT(r->host_calls, source)));
  } else {
    r_upload_into(node->operand, VECTOR_ELT(r->sources, source),
                  node->feed.checked ? &node->feed.rule : NULL, node->feed.rule.name);
  }
}

static SEXP build(const replay *r, SEXP recipe, bool as_array);

static SEXP build_tensor(const replay *r, SEXP recipe, bool as_array) {
  const int at = Rf_asInteger(VECTOR_ELT(recipe, BASE)) - 1;
  const vg_tensor value = vg_plan_value(r->plan->plan, &r->plan->results[at]);
  if (as_array) return r_download(&value);
  const bool may_recur = r->tensors != R_NilValue;
  if (may_recur && VECTOR_ELT(r->tensors, at) != R_NilValue) return VECTOR_ELT(r->tensors, at);
  SEXP tensor = PROTECT(r_wrap(&value));
  if (may_recur) SET_VECTOR_ELT(r->tensors, at, tensor);
  for (SEXP field = VECTOR_ELT(recipe, PARTS); field != R_NilValue; field = CDR(field)) {
    Rf_defineVar(TAG(field), PROTECT(build(r, CAR(field), false)), tensor);
    UNPROTECT(1);
  }
  UNPROTECT(1);
  return tensor;
}

static SEXP build(const replay *r, SEXP recipe, bool as_array) {
  const int kind = INTEGER_ELT(VECTOR_ELT(recipe, KIND), 0);
  if (kind == FIXED) return VECTOR_ELT(recipe, BASE);
  SEXP result = PROTECT(kind == TENSOR ? build_tensor(r, recipe, as_array)
                                       : Rf_shallow_duplicate(VECTOR_ELT(recipe, BASE)));
  SEXP parts = VECTOR_ELT(recipe, PARTS);
  for (R_xlen_t i = 0; kind == LIST && i < Rf_xlength(parts); i++)
    SET_VECTOR_ELT(result, i, build(r, VECTOR_ELT(parts, i), as_array));
  SEXP rest = kind == TENSOR && as_array ? R_NilValue : VECTOR_ELT(recipe, ATTRIBUTES);
  for (; rest != R_NilValue; rest = CDR(rest)) {
    Rf_setAttrib(result, TAG(rest), PROTECT(build(r, CAR(rest), false)));
    UNPROTECT(1);
  }
  UNPROTECT(1);
  return result;
}

static void apply_effects(const replay *r) {
  for (int i = 0; i < r->plan->capture_count; i++) {
    const r_capture *c = &r->plan->captures[i];
    if (!c->written) continue;
    vg_tensor value = c->has_value ? vg_plan_value(r->plan->plan, &c->after) : (vg_tensor){0};
    r_hold(c->cell, &value);
  }
  SEXP effects = VECTOR_ELT(r->entry, EFFECTS);
  for (R_xlen_t i = 0; i < XLENGTH(effects); i++) {
    SEXP effect = VECTOR_ELT(effects, i), value = PROTECT(build(r, VECTOR_ELT(effect, 2), false));
    Rf_defineVar(VECTOR_ELT(effect, 1), value, VECTOR_ELT(effect, 0));
    UNPROTECT(1);
  }
}

// Null if a guard ends the run.
static SEXP run(void *context) {
  replay *r = context;
  bind_captures(r);
  if (!vg_plan_run(r->plan->plan, run_host_step, r)) return R_NilValue;
  // Reading the result starts the work too, and then one submission holds both.
  if (r->plan->plan->on_gpu_alone && !r->gives_arrays) vg_backends[VG_GPU]->start_if_idle();
  SEXP recipe = VECTOR_ELT(r->entry, RESULT);
  const bool may_recur = XLENGTH(VECTOR_ELT(r->entry, EFFECTS)) > 0 ||
                         VECTOR_ELT(recipe, PARTS) != R_NilValue ||
                         VECTOR_ELT(recipe, ATTRIBUTES) != R_NilValue;
  r->tensors = PROTECT(may_recur ? Rf_allocVector(VECSXP, r->plan->result_count) : R_NilValue);
  apply_effects(r);
  r->plan->replays++;
  SEXP result = build(r, recipe, r->gives_arrays);
  UNPROTECT(1);
  return result;
}

static void forget_sources(const replay *r) {
  for (R_xlen_t i = 0; i < XLENGTH(r->sources); i++) SET_VECTOR_ELT(r->sources, i, R_NilValue);
}

static void finish_run(void *context) {
  const replay *r = context;
  r->plan->running = false;
  forget_sources(r);
  vg_scope_release();
}

static bool fits(const replay *r, SEXP arguments) {
  int inputs = 0;
  return r_matches(VECTOR_ELT(r->entry, SIGNATURE), arguments, r->sources, &inputs) &&
         !r_first_failure(VECTOR_ELT(r->entry, VALUE_WATCHES)) && captures_hold(r);
}

// A profile is to show the plan's kernels, so there a routine audit waits.
static bool is_audit_due(const r_plan *plan) {
  return plan->next_audit == 0 || (!vg_profiling && plan->replays + 2 >= plan->next_audit);
}

static replay replay_of(SEXP entry, bool gives_arrays) {
  SEXP pointer = VECTOR_ELT(entry, POINTER), lists = R_ExternalPtrProtected(pointer);
  return (replay){
      r_plan_of(pointer), entry,     VECTOR_ELT(lists, R_SOURCES), VECTOR_ELT(lists, R_HOST_CALLS),
      gives_arrays,       R_NilValue};
}

static void move_to_front(SEXP plans, R_xlen_t i) {
  SEXP entry = VECTOR_ELT(plans, i);
  for (; i > 0; i--) SET_VECTOR_ELT(plans, i, VECTOR_ELT(plans, i - 1));
  SET_VECTOR_ELT(plans, 0, entry);
}

// Runs the first of the plans that fits, and moves it to the front of their list. Otherwise the
// result is null. `*entry` becomes the plan that ran, or one that an audit may confirm.
static SEXP replay_first_fit(SEXP plans, SEXP arguments, bool gives_arrays, SEXP *entry) {
  for (R_xlen_t i = 0; i < Rf_xlength(plans); i++) {
    SEXP pointer = VECTOR_ELT(VECTOR_ELT(plans, i), POINTER);
    if (!r_plan_of(pointer) || r_plan_of(pointer)->running) continue;
    replay r = replay_of(VECTOR_ELT(plans, i), gives_arrays);
    const bool may_fit = fits(&r, arguments);
    const bool does_fit = may_fit && !r_first_failure(VECTOR_ELT(r.entry, NAME_WATCHES));
    if (does_fit || (may_fit && *entry == R_NilValue)) *entry = r.entry;
    if (does_fit && !is_audit_due(r.plan)) {
      move_to_front(plans, i);
      r.plan->running = true;
      return R_ExecWithCleanup(run, &r, finish_run, &r);
    }
    forget_sources(&r);
    if (does_fit) break;
  }
  return NULL;
}

SEXP r_replay_guarded(SEXP plans, SEXP arguments, bool may_fail, bool *needs_audit) {
  for (R_xlen_t i = 0; i < Rf_xlength(plans); i++) {
    r_plan *plan = r_plan_of(VECTOR_ELT(VECTOR_ELT(plans, i), POINTER));
    if (!plan || plan->running) continue;
    if (plan->plan->may_fail && !may_fail) break;
    replay r = replay_of(VECTOR_ELT(plans, i), true);
    if (!fits(&r, arguments)) {
      forget_sources(&r);
      continue;
    }
    const bool is_in_doubt = r_first_failure(VECTOR_ELT(r.entry, NAME_WATCHES));
    const double start = vg_seconds();
    plan->running = true;
    SEXP result = R_ExecWithCleanup(run, &r, finish_run, &r);
    if (result == R_NilValue) continue;
    move_to_front(plans, i);
    *needs_audit = is_in_doubt || plan->seconds_to_audit <= 0;
    if (!*needs_audit && !vg_profiling) plan->seconds_to_audit -= vg_seconds() - start;
    return result;
  }
  return R_NilValue;
}

// The environment with the plans of a compiled function, or NULL if it may not replay now.
static SEXP work_of(SEXP cache) {
  static SEXP work;
  if (!work) work = Rf_install(".work");
  return r_recording || r_reference_mode ? R_NilValue : r_member(cache, work);
}

static SEXP plans_in(SEXP work) {
  static SEXP plans;
  if (!plans) plans = Rf_install("plans");
  return work == R_NilValue ? work : r_field(work, plans);
}

// Sets `outcome` in the package's state. Without a replay it gives a plan to audit, or NULL.
SEXP call_replay(SEXP tape, SEXP cache, SEXP arguments, SEXP state) {
  static SEXP outcome, has_replayed;
  if (!outcome) {
    outcome = Rf_install("outcome");
    has_replayed = Rf_install("has_replayed");
  }
  const bool is_eager = tape != R_NilValue || r_is_observed;
  SEXP work = PROTECT(is_eager ? R_NilValue : work_of(cache)), entry = R_NilValue;
  SEXP replayed = replay_first_fit(PROTECT(plans_in(work)), arguments, false, &entry);
  SEXP result = PROTECT(replayed ? replayed : entry);
  if (replayed) Rf_defineVar(has_replayed, Rf_ScalarLogical(TRUE), work);
  SEXP code = PROTECT(replayed ? VECTOR_ELT(entry, OUTCOME) : Rf_ScalarInteger(NOT_REPLAYED));
  Rf_defineVar(outcome, code, state);
  UNPROTECT(4);
  return result;
}

SEXP r_replay_on_array(SEXP cache, SEXP x, r_placement placement) {
  SEXP plans = plans_in(work_of(cache)), entry = R_NilValue;
  if (plans == R_NilValue) return R_NilValue;
  PROTECT(plans);
  vg_tensor value = r_upload(x, placement, NULL, "x");
  SEXP arguments = PROTECT(Rf_allocVector(VECSXP, 1));
  SET_VECTOR_ELT(arguments, 0, r_finish_private(value));
  SEXP result = replay_first_fit(plans, arguments, true, &entry);
  r_recycle(VECTOR_ELT(arguments, 0));
  UNPROTECT(2);
  return result ? result : R_NilValue;
}
