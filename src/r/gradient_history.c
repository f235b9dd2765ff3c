#include "r/gradient_history.h"

#include "r/entry_points.h"

// The copies, and the kinds of change.
enum { IN_GRAD, IN_RESULT };
enum { CLIPPED = 1, ASSIGNED = 2 };

// The clock ticks for each gradient that backward() gives a parameter.
static int64_t now = 1, last_for_an_optimizer;

static r_gradient_history *history_of(SEXP gradient) { return &r_cell_of(gradient)->history; }

// Unlike r_peek(), this does not make a plan depend on the answer.
static bool has_value(SEXP gradient) { return r_cell_of(gradient)->value.storage != NULL; }

void r_note_new_gradient(SEXP total, SEXP gradient) {
  r_gradient_history *history = history_of(total);
  history_of(gradient)->since = ++now;
  if (history->has_optimizer) last_for_an_optimizer = now;
  history->lacks[IN_RESULT] = 0;
  if (has_value(total)) return;
  history->since = now;
  history->lacks[IN_GRAD] = 0;
}

// `totals` is a list of the `$grad` of each of an optimizer's parameters.
SEXP call_adopt_gradients(SEXP totals) {
  for (R_xlen_t i = 0; i < XLENGTH(totals); i++) {
    r_gradient_history *history = history_of(VECTOR_ELT(totals, i));
    history->has_optimizer = true;
    history->reviewed = now;
  }
  return R_NilValue;
}

// `changed` is a parameter's `$grad`, which is `total`, or its gradient in a result of backward().
SEXP call_note_edit(SEXP total, SEXP changed, SEXP is_clipping) {
  if (!r_is_tensor(total)) return R_NilValue;
  r_gradient_history *history = history_of(total);
  const int copy = changed == total ? IN_GRAD : IN_RESULT;
  // `$grad` was cleared since, so it is no copy of this one.
  if (history_of(changed)->since < history->since) return R_NilValue;
  const int kind = Rf_asLogical(is_clipping) == TRUE ? CLIPPED : ASSIGNED;
  const int caught_up = history->lacks[copy] & (kind == CLIPPED ? CLIPPED : CLIPPED | ASSIGNED);
  history->lacks[copy] &= ~caught_up;
  if (!caught_up) history->lacks[!copy] |= kind;
  return R_NilValue;
}

// For a step that is about to use `gradients`: NULL, or the name of what is wrong with them.
SEXP call_review_step(SEXP totals, SEXP gradients, SEXP grads) {
  const int copy = grads == R_NilValue ? IN_GRAD : IN_RESULT;
  bool has_any = false, has_any_total = false, was_used = false;
  int64_t reviewed = 0;
  int lacks = 0;
  for (R_xlen_t i = 0; i < XLENGTH(totals); i++) {
    SEXP gradient = VECTOR_ELT(gradients, i);
    r_cell *total = r_cell_of(VECTOR_ELT(totals, i));
    r_gradient_history *history = &total->history;
    // What the user has put in an environment of their own is no copy.
    if (r_is_tensor(gradient) && (copy == IN_GRAD || history_of(gradient)->since))
      lacks |= history->lacks[copy];
    has_any |= gradient != R_NilValue;
    has_any_total |= total->value.storage != NULL;
    was_used |= history->was_used;
    reviewed = vg_max(reviewed, history->reviewed);
    *history = (r_gradient_history){history->since, now, true,
                                    .was_used = history->was_used || gradient != R_NilValue};
  }
  // To clear every `$grad` before `$step(grads)` is no change of a gradient.
  if (lacks && has_any_total) return Rf_mkString(lacks & ASSIGNED ? "assigned" : "clipped");
  if (has_any) return R_NilValue;
  if (copy == IN_RESULT) return Rf_mkString("none");
  // Optimizers may take turns, and one may step when there was no backward().
  const bool is_idle = now == vg_max(reviewed, 1) || (was_used && last_for_an_optimizer > reviewed);
  return is_idle ? R_NilValue : Rf_mkString("none");
}
