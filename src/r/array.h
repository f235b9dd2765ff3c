// Conversion between R's arrays and tensors. `name` is the user's argument, for messages.
#ifndef VG_R_ARRAY_H
#define VG_R_ARRAY_H

#include "core/node.h"
#include "r/host.h"

// Fails unless `x` is a numeric or logical array, or a factor.
vg_shape r_array_shape(SEXP x, const char *name);
// NA of any type is NaN.
double r_array_element(SEXP x, R_xlen_t i);
// `to` is dense and as large as `x`. With a rule, the elements are first checked as ids.
void r_upload_into(const vg_tensor *to, SEXP x, const vg_id_rule *rule, const char *name);
// For a float tensor, from the elements of `x` that follow the `first` many.
void r_upload_floats(const vg_tensor *to, SEXP x, int64_t first);
SEXP r_download(const vg_tensor *x);
// As unlist() of a list of doubles, on all the threads.
SEXP r_joined_doubles(SEXP arrays);

#endif
