// An ag_tensor is an environment whose `handle` points to a cell: the place that holds its present
// value. Values never change once another cell shares them.
#ifndef VG_R_CELL_H
#define VG_R_CELL_H

#include <R_ext/Rdynload.h>

#include "r/host.h"

typedef struct {
  vg_tensor value; // without storage once freed, and in a gradient's cell while there is none
  bool requires_grad;
  int id;    // 0 until somebody asks
  int entry; // its position on the tape that recorded it, or 0 for a leaf
} r_cell;

void r_register_handles(DllInfo *dll);

bool r_is_tensor(SEXP x);
// The external pointer to the cell; its protected value is the cell's tape.
SEXP r_pointer_of(SEXP tensor);
r_cell *r_cell_of(SEXP tensor);
// NULL if the cell is empty.
const vg_tensor *r_peek(SEXP tensor);
// Fails if the cell is empty.
vg_tensor r_value(SEXP tensor);
// A null value empties the cell.
void r_assign(SEXP tensor, const vg_tensor *value);

// A new ag_tensor; a null value leaves it empty.
SEXP r_wrap(const vg_tensor *value);
// The last step of an entry point: wraps its result and releases its temporaries.
SEXP r_finish(vg_tensor value);

// For the saved form: a handle to a new cell.
SEXP r_new_handle(const vg_tensor *value, bool requires_grad);

#endif
