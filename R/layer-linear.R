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
#' @param bias Whether there is a `$b`.
#' @return A layer.
#' @examples
#' layer <- ag_linear(3, 2, "relu")
#' layer$forward(matrix(rnorm(12), 3))
#' names(layer$parameters())
#' @export
ag_linear <- function(in_features, out_features, activation = NULL, bias = TRUE) {
  in_features <- check_whole(in_features, "in_features")
  out_features <- check_whole(out_features, "out_features")
  check_activation(activation)
  check_flag(bias, "bias")
  new_layer(
    "ag_linear",
    W = uniform_parameter(
      c(out_features, in_features),
      sqrt(6 / (as.double(in_features) + out_features))
    ),
    b = if (bias) ag_param(ag_zeros(out_features)),
    in_features = in_features,
    out_features = out_features,
    activation = activation,
    bias = bias,
    .members = c("W", "b"),
    .shown = c("in_features", "out_features", "activation")
  )
}

uniform_parameter <- function(extents, limit, zero_column = NULL) {
  count <- prod(extents)
  if (count > .Machine$integer.max) {
    abort(
      "memory",
      "A %s tensor is past the limit of %d elements.",
      format_dim(extents),
      .Machine$integer.max
    )
  }
  values <- array(stats::runif(count, -limit, limit), extents)
  if (length(zero_column) > 0L) {
    values[, zero_column] <- 0
  }
  ag_param(values)
}

linear_forward <- function(self, x) {
  b <- .subset2(self, "b")
  affine(.subset2(self, "W"), x, if (is.null(b)) 0 else b, .subset2(self, "activation"))
}
