# Loss scaling, without which small f16 gradients vanish. An optimizer that has f16 parameters gives
# them its scale; backward() multiplies the loss by it and divides their gradients again.

# Low enough that the first steps are not lost to overflow, since it rises quickly.
initial_loss_scale <- 128

# NULL if no parameter is f16. `pause` counts the steps until the scale may rise again.
loss_scaler <- function(parameters, existing) {
  scaled <- Filter(function(x) dtype_of(x) == "f16", parameters)
  if (length(scaled) == 0L) {
    return(NULL)
  }
  number <- function(value) filled_like(master_of(scaled[[1L]]), value, 1L)
  scaler <- existing %||% list(scale = number(initial_loss_scale), pause = number(0))
  for (parameter in scaled) {
    assign("loss_scale", scaler$scale, parameter)
  }
  scaler
}

# Returns the gradients' norm, which is not finite if they overflowed. Then the scale falls and
# pauses; otherwise it rises while the scaled norm leaves ample room. Nothing is read by the host.
adjust_loss_scale <- function(scaler, gradients) {
  gradients <- Filter(Negate(is.null), gradients)
  if (length(gradients) == 0L) {
    return(NULL)
  }
  norm <- .Call(C_norm, gradients, Inf)[[1L]]
  now <- c(lapply(scaler, placed_like, norm, "scale"), norm = norm)
  following <- lapply(scaler_formulas, function(formula) .Call(C_map, formula, now))
  for (name in names(following)) {
    .Call(C_assign, scaler[[name]], following[[name]])
  }
  .Call(C_release, following)
  norm
}

scaler_formulas <- alist(
  scale = where(
    is_nan(norm - norm),
    maximum(scale * 0.25, 0.00390625),
    where(pause + (scale * norm >= 1024), scale, minimum(scale * 4, 16777216))
  ),
  pause = where(is_nan(norm - norm), 200, relu(pause - 1))
)
