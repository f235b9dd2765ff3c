// backward() gives a gradient twice: in its result, and added to `$grad`. A step uses one copy, so
// this follows which was changed, and whether any reaches an optimizer. No value is looked at.
#ifndef VG_R_GRADIENT_HISTORY_H
#define VG_R_GRADIENT_HISTORY_H

#include "r/cell.h"

// Before `gradient` is added to `total`, a parameter's `$grad`.
void r_note_new_gradient(SEXP total, SEXP gradient);

#endif
