#include "r/recorder.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"

int r_recording;
static SEXP active; // the external pointer of the plan being recorded

r_plan *r_plan_of(SEXP pointer) { return R_ExternalPtrAddr(pointer); }

static SEXP plan_list(SEXP pointer, int which) {
  return VECTOR_ELT(R_ExternalPtrProtected(pointer), which);
}

static void store(int which, int position, SEXP value) {
  SEXP list = plan_list(active, which);
  if (position >= XLENGTH(list)) {
    PROTECT(value);
    list = SET_VECTOR_ELT(R_ExternalPtrProtected(active), which,
                          Rf_xlengthgets(list, 2 * (R_xlen_t)position + 8));
    UNPROTECT(1);
  }
  SET_VECTOR_ELT(list, position, value);
}

SEXP call_free_plan(SEXP pointer) {
  r_plan *p = r_plan_of(pointer);
  if (p && !p->running) R_RunWeakRefFinalizer(p->finalizer.reference);
  return R_NilValue;
}

static void finalize(SEXP pointer) {
  r_plan *p = r_plan_of(pointer);
  if (!p) return;
  r_forget_finalizer(&p->finalizer);
  if (p->plan) vg_plan_free(p->plan);
  free(p->captures);
  free(p->results);
  free(p);
  R_ClearExternalPtr(pointer);
  R_SetExternalPtrProtected(pointer, R_NilValue);
}

// The caller keeps the result alive until it has stopped the recording.
SEXP call_start_recording(void) {
  static int last_recording;
  SEXP lists = PROTECT(Rf_allocVector(VECSXP, R_PLAN_LISTS));
  for (int i = 0; i < R_PLAN_LISTS; i++) SET_VECTOR_ELT(lists, i, Rf_allocVector(VECSXP, 0));
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, lists));
  SEXP reference = R_MakeWeakRefC(pointer, R_NilValue, finalize, FALSE);
  R_SetExternalPtrAddr(pointer, vg_calloc(1, sizeof(r_plan)));
  r_add_finalizer(&r_plan_of(pointer)->finalizer, reference);
  r_plan_of(pointer)->plan = vg_plan_new();
  vg_plan_record_into(r_plan_of(pointer)->plan);
  r_recording = last_recording = last_recording % INT32_MAX + 1;
  active = pointer;
  UNPROTECT(2);
  return pointer;
}

SEXP call_stop_recording(void) {
  vg_plan_record_into(NULL);
  r_recording = 0;
  active = NULL;
  return R_NilValue;
}

// For work on tensors that the recording will never see. Gives what resumes it.
SEXP call_pause_recording(void) {
  SEXP number = Rf_ScalarInteger(r_recording);
  vg_plan_record_into(NULL);
  r_recording = 0;
  return number;
}

SEXP call_resume_recording(SEXP number) {
  r_recording = active ? Rf_asInteger(number) : 0;
  if (r_recording && !r_plan_of(active)->abandoned) vg_plan_record_into(r_plan_of(active)->plan);
  return R_NilValue;
}

static void add_capture(SEXP tensor, bool reading, int argument) {
  r_plan *p = r_plan_of(active);
  r_cell *cell = r_cell_of(tensor);
  p->captures = vg_grow(p->captures, &p->capture_capacity, p->capture_count + 1, sizeof(r_capture));
  store(R_CAPTURED_TENSORS, p->capture_count, tensor);
  bool had_value = cell->value.storage != NULL;
  if (reading && had_value)
    vg_plan_admit(p->plan, &cell->value, argument ? VG_ARGUMENT : VG_CAPTURED);
  p->captures[p->capture_count++] =
      (r_capture){reading,
                  false,
                  had_value,
                  cell->requires_grad,
                  .argument = argument,
                  .cell = argument ? NULL : cell,
                  .before = cell->value,
                  .device = had_value ? vg_device_of(&cell->value) : VG_CPU};
  cell->recording = r_recording;
  cell->capture = p->capture_count;
  cell->source = 0;
}

void r_capture_cell(SEXP tensor, bool reading) { add_capture(tensor, reading, 0); }

r_capture *r_unwritten_capture(const r_cell *cell) {
  if (cell->recording != r_recording || !cell->capture) return NULL;
  r_capture *capture = &r_plan_of(active)->captures[cell->capture - 1];
  return capture->argument || capture->written ? NULL : capture;
}

void r_note_write(SEXP tensor) {
  r_cell *cell = r_cell_of(tensor);
  if (cell->recording != r_recording) r_capture_cell(tensor, false);
  if (cell->capture) r_plan_of(active)->captures[cell->capture - 1].written = true;
  cell->source = 0;
}

void r_note_constant(vg_tensor *value, SEXP array) {
  r_plan *p = r_plan_of(active);
  if (p->abandoned) return;
  vg_plan_admit(p->plan, value, VG_CONSTANT);
  if (Rf_xlength(array) == 0) return;
  const size_t size = TYPEOF(array) == REALSXP ? sizeof(double) : sizeof(int);
  vg_mix_bytes(&p->fingerprint, DATAPTR_RO(array), XLENGTH(array) * size);
}

