#' Record operations for differentiation
#'
#' `with_grad_tape()` records, on a fresh tape, every operation that depends on a parameter.
#' `ag_no_grad()` suspends the recording. Both evaluate `expr` in the caller's frame. An inner tape
#' leaves the outer one intact; the results of one tape are constants on any other.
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
  on.exit(state$tape <- outer)
  state$tape <- new_tape()
  expr
}

#' @rdname with_grad_tape
#' @export
ag_no_grad <- function(expr) {
  outer <- state$tape
  on.exit(state$tape <- outer)
  state$tape <- NULL
  expr
}

# Positions count every entry ever recorded; the first `spent` of them have been dropped.
new_tape <- function() {
  tape <- new.env(hash = FALSE, parent = emptyenv())
  tape$entries <- list()
  tape$size <- 0L
  tape$spent <- 0L
  tape
}

# Puts `out` on the tape if any of the `inputs` needs a gradient, and returns it.
#
# `rule(g, saved, needs)` gets the gradient of `out` and returns a list with a gradient for each
# input whose `needs` is TRUE. Each is `g` or a new tensor, and need only broadcast against its
# input. `inputs` and `saved` are evaluated only when they are used.
record <- function(out, rule, inputs, saved = NULL) {
  out # It may be a promise whose own ops must reach the tape first.
  tape <- state$tape
  if (is.null(tape)) return(out)
  position <- tape$size + 1L
  links <- .Call(C_link, out, inputs, tape, position)
  if (is.null(links)) return(out)
  tape$entries[[position - tape$spent]] <- list(
    rule = rule, saved = .Call(C_snapshot, saved),
    needs = links[[1L]], targets = links[[2L]], forms = links[[3L]]
  )
  tape$size <- position
  out
}

pass_rule <- function(g, saved, needs) list(g)
