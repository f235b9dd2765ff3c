// What R/grad-lost.R remembers of a tape. Few tapes have notes, and the others pay nothing.
#include "r/entry_points.h"
#include "r/host.h"

static SEXP notes_symbol(void) {
  static SEXP symbol;
  if (!symbol) symbol = Rf_install("notes");
  return symbol;
}

// An environment, which lives as long as the tape.
SEXP call_tape_notes(SEXP tape) {
  if (Rf_getAttrib(tape, notes_symbol()) == R_NilValue) {
    Rf_setAttrib(tape, notes_symbol(), PROTECT(R_NewEnv(R_EmptyEnv, FALSE, 0)));
    UNPROTECT(1);
  }
  return Rf_getAttrib(tape, notes_symbol());
}

// Makes `outer` the package's tape again.
SEXP call_leave_tape(SEXP state, SEXP outer) {
  static SEXP symbol;
  if (!symbol) symbol = Rf_install("tape");
  SEXP tape = PROTECT(r_field(state, symbol));
  Rf_defineVar(symbol, outer, state);
  if (tape != R_NilValue && Rf_getAttrib(tape, notes_symbol()) != R_NilValue)
    r_call("review_tape", tape);
  UNPROTECT(1);
  return R_NilValue;
}
