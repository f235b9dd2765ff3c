// The tape's bookkeeping. The walk and every rule are in R; R's allocator is what an eager step
// spends most time in, so the lists are filled here.
#include <string.h>

#include "core/ops.h"
#include "r/entry_points.h"
#include "r/gradient.h"
#include "r/gradient_parts.h"
#include "r/recorder.h"
#include "r/tape.h"

SEXP call_new_tape(void) {
  SEXP tape = PROTECT(Rf_allocVector(VECSXP, TAPE_FIELDS));
  SET_VECTOR_ELT(tape, COUNTS, Rf_allocVector(INTSXP, COUNT_FIELDS));
  memset(r_tape_counts(tape), 0, COUNT_FIELDS * sizeof(int));
  UNPROTECT(1);
  return tape;
}

int r_tape_append(SEXP tape, SEXP entry) {
  int *counts = r_tape_counts(tape), used = counts[SIZE] - counts[SPENT];
  SEXP entries = VECTOR_ELT(tape, ENTRIES);
  if (counts[SIZE] == INT32_MAX) vg_fail(VG_MEMORY_ERROR, "The tape is full. Start a new one.");
  if (used == Rf_xlength(entries)) {
    SEXP grown = Rf_allocVector(VECSXP, vg_max(16, 2 * (int64_t)used));
    for (int i = 0; i < used; i++) SET_VECTOR_ELT(grown, i, VECTOR_ELT(entries, i));
    entries = SET_VECTOR_ELT(tape, ENTRIES, grown);
  }
  SET_VECTOR_ELT(entries, used, entry);
  return ++counts[SIZE];
}

int r_position_on(SEXP tape, SEXP x) {
  if (!r_is_tensor(x)) return 0;
  SEXP pointer = r_pointer_of(x);
  r_cell *cell = R_ExternalPtrAddr(pointer);
  if (!cell->requires_grad) return 0;
  if (cell->entry && R_ExternalPtrProtected(pointer) == tape) return cell->entry;
  if (cell->entry) return r_is_continued(x) ? r_continue_on(tape, x) : 0;
  const int *counts = r_tape_counts(tape);
  int hint = cell->last_position;
  bool present = hint > counts[SPENT] && hint <= counts[SIZE] &&
                 VECTOR_ELT(VECTOR_ELT(tape, ENTRIES), hint - counts[SPENT] - 1) == x;
  if (!present) cell->last_position = r_tape_append(tape, x);
  return cell->last_position;
}

static r_link link_to(int position, const vg_tensor *x) {
  r_link l = {position, {0}, (uint8_t)x->shape.rank, vg_device_of(x), x->dtype};
  for (int i = 0; i < VG_MAX_RANK; i++) l.dim[i] = (int32_t)x->shape.dim[i];
  return l;
}

SEXP r_snapshot(SEXP x, SEXP (*wrap)(const vg_tensor *), int origin) {
  const vg_tensor value = r_value(x);
  const int source = r_is_fed(x) ? r_cell_of(x)->source : 0;
  SEXP copy = wrap(&value);
  r_cell *cell = r_cell_of(copy);
  cell->source = source;
  cell->origin = origin;
  return copy;
}

// The list with snapshots for its tensors. That of `out` gets the position of the next entry.
static SEXP snapshots(SEXP list, SEXP tape, SEXP out) {
  SEXP copy = PROTECT(Rf_shallow_duplicate(list));
  for (int pass = 0; pass < 2; pass++) {
    for (R_xlen_t i = 0; i < Rf_xlength(list); i++) {
      SEXP x = VECTOR_ELT(list, i);
      if ((x == out) != pass || !r_is_tensor(x)) continue;
      const int origin = pass ? r_tape_counts(tape)[SIZE] + 1 : r_position_on(tape, x);
      SET_VECTOR_ELT(copy, i, r_snapshot(x, r_wrap_private, origin));
    }
  }
  UNPROTECT(1);
  return copy;
}

SEXP call_record(SEXP out, SEXP tape, SEXP row, SEXP inputs, SEXP saved) {
  R_xlen_t count = XLENGTH(inputs), first = 0;
  while (first < count && !r_position_on(tape, VECTOR_ELT(inputs, first))) first++;
  if (first == count) return out;
  SEXP entry = PROTECT(Rf_allocVector(VECSXP, ENTRY_FIELDS));
  SET_VECTOR_ELT(entry, ROW, row);
  int *needs = INTEGER(SET_VECTOR_ELT(entry, NEEDS, Rf_allocVector(INTSXP, count)));
  r_link *links = (r_link *)RAW(
      SET_VECTOR_ELT(entry, LINKS, Rf_allocVector(RAWSXP, count * (R_xlen_t)sizeof(r_link))));
  for (R_xlen_t i = 0; i < count; i++) {
    int position = r_position_on(tape, VECTOR_ELT(inputs, i));
    needs[i] = position ? GRADIENT : NO_GRADIENT;
    if (!position) continue;
    vg_tensor input = r_value(VECTOR_ELT(inputs, i));
    if (vg_is_half(input.dtype) && TYPEOF(r_entry_at(tape, position)) == ENVSXP) {
      needs[i] = WIDE_GRADIENT;
      input.dtype = VG_F32;
    }
    links[i] = link_to(position, &input);
  }
  SET_VECTOR_ELT(entry, SAVED, snapshots(saved, tape, out));
  r_cell *result = r_cell_of(out);
  result->entry = r_tape_append(tape, entry);
  result->requires_grad = true;
  R_SetExternalPtrProtected(r_pointer_of(out), tape);
  UNPROTECT(1);
  return out;
}

