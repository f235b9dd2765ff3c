// Translates an R expression over elementwise ops, such as `relu(product + bias)`, to a program.
#ifndef VG_R_FORMULA_H
#define VG_R_FORMULA_H

#include "core/program.h"
#include "r/host.h"

typedef struct {
  vg_program program;
  SEXP g;
  int input_count;
  SEXP symbol[VG_MAX_INPUTS], input[VG_MAX_INPUTS];
  int rank;       // the highest among the single numbers, which became constants
  bool is_narrow; // it is marked `narrow(...)`: f32 beside its first input does not widen that
  bool is_wide;   // the expression is marked `wide(...)`: where halves would do, it takes f32
} r_formula;

void r_register_formula_symbols(void);
// The expression's variables are the elements of the named list `operands`, and `g` if not null.
void r_translate(r_formula *formula, SEXP expression, SEXP operands, SEXP g);
// The first input is the variable `product`, which the list does not hold; a null expression is
// just that.
void r_translate_finish(r_formula *formula, SEXP expression, SEXP operands);

static inline const char *r_input_name(const r_formula *formula, int i) {
  return CHAR(PRINTNAME(formula->symbol[i]));
}

#endif
