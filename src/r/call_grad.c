// The books for ag_grad(): the part of a tape that lies between some inputs and an output.
#include "core/ops.h"
#include "r/entry_points.h"
#include "r/gradient_parts.h"
#include "r/tape.h"

SEXP call_tape_of(SEXP output) {
  r_require_recorded_here(output, "output");
  return r_tape_of(output);
}

// For each position up to `last`, the number of the input that it holds, or 0. A parameter is on a
// tape more than once if an inner tape used it in between.
static SEXP find_inputs(SEXP tape, int last, SEXP inputs, const int *positions) {
  const int spent = r_tape_counts(tape)[SPENT], count = LENGTH(inputs);
  SEXP found = PROTECT(Rf_allocVector(INTSXP, last - spent));
  // A parameter's cell has no other use for `origin`.
  for (int i = 0; i < count; i++)
    if (!positions[i]) r_cell_of(VECTOR_ELT(inputs, i))->origin = i + 1;
  for (int at = 0; at < last - spent; at++) {
    SEXP entry = r_entry_at(tape, spent + at + 1);
    INTEGER(found)[at] = TYPEOF(entry) == ENVSXP ? r_cell_of(entry)->origin : 0;
  }
  for (int i = 0; i < count; i++) {
    r_cell_of(VECTOR_ELT(inputs, i))->origin = 0;
    if (positions[i] > spent && positions[i] <= last)
      INTEGER(found)[positions[i] - spent - 1] = i + 1;
  }
  UNPROTECT(1);
  return found;
}

static bool leads_on(SEXP entry, R_xlen_t i, const bool *leads, int spent, bool lost) {
  if (!INTEGER_ELT(VECTOR_ELT(entry, NEEDS), i)) return false;
  const int position = r_links_of(entry)[i].position;
  return position > spent ? leads[position - spent - 1] : lost;
}

static R_xlen_t input_count(SEXP entry) {
  return TYPEOF(entry) == ENVSXP ? 0 : XLENGTH(VECTOR_ELT(entry, NEEDS));
}

// The entries on a path from an input to the last, with needs only along such paths; NULL for the
// others. `lost` is whether an input may lie among the spent positions.
static SEXP entries_between(SEXP tape, SEXP found, bool lost) {
  const int spent = r_tape_counts(tape)[SPENT], count = LENGTH(found);
  bool *leads = (bool *)R_alloc(count, sizeof(bool));
  for (int at = 0; at < count; at++) {
    SEXP entry = r_entry_at(tape, spent + at + 1);
    leads[at] = INTEGER(found)[at] != 0;
    for (R_xlen_t i = 0; i < input_count(entry) && !leads[at]; i++)
      leads[at] = leads_on(entry, i, leads, spent, lost);
  }
  SEXP between = PROTECT(Rf_allocVector(VECSXP, count));
  if (leads[count - 1]) SET_VECTOR_ELT(between, count - 1, r_entry_at(tape, spent + count));
  for (int at = count - 1; at >= 0; at--) {
    SEXP entry = VECTOR_ELT(between, at);
    if (TYPEOF(entry) != VECSXP) continue;
    SEXP copy = SET_VECTOR_ELT(between, at, Rf_shallow_duplicate(entry));
    SEXP needs = SET_VECTOR_ELT(copy, NEEDS, Rf_duplicate(VECTOR_ELT(entry, NEEDS)));
    for (R_xlen_t i = 0; i < XLENGTH(needs); i++) {
      if (!leads_on(entry, i, leads, spent, lost)) {
        INTEGER(needs)[i] = NO_GRADIENT;
        continue;
      }
      const int position = r_links_of(entry)[i].position;
      if (position <= spent) r_fail_spent();
      SET_VECTOR_ELT(between, position - spent - 1, r_entry_at(tape, position));
    }
  }
  UNPROTECT(1);
  return between;
}

