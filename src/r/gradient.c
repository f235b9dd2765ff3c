#include "r/gradient.h"

#include "core/ops.h"
#include "r/entry_points.h"
#include "r/gradient_history.h"

void r_accumulate(SEXP total, SEXP gradient, r_placement placement, const vg_shape *shape) {
  vg_tensor terms[2] = {r_value(gradient)};
  terms[0] = vg_sum_to(&terms[0], shape, placement.device, placement.dtype);
  if (r_peek(total)) {
    terms[1] = r_value(total);
    terms[1] = vg_sum_to(&terms[1], shape, placement.device, placement.dtype);
    vg_program sum = {0};
    sum.result = vg_program_step(&sum, VG_OP_add, (int[]){0, 1});
    terms[0] = vg_map(&sum, terms, 2, placement.device, placement.dtype, shape);
  }
  r_assign(total, &terms[0]);
  vg_scope_release();
}

static void accumulate_like(SEXP total, SEXP gradient, SEXP model) {
  vg_tensor like = r_value(model);
  r_accumulate(total, gradient, (r_placement){vg_device_of(&like), like.dtype}, &like.shape);
}

void r_add_to_grad(SEXP parameter, SEXP gradient) {
  SEXP total = r_field(parameter, r_symbols.gradient);
  r_note_new_gradient(total, gradient);
  accumulate_like(total, gradient, r_master_of(parameter));
}

static vg_tensor combined(vg_op op, vg_tensor a, vg_tensor b) {
  vg_program program = {0};
  program.result = vg_program_step(&program, op, (int[]){0, 1});
  vg_tensor inputs[2] = {a, vg_convert(&b, vg_device_of(&a), a.dtype)};
  return vg_map(&program, inputs, 2, vg_device_of(&a), a.dtype, &a.shape);
}

// The largest power of two that f16 holds.
#define LARGEST_F16_SCALE 32768

bool r_find_loss_scale(SEXP entries, const vg_tensor *loss, vg_tensor *scale) {
  SEXP last = R_NilValue;
  for (R_xlen_t i = 0; i < XLENGTH(entries); i++) {
    SEXP entry = VECTOR_ELT(entries, i);
    SEXP wished = TYPEOF(entry) == ENVSXP ? r_field(entry, r_symbols.loss_scale) : R_NilValue;
    if (wished == R_NilValue || wished == last) continue;
    *scale =
        last == R_NilValue ? r_value(wished) : combined(VG_OP_minimum, *scale, r_value(wished));
    last = wished;
  }
  if (last == R_NilValue) return false;
  if (loss->dtype == VG_F16) {
    *scale = combined(VG_OP_minimum, *scale,
                      vg_filled(vg_device_of(scale), VG_F32, &scale->shape, LARGEST_F16_SCALE));
  }
  return true;
}

void r_unscale(SEXP gradient, SEXP scale) {
  vg_tensor value = combined(VG_OP_divide, r_value(gradient), r_value(scale));
  r_assign(gradient, &value);
  vg_scope_release();
}

static SEXP key_of(SEXP parameter) {
  r_cell *cell = r_cell_of(parameter);
  if (cell->key) return cell->key;
  SEXP id = PROTECT(Rf_ScalarInteger(r_id_of(parameter)));
  SEXP text = PROTECT(Rf_coerceVector(id, STRSXP));
  cell->key = Rf_install(CHAR(STRING_ELT(text, 0)));
  UNPROTECT(2);
  return cell->key;
}

// The tensor behind one of our bindings, or NULL.
static SEXP bound_tensor(SEXP grads, SEXP key) {
  if (!R_existsVarInFrame(grads, key) || !R_BindingIsActive(key, grads)) return R_NilValue;
  return Rf_getAttrib(R_ActiveBindingFunction(key, grads), r_symbols.cell);
}

void r_bind_gradient(SEXP grads, SEXP parameter, SEXP gradient, SEXP accessor) {
  // A parameter is on a tape twice if an inner tape used it in between.
  SEXP key = key_of(parameter), earlier = bound_tensor(grads, key);
  if (earlier != R_NilValue) {
    accumulate_like(earlier, gradient, earlier);
    return;
  }
  SEXP home = PROTECT(R_NewEnv(r_namespace(), FALSE, 0));
  Rf_defineVar(r_symbols.cell, gradient, home);
  Rf_defineVar(r_symbols.parameter, parameter, home);
  SEXP function = PROTECT(Rf_eval(accessor, home));
  Rf_setAttrib(function, r_symbols.cell, gradient);
  R_MakeActiveBinding(key, function, grads);
  UNPROTECT(2);
}

// For each parameter: a tensor, whatever the user put there, or NULL. Null `grads` means `$grad`.
SEXP call_gradients_in(SEXP grads, SEXP parameters) {
  SEXP found = PROTECT(Rf_allocVector(VECSXP, XLENGTH(parameters)));
  for (R_xlen_t i = 0; i < XLENGTH(parameters); i++) {
    SEXP parameter = VECTOR_ELT(parameters, i), key = key_of(parameter);
    SEXP gradient =
        grads == R_NilValue ? r_field(parameter, r_symbols.gradient) : bound_tensor(grads, key);
    if (gradient != R_NilValue && !r_peek(gradient)) continue;
    SET_VECTOR_ELT(found, i,
                   gradient == R_NilValue && grads != R_NilValue ? r_field(grads, key) : gradient);
  }
  UNPROTECT(1);
  return found;
}
