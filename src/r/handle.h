// A handle is the raw vector through which R sees a cell. Its bytes are the cell's saved form, and
// are fetched only when R asks for them.
#ifndef VG_R_HANDLE_H
#define VG_R_HANDLE_H

#include <R_ext/Rdynload.h>

#include "r/host.h"

void r_register_handles(DllInfo *dll);
// From the external pointer to a cell.
SEXP r_handle_of(SEXP pointer);
// That pointer, or NULL if `x` is no handle of this load of the library.
SEXP r_pointer_in(SEXP x);
// A live handle from the bytes of one that was saved, or that outlived an unload.
SEXP r_revive_handle(SEXP x);
// Leaves the value in the pointer for the next load. Ignores what is no pointer to a cell.
void r_leave_value(SEXP pointer);

#endif
