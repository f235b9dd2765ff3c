// Layers, optimizers and their like hold only data. R/object.R describes them.
#ifndef VG_R_OBJECT_H
#define VG_R_OBJECT_H

#include <R_ext/Rdynload.h>

#include "r/host.h"

void r_register_objects(DllInfo *dll);
// The value of a field, as a user gets it. NULL if the object is not of the present format.
SEXP r_member(SEXP object, SEXP symbol);

#endif
