// The saved form of a tensor. Format 1 is an unnamed list:
//   version (1L), requires_grad, device, dtype, extents, little-endian bytes in R's order
// and only the first two for a cell that is empty.
#ifndef VG_R_SAVED_H
#define VG_R_SAVED_H

#include "r/cell.h"

SEXP r_saved_state(const r_cell *cell);
SEXP r_restore_handle(SEXP state);

#endif
