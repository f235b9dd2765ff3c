#include <R_ext/Memory.h>
#include <R_ext/Visibility.h>

#include "cpu/threads.h"
#include "r/cell.h"
#include "r/entry_points.h"
#include "r/formula.h"
#include "r/handle.h"
#include "r/object.h"
#include "r/observer.h"

// Leaves nothing behind that would run this library's code.
attribute_visible void R_unload_vulkgrad(DllInfo *dll) {
  (void)dll;
  R_gc();
  r_run_finalizers(r_leave_value);
  vg_stop_workers();
  vg_pool_empty_cache(VG_CPU);
  if (r_namespace()) r_call("retire_namespace", R_NilValue);
}

#define PARAMETERS_0 void
#define PARAMETERS_1 SEXP a
#define PARAMETERS_2 PARAMETERS_1, SEXP b
#define PARAMETERS_3 PARAMETERS_2, SEXP c
#define PARAMETERS_4 PARAMETERS_3, SEXP d
#define PARAMETERS_5 PARAMETERS_4, SEXP e
#define VALUES_0
#define VALUES_1 a
#define VALUES_2 a, b
#define VALUES_3 a, b, c
#define VALUES_4 a, b, c, d
#define VALUES_5 a, b, c, d, e

// R enters through these, so that no call escapes the observer. C allows no empty array.
#define X(name, count)                                                                             \
  static SEXP enter_##name(PARAMETERS_##count) {                                                   \
    SEXP result = call_##name(VALUES_##count);                                                     \
    if (!r_is_observed) return result;                                                             \
    const SEXP values[] = {NULL, VALUES_##count};                                                  \
    return r_observed(#name, result, count, values + 1);                                           \
  }
R_ENTRY_POINTS(X)
#undef X

// Going through void (*)(void) tells the compiler that the change of type is meant.
#define ROUTINE(function) (DL_FUNC)(void (*)(void))(function)
#define X(name, count) {#name, ROUTINE(enter_##name), count},
static const R_CallMethodDef entry_points[] = {R_ENTRY_POINTS(X){NULL, NULL, 0}};
#undef X

// Without dynamic symbols, R finds only a hook that is registered.
static const R_CMethodDef hooks[] = {{"R_unload_vulkgrad", ROUTINE(R_unload_vulkgrad), 1, NULL},
                                     {NULL, NULL, 0, NULL}};

attribute_visible void R_init_vulkgrad(DllInfo *dll) {
  R_registerRoutines(dll, hooks, entry_points, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
  r_install_hooks();
  r_register_handles(dll);
  r_register_objects(dll);
  r_prepare_cells();
  r_register_formula_symbols();
  vg_watch_forks();
}
