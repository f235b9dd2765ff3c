#' A chain of layers
#'
#' @param ... Layers or functions of one tensor, or one list of them. A list or environment with
#'   `$forward` and `$parameters` counts as a layer.
#' @return A layer with the field `$layers`. Its parameters are named `layer1_W`, `layer1_b` and so
#'   on.
#' @examples
#' model <- ag_sequential(ag_linear(4, 8), ag_relu, ag_linear(8, 1))
#' model
#' model$forward(matrix(rnorm(8), 4))
#' @export
ag_sequential <- function(...) {
  layers <- list(...)
  if (length(layers) == 1L && is.list(layers[[1]]) && !is_layer(layers[[1]])) {
    layers <- layers[[1]]
  }
  for (i in seq_along(layers)) {
    if (!is_layer(layers[[i]]) && !is.function(layers[[i]])) {
      abort("type", "Layer %d must be a layer or a function, not %s.", i, describe(layers[[i]]))
    }
    if (typeof(layers[[i]]) == "closure" && is.null(formals(layers[[i]]))) {
      abort("value", "Layer %d is a function of no arguments. Call it, as in ag_flatten().", i)
    }
  }
  new_layer("ag_sequential", layers = layers)
}

sequential_forward <- function(self, x) {
  for (layer in member_of(self, "layers")) {
    forward <- visible_method(layer, "forward")
    x <- if (!is.null(forward)) {
      forward(layer, x)
    } else if (is.function(layer)) {
      layer(x)
    } else {
      member_of(layer, "forward")(x)
    }
  }
  x
}

#' @export
layer_members.ag_sequential <- function(self) {
  layers <- member_of(self, "layers")
  structure(layers, names = sprintf("layer%d", seq_along(layers)))
}

#' @export
format.ag_sequential <- function(x, ...) {
  sprintf("ag_sequential(%s)", counted(length(x$layers), "layer"))
}

#' A layer of your own
#'
#' @param forward A `function(self, x, ...)`, where `self` is the layer.
#' @param ... Named layers, parameters, other tensors, lists of those, and any settings. They become
#'   the layer's fields. [ag_state()] has the tensors, and not the settings.
#' @return A layer. A sublayer's parameters are named after it: `hidden_W`, or `blocks_1_W` in a
#'   list.
#' @examples
#' residual <- ag_module(
#'   function(self, x) x + self$gain * self$inner$forward(x),
#'   inner = ag_linear(3, 3, "tanh"), gain = ag_param(0.1)
#' )
#' residual$forward(c(1, 2, 3))
#' names(residual$parameters())
#' @export
ag_module <- function(forward, ...) {
  members <- list(...)
  labels <- names(members) %||% character(length(members))
  written <- names(match.call(function(...) NULL, sys.call(), envir = parent.frame()))[-1L]
  # R takes a member such as `f` for `forward`.
  short <- which(nzchar(written) & startsWith("forward", as.character(written)))
  if (length(short) == 1L && !"forward" %in% written && sum(!nzchar(labels)) == 1L) {
    given <- structure(append(members, list(forward), short - 1L), names = written)
    forward <- given[[which(!nzchar(written))]]
    members <- given[nzchar(written)]
    labels <- names(members)
  }
  check_function(forward, "forward")
  if (!all(nzchar(labels)) || anyDuplicated(labels)) {
    abort("value", "Every member of a module needs a name of its own.")
  }
  taken <- labels[labels %in% c("training", "parameters", "params") | startsWith(labels, ".")]
  if (length(taken) > 0L) {
    abort("value", "A module's member cannot be named `%s`.", taken[[1]])
  }
  holds_tensor <- function(member) any(vapply(references_in(member), is_ag_tensor, NA))
  new_object(
    c("ag_module", "ag_layer"),
    c(
      members,
      list(
        training = TRUE,
        .forward = forward,
        .members = labels,
        .tensors = labels[vapply(members, holds_tensor, NA)]
      )
    )
  )
}

module_forward <- function(self, x, ...) member_of(self, ".forward")(self, x, ...)

# Layers and parameters that were assigned later count too.
#' @export
layer_members.ag_module <- function(self) {
  present <- setdiff(ls(self), c("training", "forward", "parameters", "params"))
  members_of(self, union(intersect(.subset2(self, ".members"), present), present))
}
