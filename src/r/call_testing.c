// Entry points that only the tests use.
#include <stdlib.h>

#include "core/faults.h"
#include "gpu/cache_file.h"
#include "gpu/gpu.h"
#include "gpu/hazards.h"
#include "r/entry_points.h"
#include "r/host.h"
#include "spirv/print.h"

// Sets the countdown of a kind of event, and returns what was left of the earlier one.
SEXP call_inject_fault(SEXP site, SEXP countdown) {
  static const char *const names[VG_FAULT_SITE_COUNT] = {"allocation", "submit", "wait"};
  int *place = &vg_fault_countdown[r_position_of(site, names, VG_FAULT_SITE_COUNT, "fault")];
  int left = *place;
  *place = Rf_asInteger(countdown);
  return Rf_ScalarInteger(left);
}

SEXP call_validation_messages(void) {
  const char *text = vg_gpu_validation_messages();
  return *text ? Rf_mkString(text) : Rf_allocVector(STRSXP, 0);
}

SEXP call_cached_pipeline_bytes(SEXP path) {
  size_t bytes = 0;
  free(gpu_cache_file_read(Rf_translateChar(Rf_asChar(path)), &bytes));
  return Rf_ScalarReal((double)bytes);
}

// Whether each of a row of commands must wait, if each touches one range of bytes.
SEXP call_waits_for(SEXP begins, SEXP ends, SEXP writes) {
  SEXP waits = Rf_allocVector(LGLSXP, LENGTH(writes));
  gpu_hazards hazards = {0};
  for (int i = 0; i < LENGTH(writes); i++) {
    const gpu_access next = {(uint64_t)REAL(begins)[i], (uint64_t)REAL(ends)[i],
                             LOGICAL(writes)[i]};
    LOGICAL(waits)[i] = gpu_conflicts(&hazards, next);
    if (LOGICAL(waits)[i]) gpu_forget_accesses(&hazards);
    gpu_note_access(&hazards, next);
  }
  return waits;
}

// The text that NVRTC or OpenCL would get, or NULL in a build that has no shaders and so no
// printer.
SEXP call_print_spirv(SEXP code, SEXP language, SEXP binding_count) {
#if __has_include("gpu/generated/names.h")
  static const char *const languages[] = {"cuda", "opencl", "opencl in turns"};
  const int chosen = r_position_of(language, languages, 3, "language");
  const spv_request request = {(const uint32_t *)RAW(code),
                               XLENGTH(code) / sizeof(uint32_t),
                               "main",
                               .binding_count = Rf_asInteger(binding_count),
                               .language = chosen == 0 ? SPV_CUDA : SPV_OPENCL,
                               .takes_turns = chosen == 2};
  char problem[256], *text = spv_print(&request, problem, sizeof problem);
  if (!text) vg_fail(VG_VALUE_ERROR, "The kernel cannot be printed: %s.", problem);
  SEXP result = Rf_mkString(text);
  free(text);
  return result;
#else
  (void)code, (void)language, (void)binding_count;
  return R_NilValue;
#endif
}
