// The layout of a tape, for the files that keep its books.
#ifndef VG_R_TAPE_H
#define VG_R_TAPE_H

#include "r/operand.h"

// A tape is a list of its entries, some counts, and a pairlist of the tapes that it has copied
// from. Positions count from 1 over every entry ever recorded, and the first SPENT of them have
// been dropped. A tape IS_SHARED once it holds a recorded gradient: other tapes then continue it.
enum { ENTRIES, COUNTS, SOURCES, TAPE_FIELDS };
enum { SIZE, SPENT, IS_SHARED, COUNT_FIELDS };
// An entry is a parameter, or a list of these for an op.
enum { ROW, SAVED, NEEDS, LINKS, ENTRY_FIELDS };
// What an input needs: no gradient, one of its own dtype, or, as a parameter of halves, one in f32.
enum { NO_GRADIENT, GRADIENT, WIDE_GRADIENT };
// A walk is a list of the entries, their gradients so far, the count of spent positions, the scale
// on the loss or NULL, and each entry's pile of gradient parts once there is any.
enum { WALK_ENTRIES, WALK_GRADIENTS, WALK_SPENT, WALK_SCALE, WALK_PILES, WALK_FIELDS };

// Where an input's gradient goes, and what it must look like.
typedef struct {
  int32_t position, dim[VG_MAX_RANK];
  uint8_t rank, device, dtype;
} r_link;

static inline int *r_tape_counts(SEXP tape) { return INTEGER(VECTOR_ELT(tape, COUNTS)); }
static inline r_link *r_links_of(SEXP entry) { return (r_link *)RAW(VECTOR_ELT(entry, LINKS)); }
static inline SEXP r_tape_of(SEXP result) { return R_ExternalPtrProtected(r_pointer_of(result)); }

// NULL if the position is spent.
static inline SEXP r_entry_at(SEXP tape, int position) {
  const int spent = r_tape_counts(tape)[SPENT];
  return position > spent ? VECTOR_ELT(VECTOR_ELT(tape, ENTRIES), position - spent - 1)
                          : R_NilValue;
}

int r_tape_append(SEXP tape, SEXP entry);
// 0 if `x` needs no gradient. A parameter joins the tape when it is first used.
int r_position_on(SEXP tape, SEXP x);
// A new tensor with the value of `x`, which later changes to `x` spare.
SEXP r_snapshot(SEXP x, SEXP (*wrap)(const vg_tensor *), int origin);
__attribute__((noreturn)) void r_fail_spent(void);
void r_require_recorded_here(SEXP result, const char *name);

// Whether a result of another tape is more than a constant.
bool r_is_continued(SEXP result);
// Copies to `tape` what led to a result of another, and gives its position there.
int r_continue_on(SEXP tape, SEXP result);

#endif
