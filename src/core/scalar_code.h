// Straight-line code over f64 registers, which stands in a plan for a run of tiny CPU nodes. Each
// register is written once.
#ifndef VG_SCALAR_CODE_H
#define VG_SCALAR_CODE_H

#include "core/program.h"

// An instruction is an elementwise op, or one of these.
enum {
  VG_SCALAR_FMA = VG_OP_COUNT, // a * b + c, as a product's kernel takes it
  VG_SCALAR_REDUCE,            // the `b` registers listed from `a` on, by the reduction `c`
  VG_SCALAR_GUARD              // stops the run unless `a` and `b` agree
};

#define VG_MAX_SCALAR_TERMS 64

typedef struct {
  int32_t op, out, a, b, c;
} vg_instruction;

// Between a register and an element of one of the node's operands.
typedef struct {
  int32_t operand, place;
  int64_t element;
} vg_move;

// All loads come before the instructions, and all stores after them.
typedef struct vg_scalar_code {
  vg_instruction *instructions;
  vg_move *loads, *stores;
  int32_t *lists;
  double *registers; // those of constants are filled once
  int instruction_count, load_count, store_count, list_count, register_count;
  int instruction_capacity, load_capacity, store_capacity, list_capacity, register_capacity;
  bool was_stopped; // by a guard, in the last run
  struct vg_scalar_code *next;
} vg_scalar_code;

static inline bool vg_numbers_agree(double a, double b) { return a == b || (a != a && b != b); }

#endif