SEXP call_abandon_recording(void) {
  if (r_recording) r_plan_of(active)->abandoned = true;
  vg_plan_record_into(NULL);
  return R_NilValue;
}

void r_refuse_read(void) {
  if (r_recording && !r_plan_of(active)->abandoned) r_call("note_tensor_read", R_NilValue);
}

// Whether a tensor was made by the recording under way, is the stand-in of an argument, or is
// older.
SEXP call_origin_of(SEXP tensor) {
  const r_cell *cell = r_cell_of(tensor);
  const bool is_known = r_recording && cell->recording == r_recording;
  if (is_known && !cell->capture) return Rf_mkString("inside");
  const bool is_argument = is_known && r_plan_of(active)->captures[cell->capture - 1].argument;
  return Rf_mkString(is_argument ? "argument" : "outside");
}

static vg_tensor feed_from(int source, r_placement placement, const vg_id_rule *rule,
                           const char *name) {
  SEXP array = VECTOR_ELT(plan_list(active, R_SOURCES), source);
  vg_shape shape = r_array_shape(array, name);
  vg_tensor value = vg_tensor_new(placement.device, placement.dtype, &shape);
  vg_node node = {VG_FEED, 1, 1, &value,
                  .feed = {source, rule != NULL, rule ? *rule : (vg_id_rule){0}}};
  snprintf(node.feed.rule.name, sizeof node.feed.rule.name, "%s", name);
  r_upload_into(&value, array, rule, name);
  if (!r_plan_of(active)->abandoned) vg_plan_add_node(r_plan_of(active)->plan, &node);
  return value;
}

vg_tensor r_feed(SEXP tensor, r_placement placement, const vg_id_rule *rule, const char *name) {
  const r_cell *cell = r_cell_of(tensor);
  if (!rule && vg_device_of(&cell->value) == placement.device &&
      cell->value.dtype == placement.dtype)
    return cell->value;
  vg_tensor value = feed_from(cell->source - 1, placement, rule, name);
  return vg_reshaped(&value, &cell->value.shape);
}

SEXP r_source_of(SEXP fed) {
  return VECTOR_ELT(plan_list(active, R_SOURCES), r_cell_of(fed)->source - 1);
}

static SEXP fed_tensor(SEXP array, r_placement placement) {
  int source = r_plan_of(active)->source_count++;
  store(R_SOURCES, source, array);
  SEXP tensor = r_finish(feed_from(source, placement, NULL, "..."));
  r_cell_of(tensor)->source = source + 1;
  return tensor;
}

// What the function gets in place of its next input, a tensor or an array.
SEXP call_record_input(SEXP x) {
  r_plan *p = r_plan_of(active);
  p->input_count++;
  if (!r_is_tensor(x))
    return fed_tensor(x,
                      (r_placement){r_defaults.device, Rf_isFactor(x) ? VG_I32 : r_defaults.dtype});
  store(R_SOURCES, p->source_count++, x);
  vg_tensor value = r_cell_of(x)->value;
  if (!value.storage) value = r_value(x);
  // Each run makes its inputs dense before it starts, so that copy stays out of the plan.
  vg_plan_record_into(NULL);
  value = vg_dense(&value);
  vg_plan_record_into(p->plan);
  SEXP stand_in = PROTECT(r_finish(value));
  r_cell_of(stand_in)->id = r_id_of(x);
  add_capture(stand_in, true, p->input_count);
  UNPROTECT(1);
  return stand_in;
}

// Every run evaluates `call` at this point. The result stands for `value`, which it gave this time.
SEXP call_record_host_call(SEXP call, SEXP value) {
  r_plan *p = r_plan_of(active);
  store(R_HOST_CALLS, p->source_count, call);
  vg_plan_add_node(p->plan, &(vg_node){VG_HOST_CALL, .feed = {.source = p->source_count}});
  return fed_tensor(value, (r_placement){VG_CPU, VG_F64});
}

// The number, from 1, under which runs return this tensor.
SEXP call_record_result(SEXP tensor) {
  r_plan *p = r_plan_of(active);
  vg_tensor value = r_value(tensor);
  p->results = vg_grow(p->results, &p->result_capacity, p->result_count + 1, sizeof(vg_tensor));
  p->results[p->result_count++] = vg_plan_keep(p->plan, &value);
  return Rf_ScalarInteger(p->result_count);
}

// Reads a tensor as f64. The plan then holds only for runs in which it has the same values.
SEXP call_record_guard(SEXP tensor) {
  r_plan *p = r_plan_of(active);
  vg_tensor value = r_value(tensor);
  const bool is_integer = value.dtype == VG_I32;
  value = vg_convert(&value, VG_CPU, VG_F64);
  vg_tensor operand[2] = {vg_dense(&value)};
  SEXP array = PROTECT(r_download(operand));
  operand[1] = r_upload(array, (r_placement){VG_CPU, VG_F64}, NULL, "x");
  if (!p->abandoned) vg_plan_add_node(p->plan, &(vg_node){VG_GUARD, 0, 2, operand, .setting = {0}});
  vg_scope_release();
  if (is_integer) array = Rf_coerceVector(array, INTSXP);
  UNPROTECT(1);
  return array;
}

