#include <R_ext/Memory.h>
#include <R_ext/Visibility.h>

#include "cpu/threads.h"
#include "r/cell.h"
#include "r/entry_points.h"
#include "r/formula.h"
#include "r/handle.h"
#include "r/object.h"

// Leaves nothing behind that would run this library's code.
attribute_visible void R_unload_vulkgrad(DllInfo *dll) {
  (void)dll;
  R_gc();
  r_run_finalizers(r_leave_value);
  vg_stop_workers();
  vg_pool_empty_cache(VG_CPU);
  if (r_namespace()) r_call("retire_namespace", R_NilValue);
}

// Going through void (*)(void) tells the compiler that the change of type is meant.
#define ROUTINE(function) (DL_FUNC)(void (*)(void))(function)
#define X(name, count) {#name, ROUTINE(call_##name), count},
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
