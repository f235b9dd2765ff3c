#include "r/formula.h"

#include "r/array.h"
#include "r/cell.h"

static SEXP op_symbols[VG_OP_COUNT], operator_symbols[VG_OP_COUNT], parenthesis, product, gradient,
    wide, narrow;

void r_register_formula_symbols(void) {
  static const char *const operators[VG_OP_COUNT] = {
      [VG_OP_add] = "+",      [VG_OP_subtract] = "-",
      [VG_OP_multiply] = "*", [VG_OP_divide] = "/",
      [VG_OP_power] = "^",    [VG_OP_negate] = "-",
      [VG_OP_less] = "<",     [VG_OP_less_equal] = "<=",
      [VG_OP_greater] = ">",  [VG_OP_greater_equal] = ">=",
      [VG_OP_equal] = "==",   [VG_OP_unequal] = "!="};
  for (int op = 0; op < VG_OP_COUNT; op++) {
    op_symbols[op] = Rf_install(vg_op_names[op]);
    operator_symbols[op] = operators[op] ? Rf_install(operators[op]) : op_symbols[op];
  }
  parenthesis = Rf_install("(");
  product = Rf_install("product");
  gradient = Rf_install("g");
  wide = Rf_install("wide");
  narrow = Rf_install("narrow");
}

static SEXP operand_named(SEXP operands, SEXP symbol) {
  SEXP names = Rf_getAttrib(operands, R_NamesSymbol);
  for (R_xlen_t i = 0; i < Rf_xlength(names); i++) {
    if (STRING_ELT(names, i) == PRINTNAME(symbol)) return VECTOR_ELT(operands, i);
  }
  vg_fail(VG_VALUE_ERROR, "A formula uses `%s`, which it was not given.", CHAR(PRINTNAME(symbol)));
}

static int add_input(r_formula *formula, SEXP symbol, SEXP value) {
  if (formula->input_count == VG_MAX_INPUTS) return -1;
  formula->symbol[formula->input_count] = symbol;
  formula->input[formula->input_count] = value;
  return formula->input_count++;
}

static int translate_variable(r_formula *formula, SEXP symbol, SEXP operands) {
  for (int i = 0; i < formula->input_count; i++) {
    if (formula->symbol[i] == symbol) return i;
  }
  SEXP value =
      symbol == gradient && formula->g != R_NilValue ? formula->g : operand_named(operands, symbol);
  if (r_is_tensor(value)) return add_input(formula, symbol, value);
  vg_shape shape = r_array_shape(value, CHAR(PRINTNAME(symbol)));
  if (vg_shape_count(&shape) != 1) return add_input(formula, symbol, value);
  if (shape.rank > formula->rank) formula->rank = shape.rank;
  return vg_program_constant(&formula->program, r_array_element(value, 0));
}

// Returns the register that holds the expression's value, or -1 if the program is full.
static int translate(r_formula *formula, SEXP expression, SEXP operands) {
  if (TYPEOF(expression) == SYMSXP) return translate_variable(formula, expression, operands);
  if (TYPEOF(expression) != LANGSXP)
    return vg_program_constant(&formula->program, Rf_asReal(expression));
  SEXP head = CAR(expression);
  if (head == wide) formula->is_wide = true;
  if (head == narrow) formula->is_narrow = true;
  if (head == parenthesis || head == wide || head == narrow)
    return translate(formula, CADR(expression), operands);
  int arguments[3] = {0}, arity = 0;
  for (SEXP rest = CDR(expression); rest != R_NilValue && arity < 3; rest = CDR(rest)) {
    arguments[arity++] = translate(formula, CAR(rest), operands);
  }
  for (int op = 0; op < VG_OP_COUNT; op++) {
    if ((operator_symbols[op] == head || op_symbols[op] == head) && vg_op_arity[op] == arity) {
      return vg_program_step(&formula->program, op, arguments);
    }
  }
  vg_fail(VG_VALUE_ERROR, "A formula calls a function that is no elementwise op.");
}

static void translate_all(r_formula *formula, SEXP expression, SEXP operands) {
  formula->program.result = translate(formula, expression, operands);
  if (formula->program.result < 0) vg_fail(VG_VALUE_ERROR, "A formula is too long for one kernel.");
}

void r_translate(r_formula *formula, SEXP expression, SEXP operands, SEXP g) {
  *formula = (r_formula){.g = g, .rank = 2};
  translate_all(formula, expression, operands);
}

void r_translate_finish(r_formula *formula, SEXP expression, SEXP operands) {
  *formula = (r_formula){.g = R_NilValue, .rank = 2};
  add_input(formula, product, R_NilValue);
  translate_all(formula, expression == R_NilValue ? product : expression, operands);
}
