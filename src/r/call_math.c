// Entry points for arithmetic.
#include <math.h>

#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/formula.h"
#include "r/operand.h"
#include "r/recorder.h"

static void broadcast_inputs(vg_shape *shape, const r_formula *formula, const vg_tensor *inputs) {
  for (int i = 0; i < formula->input_count; i++) {
    if (vg_shape_broadcast(shape, &inputs[i].shape)) continue;
    int other = 0;
    for (vg_shape pair = inputs[0].shape; vg_shape_broadcast(&pair, &inputs[i].shape);)
      pair = inputs[++other].shape;
    vg_fail(VG_SHAPE_ERROR,
            "`%s` is %s and `%s` is %s, which do not broadcast: each pair of extents must be "
            "equal, or one of them 1.",
            r_input_name(formula, other), vg_format_shape(&inputs[other].shape).text,
            r_input_name(formula, i), vg_format_shape(&inputs[i].shape).text);
  }
}

static vg_tensor evaluate(SEXP expression, SEXP operands, SEXP g) {
  r_formula formula;
  r_translate(&formula, expression, operands, g);
  r_placement placement = r_promote(formula.input, formula.input_count);
  if (formula.is_wide) placement.dtype = vg_widened(placement.dtype);
  vg_tensor inputs[VG_MAX_INPUTS];
  for (int i = 0; i < formula.input_count; i++) {
    // A map widens halves as it reads them.
    r_placement own = placement;
    vg_dtype given = r_is_array(formula.input[i]) ? own.dtype : r_value(formula.input[i]).dtype;
    if (vg_widened(given) == own.dtype) own.dtype = given;
    inputs[i] = r_operand(formula.input[i], own, r_input_name(&formula, i));
  }
  if (formula.input_count == 1 && vg_program_copies(&formula.program))
    return vg_convert(inputs, placement.device, placement.dtype);
  vg_shape shape = vg_matrix_shape(1, 1);
  shape.rank = formula.rank;
  broadcast_inputs(&shape, &formula, inputs);
  if (formula.is_narrow && formula.input_count > 0) placement.dtype = inputs->dtype;
  return vg_map(&formula.program, inputs, formula.input_count, placement.device, placement.dtype,
                &shape);
}

SEXP call_map(SEXP expression, SEXP operands) {
  return r_finish(evaluate(expression, operands, R_NilValue));
}

// Whether the user wrote `x` as an R vector with no `dim`.
static bool is_bare_vector(SEXP x) {
  if (TYPEOF(x) != ENVSXP) return Rf_getAttrib(x, R_DimSymbol) == R_NilValue;
  if (!r_recording) return false;
  if (!r_is_fed(x)) return r_cell_of(x)->recording == r_recording && r_cell_of(x)->is_from_vectors;
  return r_field(x, Rf_install("was_vector")) != R_NilValue && is_bare_vector(r_source_of(x));
}

static vg_shape shape_of(SEXP x) {
  return TYPEOF(x) == ENVSXP ? r_value(x).shape : r_array_shape(x, "x");
}

// The operand with one row that bare vectors alone have stretched to the result's rows, or null.
static SEXP stretched_row(SEXP operands) {
  SEXP row = R_NilValue;
  for (R_xlen_t i = 0; i < XLENGTH(operands); i++) {
    SEXP x = VECTOR_ELT(operands, i);
    if (is_bare_vector(x)) continue;
    const vg_shape shape = shape_of(x);
    if (shape.dim[0] != 1) return R_NilValue;
    if (vg_shape_count(&shape) > 1) row = x;
  }
  return row;
}

// As call_map(), for an op on a user's operands. Base R would pair a vector with a row's elements.
SEXP call_apply(SEXP expression, SEXP operands) {
  const vg_tensor value = evaluate(expression, operands, R_NilValue);
  SEXP out = r_finish(value);
  if (value.shape.dim[0] < 2) return out;
  bool has_vector = false, has_other = false;
  for (R_xlen_t i = 0; i < XLENGTH(operands); i++) {
    SEXP x = VECTOR_ELT(operands, i);
    if (!is_bare_vector(x)) {
      has_other = true;
    } else if (TYPEOF(x) == ENVSXP || XLENGTH(x) > 1) {
      has_vector = true;
    }
  }
  if (!has_vector) return out;
  // Uncompiled, `log(y)` of a vector would be a vector too.
  if (r_recording && !has_other) r_cell_of(out)->is_from_vectors = true;
  PROTECT(out);
  SEXP row = stretched_row(operands);
  if (row != R_NilValue) {
    SEXP pair = Rf_allocVector(VECSXP, 2);
    SET_VECTOR_ELT(pair, 0, row);
    SET_VECTOR_ELT(pair, 1, out);
    r_call("warn_of_outer_product", pair);
  }
  UNPROTECT(1);
  return out;
}