static bool is_used_twice(SEXP tensor, bool written) {
  const r_plan *p = r_plan_of(active);
  const r_cell *cell = r_cell_of(tensor);
  int passed = 0;
  for (int i = 0; i < p->input_count; i++)
    passed += VECTOR_ELT(plan_list(active, R_SOURCES), i) == tensor;
  bool captured = cell->recording == r_recording && cell->capture;
  return written ? captured || passed > 1 : captured && p->captures[cell->capture - 1].written;
}

// Passes a change of a stand-in on to the argument itself.
static void settle_argument(const r_capture *capture, SEXP stand_in) {
  SEXP tensor = VECTOR_ELT(plan_list(active, R_SOURCES), capture->argument - 1);
  if (is_used_twice(tensor, capture->written)) {
    vg_fail(VG_COMPILE_ERROR, "The function changes a tensor that it reaches both as an argument "
                              "and in another way. Use it in one way only.");
  }
  if (capture->written) r_hold(r_cell_of(tensor), r_peek(stand_in));
  if (r_cell_of(stand_in)->requires_grad && !r_cell_of(stand_in)->entry)
    r_cell_of(tensor)->requires_grad = true;
}

// Passes on the changes to arguments. False if the function changed a `$requires_grad`.
SEXP call_settle_arguments(void) {
  const r_plan *p = r_plan_of(active);
  bool is_unchanged = true;
  for (int i = 0; i < p->capture_count; i++) {
    SEXP tensor = VECTOR_ELT(plan_list(active, R_CAPTURED_TENSORS), i);
    if (p->captures[i].argument) settle_argument(&p->captures[i], tensor);
    if (r_cell_of(tensor)->requires_grad != p->captures[i].required_grad) is_unchanged = false;
  }
  return Rf_ScalarLogical(is_unchanged);
}

static void finish_capture(r_plan *p, r_capture *c, SEXP tensor) {
  const vg_tensor *value = r_peek(tensor);
  c->has_value = value != NULL;
  vg_mix(&p->fingerprint, (uintptr_t)c->cell);
  vg_mix(&p->fingerprint, c->read | c->written << 1 | c->has_value << 2);
  if (!c->written || !value) return;
  c->after = c->read && c->had_value ? vg_plan_assign(p->plan, &c->before, value)
                                     : vg_plan_keep(p->plan, value);
  vg_mix_view(&p->fingerprint, &c->after);
}

// Completes the plan. Gives what is identical() for two recordings that did the same: a fingerprint
// and the host calls.
SEXP call_finish_recording(void) {
  r_plan *p = r_plan_of(active);
  SEXP tensors = plan_list(active, R_CAPTURED_TENSORS);
  for (int i = 0; i < p->capture_count; i++) {
    finish_capture(p, &p->captures[i], VECTOR_ELT(tensors, i));
    if (p->captures[i].argument) SET_VECTOR_ELT(tensors, i, R_NilValue);
  }
  for (int i = 0; i < p->result_count; i++) vg_mix_view(&p->fingerprint, &p->results[i]);
  vg_mix_plan(&p->fingerprint, p->plan);
  SET_VECTOR_ELT(R_ExternalPtrProtected(active), R_SOURCES,
                 Rf_allocVector(VECSXP, p->source_count));
  char text[17];
  snprintf(text, sizeof text, "%08x%08x", (unsigned)(p->fingerprint >> 32),
           (unsigned)p->fingerprint);
  SEXP graph = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(graph, 0, Rf_mkString(text));
  SET_VECTOR_ELT(graph, 1, plan_list(active, R_HOST_CALLS));
  UNPROTECT(1);
  return graph;
}

SEXP call_optimize_plan(SEXP pointer, SEXP skipped_passes, SEXP is_frozen) {
  vg_plan_optimize(r_plan_of(pointer)->plan, Rf_asInteger(skipped_passes),
                   Rf_asLogical(is_frozen) == TRUE);
  vg_scope_release();
  return R_NilValue;
}

// Counts these many calls as replays, and sets the number of the call that is next audited.
SEXP call_schedule_audit(SEXP pointer, SEXP confirmed, SEXP next_audit) {
  r_plan_of(pointer)->replays += Rf_asReal(confirmed);
  r_plan_of(pointer)->next_audit = Rf_asReal(next_audit);
  return R_NilValue;
}

SEXP call_describe_plan(SEXP pointer) {
  const r_plan *p = r_plan_of(pointer);
  if (!p) return R_NilValue;
  const char *names[] = {"recorded", "kernels", "stages", "bytes", "replays", ""};
  SEXP facts = Rf_mkNamed(REALSXP, names);
  double values[] = {p->plan->recorded_kernels, vg_plan_kernel_count(p->plan),
                     vg_plan_stage_count(p->plan), vg_plan_bytes(p->plan), p->replays};
  for (int i = 0; i < LENGTH(facts); i++) REAL(facts)[i] = values[i];
  return facts;
}
