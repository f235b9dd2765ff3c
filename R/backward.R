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
  if (!is.environment(loss)) {
    check_tensor(loss, "loss")
  }
  if (!missing(retain)) {
    check_flag(retain, "retain")
  }
  invisible(differentiate(loss, retain, TRUE))
}

# Walks the tape back from the loss. An entry is a parameter, or an op's rule and its arguments.
differentiate <- function(loss, retain, add_to_grad) {
  walk <- .Call(C_start_walk, loss, retain)
  outer <- state$tape
  on.exit(.Call(C_set_field, state, "tape", outer))
  state$tape <- NULL
  entries <- walk[[1L]]
  gradients <- walk[[2L]]
  for (i in seq.int(length(gradients), 1L)) {
    entry <- entries[[i]]
    if (is.environment(entry) || is.null(gradients[[i]])) {
      next
    }
    .Call(C_propagate, walk, i, entry[[1L]]$fused(gradients[[i]], entry[[2L]], entry[[3L]]), retain)
  }
  .Call(C_finish_walk, walk, retain, add_to_grad, gradient_accessor)
}

gradient_accessor <- quote(function(value) gradient_access(cell, parameter, value))

gradient_access <- function(cell, parameter, value) {
  if (missing(value)) read_gradient(cell, parameter) else write_gradient(cell, parameter, value)
}

gradient_key <- function(parameters) as.character(.Call(C_id_of, parameters))

# For each parameter: a tensor, an array that the user put there, or NULL.
gradients_in <- function(grads, parameters) {
  if (!is.null(grads) && (!is.environment(grads) || is.object(grads))) {
    refuse(grads, "grads", "the result of backward()", FALSE)
  }
  .Call(C_gradients_in, grads, parameters)
}
