// Entry points for convolutions, pooling, layer norm and attention.
#include "core/ids.h"
#include "core/ops.h"
#include "r/array.h"
#include "r/entry_points.h"
#include "r/formula.h"
#include "r/operand.h"

// R passes nine integers, or all eleven, in the order of the structure's fields.
static vg_window window_of(SEXP numbers) {
  const int *n = INTEGER_RO(numbers);
  vg_window window = {{n[0], n[1]}, {n[2], n[3]}, {n[4], n[5]}, {n[6], n[7]}, n[8], {0, 0}};
  for (int i = 9; i < LENGTH(numbers); i++) window.more_after[i - 9] = n[i];
  return window;
}

// Brings the first `count` of a list to one placement.
static r_placement place_all(SEXP list, int count, const char *const *names, vg_tensor *values) {
  r_placement placement = r_promote(r_elements(list), count);
  for (int i = 0; i < count; i++) values[i] = r_operand(VECTOR_ELT(list, i), placement, names[i]);
  return placement;
}

// `finish` is a formula in `product` and, if it uses it, the element `b` of `extras`.
SEXP call_convolve(SEXP x, SEXP weight, SEXP window, SEXP finish, SEXP extras) {
  r_formula formula;
  r_translate_finish(&formula, finish, extras);
  const SEXP given[3] = {x, weight, formula.input[formula.input_count - 1]};
  static const char *const names[3] = {"x", "weight", "bias"};
  const int count = formula.input_count > 1 ? 3 : 2;
  r_placement placement = r_promote(given, count);
  vg_tensor in[3];
  for (int i = 0; i < count; i++) in[i] = r_operand(given[i], placement, names[i]);
  vg_window w = window_of(window);
  return r_finish(vg_convolve(in, in + 1, count == 3 ? in + 2 : NULL, &w, &formula.program));
}

// The gradient, of these extents, of the operand that `other` is not.
SEXP call_convolution_slope(SEXP g, SEXP other, SEXP window, SEXP extents, SEXP of_weight) {
  r_placement placement = r_promote(&g, 1);
  vg_tensor gradient = r_operand(g, placement, "g"), partner = r_operand(other, placement, "x");
  vg_window w = window_of(window);
  vg_shape shape = r_shape(extents);
  return r_finish_private(Rf_asLogical(of_weight) == TRUE
                              ? vg_convolve_to_weight(&partner, &gradient, &w, &shape)
                              : vg_convolve_to_input(&gradient, &partner, &w, &shape));
}

// Without a divisor, gives the largest of each window and where it lies.
SEXP call_pool(SEXP x, SEXP window, SEXP divisor) {
  vg_tensor value = r_float_operand(x, "x"), out[2];
  vg_window w = window_of(window);
  if (divisor != R_NilValue) return r_finish(vg_pool(&value, &w, Rf_asReal(divisor), NULL));
  out[0] = vg_pool(&value, &w, 1, &out[1]);
  return r_finish_list(out, 2);
}

// `by` is a divisor, or the places of the largest.
SEXP call_spread(SEXP x, SEXP window, SEXP by, SEXP extents) {
  vg_tensor value = r_float_operand(x, "x");
  vg_window w = window_of(window);
  vg_shape shape = r_shape(extents);
  if (!r_is_tensor(by)) return r_finish(vg_spread(&value, &w, Rf_asReal(by), NULL, &shape));
  vg_tensor winners = r_operand(by, (r_placement){vg_device_of(&value), VG_I32}, "by");
  return r_finish(vg_spread(&value, &w, 1, &winners, &shape));
}

// From x, gamma and beta: the result, and each column's mean and scale.
SEXP call_layer_norm(SEXP operands, SEXP eps) {
  vg_tensor in[3], out[3];
  place_all(operands, 3, (const char *const[]){"x", "gamma", "beta"}, in);
  vg_layer_norm(in, Rf_asReal(eps), out);
  return r_finish_list(out, 3);
}

// From x, gamma, g, the means and the scales.
SEXP call_layer_norm_slope(SEXP operands) {
  vg_tensor in[5];
  r_placement placement = place_all(operands, 3, (const char *const[]){"x", "gamma", "g"}, in);
  placement.dtype = vg_widened(placement.dtype);
  for (int i = 3; i < 5; i++) in[i] = r_operand(VECTOR_ELT(operands, i), placement, "x");
  return r_finish_private(vg_layer_norm_gradient(in));
}

// From q, k and v: the result and the log totals. With those two and, before them, `g` as well: the
// three gradients. `settings` are the scale, whether it is causal, and the rate of dropout.
SEXP call_attention(SEXP operands, SEXP mask, SEXP seed, SEXP settings) {
  static const char *const names[] = {"q", "k", "v", "g", "y"};
  const bool forward = LENGTH(operands) == 3;
  vg_tensor in[6], seen, key, out[3];
  r_placement placement = place_all(operands, forward ? 3 : 5, names, in);
  if (mask != R_NilValue) seen = r_operand(mask, placement, "mask");
  if (seed != R_NilValue) key = r_operand(seed, (r_placement){placement.device, VG_I32}, "seed");
  vg_attention how = {.scale = REAL_ELT(settings, 0),
                      .dropout = REAL_ELT(settings, 2),
                      .causal = REAL_ELT(settings, 1) != 0};
  if (!forward) in[5] = r_value(VECTOR_ELT(operands, 5));
  (forward ? vg_attend : vg_attention_gradients)(in, mask == R_NilValue ? NULL : &seen,
                                                 seed == R_NilValue ? NULL : &key, how, out);
  return r_finish_list(out, forward ? 2 : 3);
}

// Whether a mask was made to be added to the scores, as far as that shows without waiting for a
// GPU.
SEXP call_is_additive_mask(SEXP mask) {
  if (r_is_tensor(mask)) {
    const vg_tensor value = r_value(mask);
    return Rf_ScalarLogical(vg_is_additive_mask(&value));
  }
  const R_xlen_t count = TYPEOF(mask) == REALSXP || TYPEOF(mask) == INTSXP ? XLENGTH(mask) : 0;
  const double *doubles = TYPEOF(mask) == REALSXP && count > 0 ? REAL_RO(mask) : NULL;
  for (R_xlen_t i = 0; i < count; i++) {
    if ((doubles ? doubles[i] : r_array_element(mask, i)) <= VG_HIDING_SCORE)
      return Rf_ScalarLogical(TRUE);
  }
  return Rf_ScalarLogical(FALSE);
}
