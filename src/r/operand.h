// Brings an op's operands, which may be tensors, arrays or numbers, to one device and dtype.
#ifndef VG_R_OPERAND_H
#define VG_R_OPERAND_H

#include "core/node.h"
#include "r/cell.h"

typedef struct {
  vg_device device;
  vg_dtype dtype;
} r_placement;

// For new tensors, and for ops that are given none.
extern r_placement r_defaults;
// While set, every op computes in f64 on the CPU; ag_gradcheck() takes its differences so.
extern bool r_reference_mode;

// Whether `x` is no tensor, or one that stands for an array in a recording.
static inline bool r_is_array(SEXP x) { return !r_is_tensor(x) || r_is_fed(x); }
// For such an `x`. With a rule, its elements are first checked as ids.
vg_tensor r_upload(SEXP x, r_placement placement, const vg_id_rule *rule, const char *name);

// Where arithmetic on these runs: on the GPU if one is there, in the widest float dtype.
r_placement r_promote(const SEXP *operands, int count);
vg_tensor r_operand(SEXP x, r_placement placement, const char *name);
// As a float tensor, placed as if it were the only operand.
vg_tensor r_float_operand(SEXP x, const char *name);
// A tensor as it is; an array with the defaults.
vg_tensor r_any_operand(SEXP x, const char *name);

// Host memory for `count` items, which the current scope owns.
void *r_scratch(size_t count, size_t size);
const SEXP *r_elements(SEXP list);

#endif
