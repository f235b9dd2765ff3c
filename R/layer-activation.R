#' An activation as a layer
#'
#' `ag_prelu()` is a leaky ReLU that learns its slope below zero, `$alpha`: one for all features, or
#' one for each. The features are those of [ag_batch_norm()].
#'
#' @param num_features 1, or the number of features.
#' @param init The slope at first.
#' @param name An activation's name, as in [ag_linear()].
#' @param ... Its other arguments, such as `alpha` for `"leaky_relu"`.
#' @return A layer.
#' @examples
#' ag_activation("leaky_relu", alpha = 0.2)$forward(c(-1, 1))
#' ag_prelu(2)$forward(c(-1, 1))
#' @export
ag_activation <- function(name, ...) {
  name <- check_choice(name, "name", names(activations))
  arguments <- list(...)
  allowed <- names(formals(activations[[name]]))[-1L]
  if (length(arguments) > length(allowed) || !all(names(arguments) %in% c("", allowed))) {
    listed <- paste0("`", allowed, "`", collapse = " and ")
    abort(
      "value",
      "\"%s\" takes %s.",
      name,
      if (length(allowed) > 0L) paste("only", listed) else "no other argument"
    )
  }
  new_layer("ag_activation", name = name, arguments = arguments, .shown = "name")
}

activation_forward <- function(self, x) {
  activate <- activations[[.subset2(self, "name")]]
  arguments <- .subset2(self, "arguments")
  if (length(arguments) == 0L) activate(x) else call_with(activate, c(list(x), arguments))
}

check_activation <- function(activation) {
  if (!is.null(activation)) check_choice(activation, "activation", names(activations))
}

#' @rdname ag_activation
#' @export
ag_prelu <- function(num_features = 1, init = 0.25) {
  num_features <- check_whole(num_features, "num_features")
  new_layer(
    "ag_prelu",
    alpha = ag_param(rep(check_number(init, "init", open = "both"), num_features)),
    num_features = num_features,
    .members = "alpha",
    .shown = "num_features"
  )
}

prelu_forward <- function(self, x) {
  alpha <- .subset2(self, "alpha")
  features <- .subset2(self, "num_features")
  if (features > 1L) {
    alpha <- per_channel(alpha, channel_axis(x, features), features)
  }
  apply_op(ops$prelu, list(x = x, alpha = alpha))
}

formula_op(
  "prelu",
  where(x > 0, x, alpha * x),
  x = where(x > 0, g, alpha * g),
  alpha = where(x > 0, 0, g * x)
)
