// The entry points that run a compiled function's plan.
#include "core/backend.h"
#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/guards.h"
#include "r/recorder.h"

// A cached plan is a list of these; R/compile.R builds it.
enum { POINTER, SIGNATURE, WATCHES, EFFECTS, RESULT };
// A result's recipe is a list: its kind, then a fixed value; a number and labels; or a list with
// the right attributes and its elements' recipes.
enum { FIXED, TENSOR, LIST };

typedef struct {
  r_plan *plan;
  SEXP entry, sources, host_calls;
  bool gives_arrays; // in place of new tensors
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

static SEXP build_result(const replay *r, SEXP recipe) {
  int kind = INTEGER_ELT(VECTOR_ELT(recipe, 0), 0);
  if (kind == FIXED) return VECTOR_ELT(recipe, 1);
  SEXP parts = VECTOR_ELT(recipe, 2), result;
  if (kind == TENSOR) {
    vg_tensor value =
        vg_plan_value(r->plan->plan, &r->plan->results[Rf_asInteger(VECTOR_ELT(recipe, 1)) - 1]);
    if (r->gives_arrays) return r_download(&value);
    result = PROTECT(r_wrap(&value));
    for (; parts != R_NilValue; parts = CDR(parts)) Rf_defineVar(TAG(parts), CAR(parts), result);
  } else {
    result = PROTECT(Rf_shallow_duplicate(VECTOR_ELT(recipe, 1)));
    for (R_xlen_t i = 0; i < XLENGTH(parts); i++)
      SET_VECTOR_ELT(result, i, build_result(r, VECTOR_ELT(parts, i)));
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
    SEXP effect = VECTOR_ELT(effects, i);
    Rf_defineVar(VECTOR_ELT(effect, 1), VECTOR_ELT(effect, 2), VECTOR_ELT(effect, 0));
  }
}

static SEXP run(void *context) {
  replay *r = context;
  bind_captures(r);
  vg_plan_run(r->plan->plan, run_host_step, r);
  // Reading the result starts the work too, and then one submission holds both.
  if (r->plan->plan->on_gpu_alone && !r->gives_arrays) vg_backends[VG_GPU]->start_if_idle();
  apply_effects(r);
  r->plan->replays++;
  return build_result(r, VECTOR_ELT(r->entry, RESULT));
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

// Runs the first of the plans that fits, and moves it to the front of their list. If none does,
// the result is null.
static SEXP replay_first_fit(SEXP plans, SEXP arguments, bool gives_arrays) {
  for (R_xlen_t i = 0; i < XLENGTH(plans); i++) {
    SEXP entry = VECTOR_ELT(plans, i), pointer = VECTOR_ELT(entry, POINTER);
    // A plan that was saved and restored has no address.
    if (!r_plan_of(pointer) || r_plan_of(pointer)->running) continue;
    SEXP lists = R_ExternalPtrProtected(pointer);
    replay r = {r_plan_of(pointer), entry, VECTOR_ELT(lists, R_SOURCES),
                VECTOR_ELT(lists, R_HOST_CALLS), gives_arrays};
    int inputs = 0;
    if (!r_matches(VECTOR_ELT(entry, SIGNATURE), arguments, r.sources, &inputs) ||
        !r_unchanged(VECTOR_ELT(entry, WATCHES)) || !captures_hold(&r)) {
      forget_sources(&r);
      continue;
    }
    for (; i > 0; i--) SET_VECTOR_ELT(plans, i, VECTOR_ELT(plans, i - 1));
    SET_VECTOR_ELT(plans, 0, entry);
    r.plan->running = true;
    return R_ExecWithCleanup(run, &r, finish_run, &r);
  }
  return NULL;
}

// Gives `plans` itself if none fits.
SEXP call_replay(SEXP plans, SEXP arguments) {
  SEXP result = replay_first_fit(plans, arguments, false);
  return result ? result : plans;
}

// The same for one array of doubles, which is placed like `like`; with no fit the result is NULL.
// It makes no tensor that R must collect, which would be much of a small call's time.
SEXP call_replay_on_array(SEXP plans, SEXP x, SEXP like) {
  r_refuse_read();
  const vg_tensor model = r_value(like);
  vg_tensor value = r_upload(x, (r_placement){vg_device_of(&model), model.dtype}, NULL, "x");
  SEXP arguments = PROTECT(Rf_allocVector(VECSXP, 1));
  SET_VECTOR_ELT(arguments, 0, r_finish_private(value));
  SEXP result = replay_first_fit(plans, arguments, true);
  r_recycle(VECTOR_ELT(arguments, 0));
  UNPROTECT(1);
  return result ? result : R_NilValue;
}
