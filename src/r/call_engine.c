// The parts of serving that would be most of a call's time in R.
#include "r/array.h"
#include "r/entry_points.h"
#include "r/object.h"
#include "r/replay.h"

// A runner's `usual` is a list of these; R/inference.R builds it.
enum { EXTENTS, CACHE, LIKE, ANCHOR };

static r_placement placement_of(SEXP tensor) { return r_promote(&tensor, 1); }

static bool has_extents(SEXP x, SEXP extents) {
  if (Rf_isObject(x) || (TYPEOF(x) != REALSXP && TYPEOF(x) != INTSXP)) return false;
  SEXP own = Rf_getAttrib(x, R_DimSymbol);
  if (own != R_NilValue) return R_compute_identical(own, extents, 0);
  return XLENGTH(extents) == 2 && INTEGER(extents)[0] == XLENGTH(x) && INTEGER(extents)[1] == 1;
}

static void add_to_totals(SEXP engine, double samples, double seconds) {
  static SEXP name;
  if (!name) name = Rf_install(".totals");
  SEXP totals = r_field(engine, name);
  if (TYPEOF(totals) != REALSXP || XLENGTH(totals) != 3) return;
  if (MAYBE_SHARED(totals)) {
    totals = PROTECT(Rf_duplicate(totals));
    Rf_defineVar(name, totals, engine);
    UNPROTECT(1);
  }
  REAL(totals)[0] += samples;
  REAL(totals)[1] += 1;
  REAL(totals)[2] += seconds;
}

// NULL unless `x` is like the last input, and the engine's device and dtype are the defaults.
SEXP call_serve_again(SEXP engine, SEXP x) {
  static SEXP runner_name, usual_name;
  if (!runner_name) {
    runner_name = Rf_install(".runner");
    usual_name = Rf_install("usual");
  }
  const double began = vg_seconds();
  SEXP runner = r_member(engine, runner_name);
  SEXP usual = TYPEOF(runner) == ENVSXP ? r_field(runner, usual_name) : R_NilValue;
  if (usual == R_NilValue || !has_extents(x, VECTOR_ELT(usual, EXTENTS))) return R_NilValue;
  const r_placement own = placement_of(VECTOR_ELT(usual, ANCHOR));
  if (own.device != r_defaults.device || own.dtype != r_defaults.dtype) return R_NilValue;
  SEXP extents = VECTOR_ELT(PROTECT(usual), EXTENTS);
  SEXP out = PROTECT(
      r_replay_on_array(VECTOR_ELT(usual, CACHE), x, placement_of(VECTOR_ELT(usual, LIKE))));
  if (out != R_NilValue)
    add_to_totals(engine, INTEGER(extents)[XLENGTH(extents) - 1], vg_seconds() - began);
  UNPROTECT(2);
  return out;
}

SEXP call_join_doubles(SEXP arrays) { return r_joined_doubles(arrays); }
