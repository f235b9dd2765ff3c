// A result of one tape is a constant on another, but a recorded gradient exists to be
// differentiated. So a tape that holds one is continued by any other that uses its results.
#include "r/entry_points.h"
#include "r/tape.h"

// A source is a list of a tape, the positions that the copies of its entries have, and their count.
enum { SOURCE_TAPE, COPIES, COPIED, SOURCE_FIELDS };
// Stands for a position that was spent, and is spent on any tape.
#define GONE (-1)

SEXP call_share_tape(SEXP tape) {
  r_tape_counts(tape)[IS_SHARED] = true;
  return tape;
}

bool r_is_continued(SEXP result) {
  const int *counts = r_tape_counts(r_tape_of(result));
  return counts[IS_SHARED] && r_cell_of(result)->entry > counts[SPENT];
}

static SEXP source_for(SEXP tape, SEXP other) {
  for (SEXP rest = VECTOR_ELT(tape, SOURCES); rest != R_NilValue; rest = CDR(rest))
    if (VECTOR_ELT(CAR(rest), SOURCE_TAPE) == other) return CAR(rest);
  SEXP source = PROTECT(Rf_allocVector(VECSXP, SOURCE_FIELDS));
  SET_VECTOR_ELT(source, SOURCE_TAPE, other);
  SET_VECTOR_ELT(source, COPIES, Rf_allocVector(INTSXP, 0));
  SET_VECTOR_ELT(source, COPIED, Rf_allocVector(INTSXP, 1));
  INTEGER(VECTOR_ELT(source, COPIED))[0] = 0;
  SET_VECTOR_ELT(tape, SOURCES, Rf_cons(source, VECTOR_ELT(tape, SOURCES)));
  UNPROTECT(1);
  return source;
}

static int moved(int position, const int *copies) {
  return position > 0 ? copies[position - 1] : position;
}

static SEXP copy_of_entry(SEXP entry, const int *copies) {
  if (TYPEOF(entry) == ENVSXP) return entry;
  SEXP copy = PROTECT(Rf_shallow_duplicate(entry));
  SET_VECTOR_ELT(copy, LINKS, Rf_duplicate(VECTOR_ELT(entry, LINKS)));
  for (R_xlen_t i = 0; i < XLENGTH(VECTOR_ELT(entry, NEEDS)); i++) {
    if (INTEGER_ELT(VECTOR_ELT(entry, NEEDS), i))
      r_links_of(copy)[i].position = moved(r_links_of(copy)[i].position, copies);
  }
  SEXP saved = SET_VECTOR_ELT(copy, SAVED, Rf_shallow_duplicate(VECTOR_ELT(entry, SAVED)));
  for (R_xlen_t i = 0; i < Rf_xlength(saved); i++) {
    SEXP x = VECTOR_ELT(saved, i);
    if (r_is_tensor(x))
      SET_VECTOR_ELT(saved, i, r_snapshot(x, r_wrap_private, moved(r_cell_of(x)->origin, copies)));
  }
  UNPROTECT(1);
  return copy;
}

int r_continue_on(SEXP tape, SEXP result) {
  r_require_recorded_here(result, "A recorded gradient");
  SEXP other = r_tape_of(result), source = source_for(tape, other);
  const int last = r_cell_of(result)->entry;
  if (XLENGTH(VECTOR_ELT(source, COPIES)) < last) {
    const R_xlen_t room = 2 * (R_xlen_t)r_tape_counts(other)[SIZE];
    SET_VECTOR_ELT(source, COPIES, Rf_xlengthgets(VECTOR_ELT(source, COPIES), room));
  }
  int *copies = INTEGER(VECTOR_ELT(source, COPIES)), *copied = INTEGER(VECTOR_ELT(source, COPIED));
  for (; *copied < last; ++*copied) {
    SEXP entry = r_entry_at(other, *copied + 1);
    copies[*copied] = entry == R_NilValue ? GONE : r_tape_counts(tape)[SIZE] + 1;
    if (entry == R_NilValue) continue;
    r_tape_append(tape, PROTECT(copy_of_entry(entry, copies)));
    UNPROTECT(1);
  }
  return copies[last - 1];
}
