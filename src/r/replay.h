#ifndef VG_R_REPLAY_H
#define VG_R_REPLAY_H

#include "r/operand.h"

// Runs the first of an objective's plans that fits and passes its guards, and moves it to the front
// of their list. Gives its result with arrays for tensors, or else NULL. Unless `may_fail`, it goes
// no further than a plan that could raise an error.
SEXP r_replay_guarded(SEXP plans, SEXP arguments, bool may_fail, bool *needs_audit);
// Replays a compiled function on one array, and gives arrays for tensors; or NULL if no plan fits.
// It makes no tensor that R must collect, which would be much of a small call's time.
SEXP r_replay_on_array(SEXP cache, SEXP x, r_placement placement);

#endif
