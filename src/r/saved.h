// The saved forms of a tensor. Numbers are little-endian, and elements in R's order.
//
// R's serialization version 3 takes the state, an unnamed list:
//   version (1L), requires_grad, device, dtype, extents, the elements' bytes
// with only the first two for a cell that is empty.
//
// Every other reader takes the bytes:
//   "AGT", version (1), requires_grad, device, dtype, rank (0 if empty), six 32-bit extents,
//   the elements
// where the device and the dtype count as in core/base.h.
#ifndef VG_R_SAVED_H
#define VG_R_SAVED_H

#include "r/cell.h"

SEXP r_saved_state(const r_cell *cell);
size_t r_saved_size(const r_cell *cell);
// The cell keeps them until its value changes.
void *r_saved_bytes(r_cell *cell);

// Each gives a handle to a new cell.
SEXP r_restore_state(SEXP state);
SEXP r_restore_bytes(SEXP bytes);

#endif
