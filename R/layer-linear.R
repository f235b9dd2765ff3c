#' A dense layer
#'
#' Computes `activation(W %*% x + b)` along dimension 1 of an input of any rank.
#'
#' A layer is an environment with `$forward(x)`, `$parameters()` (a named list) and `$training`.
#' Its parameters are fields, which can be replaced. This one has `$W`, `[out, in]` and at first
#' uniform within `sqrt(6 / (in + out))` of zero, and `$b`, `[out, 1]` and at first zero.
#'
#' @param in_features,out_features The first extent of the input and of the output.
#' @param activation `NULL`, or one of `r toString(dQuote(names(activations), FALSE))`. The first
#'   two do nothing.
#' @return A layer.
#' @examples
#' layer <- ag_linear(3, 2, "relu")
#' layer$forward(matrix(rnorm(12), 3))
#' names(layer$parameters())
#' @export
ag_linear <- function(in_features, out_features, activation = NULL) {
  in_features <- check_whole(in_features, "in_features")
  out_features <- check_whole(out_features, "out_features")
  check_activation(activation)
  new_layer(
    "ag_linear",
    W = uniform_parameter(
      c(out_features, in_features),
      sqrt(6 / (as.double(in_features) + out_features))
    ),
    b = ag_param(ag_zeros(out_features)),
    in_features = in_features,
    out_features = out_features,
    activation = activation,
    .members = c("W", "b"),
    .shown = c("in_features", "out_features", "activation")
  )
}

uniform_parameter <- function(extents, limit) {
  count <- prod(extents)
  if (count > .Machine$integer.max) {
    abort(
      "memory",
      "A %s tensor is past the limit of %d elements.",
      format_dim(extents),
      .Machine$integer.max
    )
  }
  ag_param(array(stats::runif(count, -limit, limit), extents))
}

linear_forward <- function(self, x) {
  affine(.subset2(self, "W"), x, .subset2(self, "b"), .subset2(self, "activation"))
}
