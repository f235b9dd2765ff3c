// Entry points for the profiler.
#include "core/profile.h"
#include "r/entry_points.h"

SEXP call_start_profile(SEXP by_shape) {
  vg_profile_start(Rf_asLogical(by_shape) == TRUE);
  return R_NilValue;
}

SEXP call_stop_profile(void) {
  vg_profiling = false;
  return R_NilValue;
}

// A list of columns.
SEXP call_profile_rows(void) {
  const vg_profile_row *rows = vg_profile_rows();
  int count = 0;
  for (const vg_profile_row *row = rows; row; row = row->next) count++;
  const char *names[] = {"kernel",  "device", "shapes",     "calls",
                         "seconds", "bytes",  "operations", ""};
  SEXP columns = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int j = 0; j < LENGTH(columns); j++)
    SET_VECTOR_ELT(columns, j, Rf_allocVector(j < 3 ? STRSXP : REALSXP, count));
  for (const vg_profile_row *row = rows; row; row = row->next) {
    count--;
    SET_STRING_ELT(VECTOR_ELT(columns, 0), count, Rf_mkChar(row->kernel));
    SET_STRING_ELT(VECTOR_ELT(columns, 1), count, Rf_mkChar(vg_device_names[row->device]));
    SET_STRING_ELT(VECTOR_ELT(columns, 2), count, Rf_mkChar(row->shapes));
    const double values[] = {row->calls, row->seconds, row->bytes, row->operations};
    for (int j = 0; j < 4; j++)
      REAL(VECTOR_ELT(columns, 3 + j))[count] = ISNAN(values[j]) ? NA_REAL : values[j];
  }
  UNPROTECT(1);
  return columns;
}
