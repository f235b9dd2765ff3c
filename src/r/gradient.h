// Where gradients end up: a parameter's `$grad`, and the environment that backward() returns. That
// has an active binding for each parameter, so a gradient leaves its device only when it is read.
#ifndef VG_R_GRADIENT_H
#define VG_R_GRADIENT_H

#include "r/operand.h"

// Gives the gradient this placement and shape, and adds it to `total`, which may be empty.
void r_accumulate(SEXP total, SEXP gradient, r_placement placement, const vg_shape *shape);
void r_add_to_grad(SEXP parameter, SEXP gradient);
// An optimizer gives its f16 parameters a `loss_scale`, by which a walk multiplies the loss so that
// small gradients do not vanish. This finds the smallest among a tape's entries, if there is one.
bool r_find_loss_scale(SEXP entries, const vg_tensor *loss, vg_tensor *scale);
void r_unscale(SEXP gradient, SEXP scale);
// The binding's function is `accessor`, evaluated with `cell` and `parameter` inside the package.
void r_bind_gradient(SEXP grads, SEXP parameter, SEXP gradient, SEXP accessor);

#endif