SEXP call_is_recorded(SEXP tensor) { return Rf_ScalarLogical(r_cell_of(tensor)->entry != 0); }

// Whether a gradient could still reach a parameter through this tensor, on this tape.
SEXP call_carries_gradient(SEXP x, SEXP tape) {
  if (!r_is_tensor(x) || !r_cell_of(x)->requires_grad) return Rf_ScalarLogical(FALSE);
  const int entry = r_cell_of(x)->entry;
  return Rf_ScalarLogical(!entry || r_is_continued(x) ||
                          (r_tape_of(x) == tape && entry > r_tape_counts(tape)[SPENT]));
}

// How many entries were ever recorded, and how many of those are spent.
SEXP call_tape_counts(SEXP tape) { return Rf_duplicate(VECTOR_ELT(tape, COUNTS)); }

void r_fail_spent(void) {
  vg_fail(VG_VALUE_ERROR, "The tape is spent: backward() has freed what it saved. Pass `retain = "
                          "TRUE` to all but the last call.");
}

void r_require_recorded_here(SEXP result, const char *name) {
  if (!r_cell_of(result)->entry) {
    vg_fail(VG_VALUE_ERROR,
            "`%s` was not recorded. Compute it inside with_grad_tape(), from at "
            "least one parameter.",
            name);
  }
  if (r_recording && r_cell_of(result)->capture) {
    vg_fail(
        VG_COMPILE_ERROR,
        "`%s` comes from a tape outside the compiled function. Move with_grad_tape() inside it.",
        name);
  }
}

// The gradients reach as far as the loss, whose own is 1 or the scale. Unless retained, the tape is
// now spent.
SEXP call_start_walk(SEXP loss, SEXP retain) {
  vg_tensor value = r_value(loss);
  if (vg_count(&value) != 1) {
    vg_fail(VG_SHAPE_ERROR, "`loss` must be 1 x 1, not %s. Reduce it with ag_sum() or ag_mean().",
            vg_format_shape(&value.shape).text);
  }
  r_require_recorded_here(loss, "loss");
  SEXP tape = r_tape_of(loss);
  int *counts = r_tape_counts(tape), last = r_cell_of(loss)->entry - counts[SPENT];
  if (last < 1) r_fail_spent();
  SEXP walk = PROTECT(Rf_allocVector(VECSXP, WALK_FIELDS));
  SET_VECTOR_ELT(walk, WALK_ENTRIES, VECTOR_ELT(tape, ENTRIES));
  SET_VECTOR_ELT(walk, WALK_SPENT, Rf_ScalarInteger(counts[SPENT]));
  SEXP gradients = SET_VECTOR_ELT(walk, WALK_GRADIENTS, Rf_allocVector(VECSXP, last));
  vg_tensor seed;
  if (r_find_loss_scale(VECTOR_ELT(tape, ENTRIES), &value, &seed)) {
    SET_VECTOR_ELT(walk, WALK_SCALE, r_wrap_private(&seed));
    seed = vg_sum_to(&seed, &value.shape, vg_device_of(&value), value.dtype);
  } else {
    seed = vg_filled(vg_device_of(&value), value.dtype, &value.shape, 1);
  }
  SET_VECTOR_ELT(gradients, last - 1, r_finish_private(seed));
  if (Rf_asLogical(retain) != TRUE) {
    SET_VECTOR_ELT(tape, ENTRIES, R_NilValue);
    counts[SPENT] = counts[SIZE];
  }
  UNPROTECT(1);
  return walk;
}

static void recycle_all(SEXP list) {
  for (R_xlen_t i = 0; i < Rf_xlength(list); i++) r_recycle(VECTOR_ELT(list, i));
}