// For a rule's result. The formula also has the variable `g`.
SEXP call_map_gradient(SEXP expression, SEXP operands, SEXP g) {
  return r_finish_private(evaluate(expression, operands, g));
}

// `form`, for a rule's result, has bits to transpose the first factor, to transpose the second, to
// first join each one's batch to its columns, and to leave the sums of halves in f32. `finish` is
// null, or a layer's formula in `product` and `extras`.
SEXP call_matmul(SEXP a, SEXP b, SEXP form, SEXP finish, SEXP extras) {
  enum { TRANSPOSE_FIRST = 1, JOIN_BATCH = 4, STAY_WIDE = 8 };
  r_formula formula;
  r_translate_finish(&formula, finish, extras);
  const char *names[2] = {finish == R_NilValue ? "A" : "W", finish == R_NilValue ? "B" : "x"};
  SEXP all[1 + VG_MAX_INPUTS] = {a, b};
  for (int i = 1; i < formula.input_count; i++) all[1 + i] = formula.input[i];
  r_placement placement = r_promote(all, 1 + formula.input_count);
  vg_tensor x[1 + VG_MAX_INPUTS];
  int bits = Rf_asInteger(form);
  for (int i = 0; i < 2; i++) {
    x[i] = r_operand(all[i], placement, names[i]);
    if (bits & JOIN_BATCH) x[i] = vg_as_matrix(&x[i]);
    if (bits & TRANSPOSE_FIRST << i) x[i] = vg_swapped(&x[i], 0, 1);
  }
  for (int i = 1; i < formula.input_count; i++)
    x[1 + i] = r_operand(all[1 + i], placement, r_input_name(&formula, i));
  if (finish != R_NilValue && x[0].shape.dim[1] != x[1].shape.dim[0]) {
    vg_fail(VG_SHAPE_ERROR,
            "`x` is %s, but this layer's `W` is %s and needs %.0f rows. Samples are columns.",
            vg_format_shape(&x[1].shape).text, vg_format_shape(&x[0].shape).text,
            (double)x[0].shape.dim[1]);
  }
  vg_tensor out =
      vg_matmul(&x[0], &x[1], bits & STAY_WIDE ? vg_widened(placement.dtype) : placement.dtype,
                &formula.program, x + 2, formula.input_count - 1);
  return bits ? r_finish_private(out) : r_finish(out);
}

// `kind` counts from 0 in vg_reduction. Null axes reduce everything to 1 x 1.
SEXP call_reduce(SEXP x, SEXP kind, SEXP axes, SEXP divisor, SEXP stay_wide) {
  vg_tensor value = r_float_operand(x, "x");
  unsigned bits = axes == R_NilValue ? ~0U : 0;
  for (R_xlen_t i = 0; i < Rf_xlength(axes); i++) bits |= 1U << (INTEGER_ELT(axes, i) - 1);
  vg_tensor out =
      vg_reduce(&value, Rf_asInteger(kind), bits, Rf_asReal(divisor),
                Rf_asLogical(stay_wide) == TRUE ? vg_widened(value.dtype) : value.dtype);
  if (axes == R_NilValue) out.shape.rank = 2;
  return r_finish(out);
}

SEXP call_argmax(SEXP x, SEXP axis, SEXP base) {
  vg_tensor value = r_float_operand(x, "x");
  return r_finish(vg_argmax(&value, r_axis(axis), Rf_asInteger(base)));
}

SEXP call_softmax(SEXP x, SEXP axis, SEXP take_log) {
  vg_tensor value = r_float_operand(x, "x");
  return r_finish(vg_softmax(&value, r_axis(axis), Rf_asLogical(take_log) == TRUE));
}

// The loss at each position, and its derivative. With a `base` the target is checked ids;
// without, it has the shape of the logits.
SEXP call_cross_entropy(SEXP logits, SEXP target, SEXP base, SEXP ignored) {
  r_placement placement = r_promote((SEXP[]){logits, target}, 2);
  vg_tensor x = r_operand(logits, placement, "logits");
  placement.dtype = base == R_NilValue ? vg_widened(placement.dtype) : VG_I32;
  vg_tensor wanted = r_operand(target, placement, "target"), out[2];
  vg_id_rule rule = {.base = base == R_NilValue ? 0 : Rf_asInteger(base),
                     .count = x.shape.dim[0],
                     .ignored = Rf_asReal(ignored)};
  vg_cross_entropy(&x, &wanted, &rule, &out[0], &out[1]);
  return r_finish_list(out, 2);
}
