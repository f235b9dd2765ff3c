// Entry points that only the tests use.
#include "core/faults.h"
#include "r/entry_points.h"
#include "r/host.h"
#include "gpu/gpu.h"

// Sets the countdown of a kind of event, and returns what was left of the earlier one.
SEXP call_inject_fault(SEXP site, SEXP countdown) {
  static const char *const names[VG_FAULT_SITE_COUNT] = {"allocation", "submit", "wait"};
  int *place = &vg_fault_countdown[r_position_of(site, names, VG_FAULT_SITE_COUNT, "fault")];
  int left = *place;
  *place = Rf_asInteger(countdown);
  return Rf_ScalarInteger(left);
}

SEXP call_validation_messages(void) {
  const char *text;
  return vg_gpu_validation_messages(&text) > 0 ? Rf_mkString(text) : Rf_allocVector(STRSXP, 0);
}

SEXP call_cached_pipeline_bytes(SEXP path) {
  return Rf_ScalarReal((double)vg_gpu_cached_bytes(Rf_translateChar(Rf_asChar(path))));
}
