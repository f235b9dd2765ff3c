#include <R_ext/Visibility.h>

#include "r/cell.h"
#include "r/entry_points.h"
#include "r/formula.h"

// Going through void (*)(void) tells the compiler that the change of type is meant.
#define X(name, count) {#name, (DL_FUNC)(void (*)(void))call_##name, count},
static const R_CallMethodDef entry_points[] = {R_ENTRY_POINTS(X){NULL, NULL, 0}};
#undef X

attribute_visible void R_init_vulkgrad(DllInfo *dll) {
  R_registerRoutines(dll, NULL, entry_points, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
  r_install_hooks();
  r_register_handles(dll);
  r_register_formula_symbols();
  vg_watch_forks();
}