// Gives a walk, and for each of its entries the number of the input that it is, or 0. The inputs
// are distinct, and each is a parameter or a recorded result. With a `seed`, the walk is ready for
// call_propagate().
SEXP call_start_grad(SEXP tape, SEXP output, SEXP inputs, SEXP seed) {
  const int last = r_position_on(tape, output), spent = r_tape_counts(tape)[SPENT];
  if (last <= spent) r_fail_spent();
  int *positions = (int *)R_alloc(XLENGTH(inputs), sizeof(int));
  bool lost = false;
  for (R_xlen_t i = 0; i < XLENGTH(inputs); i++) {
    SEXP input = VECTOR_ELT(inputs, i);
    positions[i] = r_cell_of(input)->entry ? r_position_on(tape, input) : 0;
    if (r_cell_of(input)->entry && !positions[i]) {
      vg_fail(VG_VALUE_ERROR, "One of `inputs` is a result of another tape than `output` is, and "
                              "so a constant to it. Compute both inside one with_grad_tape().");
    }
    lost = lost || positions[i] <= spent;
  }
  SEXP both = PROTECT(Rf_allocVector(VECSXP, 2));
  SEXP walk = SET_VECTOR_ELT(both, 0, Rf_allocVector(VECSXP, WALK_FIELDS));
  SEXP found = SET_VECTOR_ELT(both, 1, find_inputs(tape, last, inputs, positions));
  SET_VECTOR_ELT(walk, WALK_ENTRIES, entries_between(tape, found, lost));
  SET_VECTOR_ELT(walk, WALK_SPENT, Rf_ScalarInteger(spent));
  SEXP gradients = SET_VECTOR_ELT(walk, WALK_GRADIENTS, Rf_allocVector(VECSXP, last - spent));
  if (seed != R_NilValue) {
    const vg_tensor value = r_value(seed);
    SET_VECTOR_ELT(gradients, last - spent - 1, r_wrap_private(&value));
  }
  UNPROTECT(1);
  return both;
}

// What an entry saved, as tensors that stand where their originals do on the tape.
SEXP call_relink(SEXP tape, SEXP saved) {
  SEXP copy = PROTECT(Rf_shallow_duplicate(saved));
  for (R_xlen_t i = 0; i < Rf_xlength(saved); i++) {
    if (!r_is_tensor(VECTOR_ELT(saved, i))) continue;
    SEXP x = SET_VECTOR_ELT(copy, i, r_snapshot(VECTOR_ELT(saved, i), r_wrap, 0));
    r_cell *cell = r_cell_of(x);
    cell->entry = r_cell_of(VECTOR_ELT(saved, i))->origin;
    cell->requires_grad = cell->entry != 0;
    if (cell->entry) R_SetExternalPtrProtected(r_pointer_of(x), tape);
  }
  UNPROTECT(1);
  return copy;
}

// Where the gradient of an entry's input goes: its position, extents, and device and dtype.
SEXP call_link(SEXP entry, SEXP index) {
  const r_link *link = r_links_of(entry) + Rf_asInteger(index) - 1;
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"position", "dim", "placement", ""}));
  SET_VECTOR_ELT(out, 0, Rf_ScalarInteger(link->position));
  SEXP dim = SET_VECTOR_ELT(out, 1, Rf_allocVector(INTSXP, link->rank));
  for (int axis = 0; axis < link->rank; axis++) INTEGER(dim)[axis] = link->dim[axis];
  SEXP placement = SET_VECTOR_ELT(out, 2, Rf_allocVector(STRSXP, 2));
  SET_STRING_ELT(placement, 0, Rf_mkChar(vg_device_names[link->device]));
  SET_STRING_ELT(placement, 1, Rf_mkChar(vg_dtype_names[link->dtype]));
  UNPROTECT(1);
  return out;
}

SEXP call_sum_to(SEXP x, SEXP extents, SEXP device, SEXP dtype) {
  const vg_shape shape = r_shape(extents);
  const vg_tensor value = r_value(x);
  return r_finish(vg_sum_to(&value, &shape, r_device(device), r_dtype(dtype)));
}

// The gradient that one or more parts add up to.
SEXP call_assemble(SEXP parts, SEXP extents, SEXP device, SEXP dtype) {
  const vg_shape shape = r_shape(extents);
  const r_placement placement = {r_device(device), r_dtype(dtype)};
  SEXP total = PROTECT(r_wrap(NULL)), pile = R_NilValue;
  PROTECT_INDEX slot;
  PROTECT_WITH_INDEX(pile, &slot);
  for (R_xlen_t i = 0; i < XLENGTH(parts); i++)
    REPROTECT(pile = r_accumulate_part(total, pile, VECTOR_ELT(parts, i), placement, &shape), slot);
  if (pile != R_NilValue) r_settle_parts(total, pile);
  UNPROTECT(2);
  return total;
}
