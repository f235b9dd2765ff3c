#' Clip gradients by their norm
#'
#' If the Euclidean norm of all the gradients together exceeds `max_norm`, scales them in place so
#' that it does not.
#'
#' @inheritParams optimizer_adam
#' @param grads The result of [backward()], for `$step(grads)`. `NULL` clips the parameters' own
#'   `$grad`, for `$step()`. A step that then uses the other of the two gives a warning.
#' @param max_norm The largest norm allowed.
#' @return The norm before clipping, invisibly; inside [ag_compile()], as a tensor.
#' @examples
#' w <- ag_param(c(3, 4))
#' grads <- backward(with_grad_tape(sum(w^2)))
#' print(clip_grad_norm(list(w), grads, max_norm = 1))
#' get0(as.character(w$id), envir = grads)
#' @export
clip_grad_norm <- function(params, grads, max_norm) {
  max_norm <- check_number(max_norm, "max_norm", min = 0)
  parameters <- parameter_list(params)
  gradients <- gradients_in(grads, parameters)
  present <- which(!vapply(gradients, is.null, NA))
  if (length(present) == 0L) {
    if (!is.null(grads)) warn_of_no_gradient(parameters, grads, "nothing is clipped")
    return(invisible(0))
  }

  found <- .Call(C_norm, gradients[present], max_norm)
  factor <- found[[2L]]
  for (i in present) {
    gradient <- gradients[[i]]
    if (is_ag_tensor(gradient)) {
      write_data(
        gradient,
        .Call(C_map, quote(gradient * factor), list(gradient = gradient, factor = factor))
      )
      if (max_norm < Inf) .Call(C_note_edit, gradient_cell(parameters[[i]]), gradient, TRUE)
    } else {
      assign(gradient_key(parameters[i]), gradient * as.double(factor), grads)
    }
  }
  invisible(if (is.null(state$recorder)) as.double(found[[1L]]) else found[[1L]])
}
