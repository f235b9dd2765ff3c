#' Record operations for differentiation
#'
#' `with_grad_tape()` records, on a fresh tape, every operation that depends on a parameter.
#' `ag_no_grad()` suspends the recording. Both evaluate `expr` in the caller's frame. An inner tape
#' leaves the outer one intact; the results of one tape are constants on any other, unless
#' [ag_grad()] has recorded a gradient on it.
#'
#' @section Where a gradient stops:
#' Under a tape, each of these gives a `vulkgrad_gradient_warning` that names the call, once for
#' each call and tape:
#' * a parameter or a result of the tape becomes plain numbers, as in `as.numeric(w)`, `sd(w)`,
#'   `apply(w, 1, sum)` or `predict(model, w)`;
#' * it is copied by [ag_tensor()] or [ag_param()], or given to [ag_launch()];
#' * a gradient is read, from `$grad` or from the result of [backward()]. Those are plain numbers,
#'   so a penalty on one would add nothing. [ag_grad()] gives a gradient that has its own.
#'
#' To say that you mean a constant, use `$data`, [ag_detach()] or `ag_no_grad()`. Printing,
#' assigning `$data` or `$requires_grad`, and numbers that go straight into a comparison or into
#' `cat()`, as in `if (as.numeric(loss) < 1)`, give no warning.
#'
#' @param expr The code to run.
#' @return The value of `expr`.
#' @seealso [backward()]
#' @examples
#' w <- ag_param(2)
#' loss <- with_grad_tape(w * w + ag_no_grad(10 * w))
#' backward(loss)
#' w$grad
#' @export
with_grad_tape <- function(expr) {
  outer <- state$tape
  # Exit code is not byte-compiled, which makes `$<-` slow there.
  on.exit(.Call(C_leave_tape, state, outer))
  state$tape <- .Call(C_new_tape)
  expr
}

#' @rdname with_grad_tape
#' @export
ag_no_grad <- function(expr) {
  if (!is.null(state$rule_tape)) {
    refuse_constant("calls ag_no_grad()")
  }
  outer <- state$tape
  on.exit(.Call(C_set_field, state, "tape", outer))
  state$tape <- NULL
  expr
}

# The `needs` of a parameter of halves, whose gradient is best not rounded to them.
wide_gradient <- 2L
