// The R side of a recording: which tensors the function took from outside, which it changed, and
// which R arrays feed the plan.
#ifndef VG_R_RECORDER_H
#define VG_R_RECORDER_H

#include "plan/plan.h"
#include "r/operand.h"

// A tensor that existed before the recording, or stands for an argument.
typedef struct {
  bool read; // before it was written, so `before` must hold for a replay
  bool written, had_value, required_grad;
  bool has_value;            // at the end
  int argument;              // its place among the inputs, from 1; 0 if it is no argument
  r_cell *cell;              // an argument's is set for each run
  vg_device device;          // of `before`
  vg_tensor before, after;   // layouts and slots only
  const vg_storage *streams; // of the cell, if the plan has them built in
  bool streams_were_missing; // so the plan is good for one run only
} r_capture;

typedef struct {
  vg_plan *plan;
  r_finalizer finalizer;
  r_capture *captures;
  vg_tensor *results;
  int capture_count, capture_capacity, result_count, result_capacity;
  int input_count; // the sources are the inputs, then one for each host call
  int source_count;
  uint64_t fingerprint;
  double replays, next_audit; // the latter counts calls, the recording among them; 0 is at once
  double seconds_to_audit;    // an objective's plan goes by the time that its replays take
  bool running;
  bool abandoned; // the call goes on, but nothing more is noted
} r_plan;

// The protected value of an r_plan's external pointer is a list of these lists.
enum { R_CAPTURED_TENSORS, R_SOURCES, R_HOST_CALLS, R_PLAN_LISTS };

// Numbers the recording under way, or is 0. A cell with this number is already part of it.
extern int r_recording;

r_plan *r_plan_of(SEXP pointer);
// For a cell that is not yet part of the recording.
void r_capture_cell(SEXP tensor, bool reading);
// Null unless the cell came from outside, is no argument, and still has the value that it came
// with.
r_capture *r_unwritten_capture(const r_cell *cell);
void r_note_write(SEXP tensor);
// Gives a value that no run computes its slot. `array` is what it was uploaded from, or NULL.
void r_note_constant(vg_tensor *value, SEXP array);
// The R array behind a fed tensor, as this placement. A rule makes it checked ids.
vg_tensor r_feed(SEXP tensor, r_placement placement, const vg_id_rule *rule, const char *name);
// The R array itself.
SEXP r_source_of(SEXP fed);
// During a recording this fails, or else the recording is abandoned.
void r_refuse_read(void);

#endif
