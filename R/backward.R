#' Compute gradients
#'
#' Finds the gradient of `loss` for every parameter that it depends on, and adds it to that
#' parameter's `$grad`. Nothing leaves the device until it is read.
#'
#' @param loss A 1 x 1 tensor that was computed inside [with_grad_tape()].
#' @param retain Whether to keep the tape for another call. Otherwise what it saved is freed.
#' @return Invisibly, an environment in which `get0(as.character(p$id), envir = grads)` is the
#'   gradient of the parameter `p`, as an R array. An array assigned there is what an optimizer's
#'   `$step(grads)` then uses.
#' @examples
#' w <- ag_param(c(1, 2, 3))
#' grads <- backward(with_grad_tape(sum(w^2)))
#' get0(as.character(w$id), envir = grads)
#' w$grad
#' @export
backward <- function(loss, retain = FALSE) {
  found <- differentiate(loss, check_flag(retain, "retain"))
  grads <- new.env(parent = emptyenv())
  for (key in names(found)) {
    leaf <- found[[key]]
    .Call(C_accumulate, gradient_cell(leaf$parameter), leaf$gradient, leaf$parameter)
    makeActiveBinding(key, gradient_binding(leaf$gradient, leaf$parameter), grads)
  }
  invisible(grads)
}

gradient_key <- function(parameters) as.character(.Call(C_id_of, parameters))

gradient_binding <- function(cell, parameter) {
  force(cell)
  force(parameter)
  function(value) gradient_access(cell, parameter, value)
}

gradient_access <- function(cell, parameter, value) {
  if (!missing(value)) return(write_gradient(cell, parameter, value))
  if (!state$gradients_as_tensors) return(read_gradient(cell, parameter))
  if (!.Call(C_is_empty, cell)) cell
}

# For each parameter: a tensor, an array that the user put there, or NULL.
gradients_in <- function(grads, parameters) {
  if (is.null(grads)) return(lapply(parameters, held_gradient))
  if (is.list(grads) && !is.null(names(grads))) return(grads[gradient_key(parameters)])
  if (!is.environment(grads) || is.object(grads)) refuse(grads, "grads", "the result of backward()", FALSE)
  on.exit(state$gradients_as_tensors <- FALSE)
  state$gradients_as_tensors <- TRUE
  mget(gradient_key(parameters), grads, ifnotfound = list(NULL))
}

loss_origin <- function(loss) {
  extents <- dim_of(check_tensor(loss, "loss"))
  if (any(extents != 1L)) {
    abort("shape", "`loss` must be 1 x 1, not %s. Reduce it with ag_sum() or ag_mean().", format_dim(extents))
  }
  .Call(C_origin, loss) %||% abort(
    "value", "`loss` was not recorded. Compute it inside with_grad_tape(), from at least one parameter."
  )
}

abort_spent <- function() {
  abort("value", "The tape is spent: backward() has freed what it saved. Pass `retain = TRUE` to all but the last call.")
}

# Walks the tape back from the loss. Returns an environment that has, under each parameter's key,
# the `parameter` and its `gradient`.
differentiate <- function(loss, retain) {
  origin <- loss_origin(loss)
  tape <- origin[[1L]]
  entries <- tape$entries
  spent <- tape$spent
  last <- origin[[2L]] - spent
  if (last < 1L) abort_spent()
  outer <- state$tape
  on.exit(state$tape <- outer)
  state$tape <- NULL
  if (!retain) spend(tape)

  pending <- vector("list", last)
  pending[[last]] <- filled_like(loss, 1)
  leaves <- new.env(parent = emptyenv())
  for (i in seq.int(length(entries), 1L)) {
    entry <- entries[[i]]
    g <- if (i <= last) pending[[i]]
    gradients <- if (!is.null(g)) entry$rule(g, entry$saved, entry$needs)
    for (j in if (!is.null(g)) seq_along(entry$needs)[entry$needs]) {
      target <- entry$targets[[j]]
      if (!is.integer(target)) {
        add_to_leaf(leaves, target, gradients[[j]], entry$forms[[j]])
        next
      }
      if (target <= spent) abort_spent()
      pending[[target - spent]] <- .Call(C_accumulate, pending[[target - spent]], gradients[[j]], entry$forms[[j]])
    }
    .Call(C_release, list(g, gradients, if (!retain) entry$saved))
  }
  leaves
}

spend <- function(tape) {
  tape$entries <- list()
  tape$spent <- tape$size
}

add_to_leaf <- function(leaves, parameter, gradient, form) {
  key <- gradient_key(list(parameter))
  total <- .Call(C_accumulate, leaves[[key]]$gradient, gradient, form)
  leaves[[key]] <- list(parameter = parameter, gradient = total)
}
