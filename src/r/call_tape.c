// The tape's bookkeeping. The walk and every rule are in R; R's allocator is what an eager step
// spends most time in, so the lists are filled here.
#include <string.h>

#include "core/ops.h"
#include "r/entry_points.h"
#include "r/gradient.h"
#include "r/gradient_parts.h"
#include "r/recorder.h"

// A tape is a list of its entries and two counts. Positions count from 1 over every entry ever
// recorded, and the first SPENT of them have been dropped.
enum { ENTRIES, COUNTS };
enum { SIZE, SPENT };
// An entry is a parameter, or a list of these for an op.
enum { RULE, SAVED, NEEDS, LINKS, ENTRY_FIELDS };
// What an input needs: no gradient, one of its own dtype, or, as a parameter of halves, one in f32.
enum { NO_GRADIENT, GRADIENT, WIDE_GRADIENT };
// A walk is a list of the entries, their gradients so far, the count of spent positions, the scale
// on the loss or NULL, and each entry's pile of gradient parts once there is any.
enum { WALK_ENTRIES, WALK_GRADIENTS, WALK_SPENT, WALK_SCALE, WALK_PILES, WALK_FIELDS };

// Where an input's gradient goes, and what it must look like.
typedef struct {
  int32_t position, dim[VG_MAX_RANK];
  uint8_t rank, device, dtype;
} link;

static int *counts_of(SEXP tape) { return INTEGER(VECTOR_ELT(tape, COUNTS)); }

SEXP call_new_tape(void) {
  SEXP tape = PROTECT(Rf_allocVector(VECSXP, 2));
  memset(INTEGER(SET_VECTOR_ELT(tape, COUNTS, Rf_allocVector(INTSXP, 2))), 0, 2 * sizeof(int));
  UNPROTECT(1);
  return tape;
}

static int append(SEXP tape, SEXP entry) {
  int *counts = counts_of(tape), used = counts[SIZE] - counts[SPENT];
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

// 0 if `x` needs no gradient. A result of another tape is a constant on this one, and a parameter
// joins the tape when it is first used.
static int position_on(SEXP tape, SEXP x) {
  if (!r_is_tensor(x)) return 0;
  SEXP pointer = r_pointer_of(x);
  r_cell *cell = R_ExternalPtrAddr(pointer);
  if (!cell->requires_grad) return 0;
  if (cell->entry) return R_ExternalPtrProtected(pointer) == tape ? cell->entry : 0;
  const int *counts = counts_of(tape);
  int hint = cell->last_position;
  bool present = hint > counts[SPENT] && hint <= counts[SIZE] &&
                 VECTOR_ELT(VECTOR_ELT(tape, ENTRIES), hint - counts[SPENT] - 1) == x;
  if (!present) cell->last_position = append(tape, x);
  return cell->last_position;
}

static link link_to(int position, const vg_tensor *x) {
  link l = {position, {0}, (uint8_t)x->shape.rank, vg_device_of(x), x->dtype};
  for (int i = 0; i < VG_MAX_RANK; i++) l.dim[i] = (int32_t)x->shape.dim[i];
  return l;
}

// The list, with each tensor replaced by a new one of the same value that later changes spare.
static SEXP snapshot(SEXP list) {
  SEXP copy = PROTECT(Rf_shallow_duplicate(list));
  for (R_xlen_t i = 0; i < Rf_xlength(copy); i++) {
    if (!r_is_tensor(VECTOR_ELT(copy, i))) continue;
    vg_tensor value = r_value(VECTOR_ELT(copy, i));
    int source = r_is_fed(VECTOR_ELT(copy, i)) ? r_cell_of(VECTOR_ELT(copy, i))->source : 0;
    r_cell_of(SET_VECTOR_ELT(copy, i, r_wrap_private(&value)))->source = source;
  }
  UNPROTECT(1);
  return copy;
}

SEXP call_record(SEXP out, SEXP tape, SEXP rule, SEXP inputs, SEXP saved) {
  R_xlen_t count = XLENGTH(inputs), first = 0;
  while (first < count && !position_on(tape, VECTOR_ELT(inputs, first))) first++;
  if (first == count) return out;
  SEXP entry = PROTECT(Rf_allocVector(VECSXP, ENTRY_FIELDS));
  SET_VECTOR_ELT(entry, RULE, rule);
  SET_VECTOR_ELT(entry, SAVED, snapshot(saved));
  int *needs = INTEGER(SET_VECTOR_ELT(entry, NEEDS, Rf_allocVector(INTSXP, count)));
  link *links = (link *)RAW(
      SET_VECTOR_ELT(entry, LINKS, Rf_allocVector(RAWSXP, count * (R_xlen_t)sizeof(link))));
  for (R_xlen_t i = 0; i < count; i++) {
    int position = position_on(tape, VECTOR_ELT(inputs, i));
    needs[i] = position ? GRADIENT : NO_GRADIENT;
    if (!position) continue;
    vg_tensor input = r_value(VECTOR_ELT(inputs, i));
    if (vg_is_half(input.dtype) && !r_cell_of(VECTOR_ELT(inputs, i))->entry) {
      needs[i] = WIDE_GRADIENT;
      input.dtype = VG_F32;
    }
    links[i] = link_to(position, &input);
  }
  r_cell *result = r_cell_of(out);
  result->entry = append(tape, entry);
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
  return Rf_ScalarLogical(!entry || (R_ExternalPtrProtected(r_pointer_of(x)) == tape &&
                                     entry > counts_of(tape)[SPENT]));
}

// How many entries were ever recorded, and how many of those are spent.
SEXP call_tape_counts(SEXP tape) { return Rf_duplicate(VECTOR_ELT(tape, COUNTS)); }

static __attribute__((noreturn)) void fail_spent(void) {
  vg_fail(VG_VALUE_ERROR, "The tape is spent: backward() has freed what it saved. Pass `retain = "
                          "TRUE` to all but the last call.");
}

// The gradients reach as far as the loss, whose own is 1 or the scale. Unless retained, the tape is
// now spent.
SEXP call_start_walk(SEXP loss, SEXP retain) {
  vg_tensor value = r_value(loss);
  if (vg_count(&value) != 1) {
    vg_fail(VG_SHAPE_ERROR, "`loss` must be 1 x 1, not %s. Reduce it with ag_sum() or ag_mean().",
            vg_format_shape(&value.shape).text);
  }
  if (!r_cell_of(loss)->entry) {
    vg_fail(VG_VALUE_ERROR, "`loss` was not recorded. Compute it inside with_grad_tape(), from at "
                            "least one parameter.");
  }
  if (r_recording && r_cell_of(loss)->capture) {
    vg_fail(
        VG_COMPILE_ERROR,
        "`loss` comes from a tape outside the compiled function. Move with_grad_tape() inside it.");
  }
  SEXP tape = R_ExternalPtrProtected(r_pointer_of(loss));
  int *counts = counts_of(tape), last = r_cell_of(loss)->entry - counts[SPENT];
  if (last < 1) fail_spent();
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
    const link *l = (const link *)RAW(VECTOR_ELT(entry, LINKS)) + i;
    if (l->position <= spent) fail_spent();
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
