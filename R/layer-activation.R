#' An activation as a layer
#'
#' @param name An activation's name, as in [ag_linear()].
#' @param ... Its other arguments, such as `alpha` for `"leaky_relu"`.
#' @return A layer.
#' @examples
#' ag_activation("leaky_relu", alpha = 0.2)$forward(c(-1, 1))
#' @export
ag_activation <- function(name, ...) {
  name <- check_choice(name, "name", names(activations))
  arguments <- list(...)
  allowed <- names(formals(activations[[name]]))[-1L]
  if (length(arguments) > length(allowed) || !all(names(arguments) %in% c("", allowed))) {
    abort(
      "value",
      "\"%s\" takes %s.",
      name,
      if (length(allowed) > 0L) sprintf("only `%s`", allowed) else "no other argument"
    )
  }
  new_layer("ag_activation", name = name, arguments = arguments, .shown = "name")
}

activation_forward <- function(self, x) {
  call_with(activations[[.subset2(self, "name")]], c(list(x), .subset2(self, "arguments")))
}

check_activation <- function(activation) {
  if (!is.null(activation)) check_choice(activation, "activation", names(activations))
}