static void add_part(SEXP walk, int target, SEXP part, r_placement placement,
                     const vg_shape *shape) {
  SEXP gradients = VECTOR_ELT(walk, WALK_GRADIENTS), piles = VECTOR_ELT(walk, WALK_PILES);
  if (piles == R_NilValue)
    piles = SET_VECTOR_ELT(walk, WALK_PILES, Rf_allocVector(VECSXP, XLENGTH(gradients)));
  SET_VECTOR_ELT(piles, target,
                 r_accumulate_part(VECTOR_ELT(gradients, target), VECTOR_ELT(piles, target), part,
                                   placement, shape));
}

// Completes the gradients below `at`, down to that of the next rule to run.
static void settle_piles(SEXP walk, int at) {
  SEXP gradients = VECTOR_ELT(walk, WALK_GRADIENTS), piles = VECTOR_ELT(walk, WALK_PILES);
  while (piles != R_NilValue && at-- > 0) {
    if (VECTOR_ELT(gradients, at) == R_NilValue) continue;
    if (VECTOR_ELT(piles, at) != R_NilValue)
      r_settle_parts(VECTOR_ELT(gradients, at), VECTOR_ELT(piles, at));
    if (TYPEOF(VECTOR_ELT(VECTOR_ELT(walk, WALK_ENTRIES), at)) != ENVSXP) return;
  }
}

// Adds what an entry's rule returned to the gradients of its inputs, and frees what the rule used.
SEXP call_propagate(SEXP walk, SEXP index, SEXP results, SEXP retain) {
  int at = Rf_asInteger(index) - 1, spent = Rf_asInteger(VECTOR_ELT(walk, WALK_SPENT));
  SEXP entry = VECTOR_ELT(VECTOR_ELT(walk, WALK_ENTRIES), at),
       gradients = VECTOR_ELT(walk, WALK_GRADIENTS);
  for (R_xlen_t i = 0; i < XLENGTH(VECTOR_ELT(entry, NEEDS)); i++) {
    if (!INTEGER_ELT(VECTOR_ELT(entry, NEEDS), i)) continue;
    const r_link *l = r_links_of(entry) + i;
    if (l->position <= spent) r_fail_spent();
    vg_shape shape = {l->rank, {0}};
    for (int axis = 0; axis < VG_MAX_RANK; axis++) shape.dim[axis] = l->dim[axis];
    int target = l->position - spent - 1;
    if (VECTOR_ELT(gradients, target) == R_NilValue) {
      bool for_user = TYPEOF(VECTOR_ELT(VECTOR_ELT(walk, WALK_ENTRIES), target)) == ENVSXP;
      SET_VECTOR_ELT(gradients, target, for_user ? r_wrap(NULL) : r_wrap_private(NULL));
    }
    if (r_is_gradient_part(VECTOR_ELT(results, i))) {
      add_part(walk, target, VECTOR_ELT(results, i), (r_placement){l->device, l->dtype}, &shape);
      continue;
    }
    r_accumulate(VECTOR_ELT(gradients, target), VECTOR_ELT(results, i),
                 (r_placement){l->device, l->dtype}, &shape);
  }
  recycle_all(results);
  r_recycle(VECTOR_ELT(gradients, at));
  SET_VECTOR_ELT(gradients, at, R_NilValue);
  if (Rf_asLogical(retain) != TRUE) {
    recycle_all(VECTOR_ELT(entry, SAVED));
    SET_VECTOR_ELT(entry, SAVED, R_NilValue);
  }
  settle_piles(walk, at);
  return R_NilValue;
}

// Returns the environment of gradients. `accessor` is the code of its bindings' functions.
SEXP call_finish_walk(SEXP walk, SEXP retain, SEXP add_to_grad, SEXP accessor) {
  SEXP entries = VECTOR_ELT(walk, WALK_ENTRIES), gradients = VECTOR_ELT(walk, WALK_GRADIENTS);
  SEXP grads = PROTECT(R_NewEnv(R_EmptyEnv, XLENGTH(gradients) > 32, 0));
  for (R_xlen_t i = 0; i < XLENGTH(entries); i++) {
    SEXP entry = VECTOR_ELT(entries, i);
    if (TYPEOF(entry) == VECSXP && Rf_asLogical(retain) != TRUE)
      recycle_all(VECTOR_ELT(entry, SAVED));
    if (TYPEOF(entry) != ENVSXP || i >= XLENGTH(gradients) ||
        VECTOR_ELT(gradients, i) == R_NilValue)
      continue;
    if (VECTOR_ELT(walk, WALK_SCALE) != R_NilValue)
      r_unscale(VECTOR_ELT(gradients, i), VECTOR_ELT(walk, WALK_SCALE));
    if (Rf_asLogical(add_to_grad) == TRUE) r_add_to_grad(entry, VECTOR_ELT(gradients, i));
    r_bind_gradient(grads, entry, VECTOR_ELT(gradients, i), accessor);
  }
  r_recycle(VECTOR_ELT(walk, WALK_SCALE));
  UNPROTECT(1);
  return grads;
}
