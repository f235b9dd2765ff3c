#' Layer normalization
#'
#' Gives each column (dimension 1, in an input of any rank) mean 0 and variance 1, then multiplies
#' it by `$gamma` and adds `$beta`. Both are `[num_features, 1]`, and at first ones and zeros.
#'
#' @param num_features The first extent of the input.
#' @param eps Added to the variance, which is the biased one.
#' @return A layer.
#' @examples
#' ag_layer_norm(4)$forward(40000:40003)
#' @export
ag_layer_norm <- function(num_features, eps = 1e-5) {
  num_features <- check_whole(num_features, "num_features")
  new_layer(
    "ag_layer_norm",
    eps = check_positive(eps, "eps"),
    gamma = ag_param(ag_ones(num_features)),
    beta = ag_param(ag_zeros(num_features)),
    num_features = num_features,
    .members = c("gamma", "beta"),
    .shown = "num_features"
  )
}

layer_norm_forward <- function(self, x) {
  operands <- list(x = x, gamma = .subset2(self, "gamma"), beta = .subset2(self, "beta"))
  layer_norm(operands, .subset2(self, "eps"))
}

layer_norm <- define_op(
  "layer_norm",
  function(operands, eps) {
    found <- prim_layer_norm(operands, eps)
    found[[1L]]
  },
  inputs = operands,
  saves = c(operands, mean = found[[2L]], scale = found[[3L]], eps = eps),
  rule = function(g, saved, needs) {
    through_twin(saved[c("x", "gamma", "beta")], widened(g), needs, function(x, gamma, beta) {
      deviation <- ag_sub(x, ag_mean(x, along = 1L))
      spread <- ag_sqrt(ag_add(ag_mean(ag_pow(deviation, 2), along = 1L), saved$eps))
      ag_add(ag_mul(ag_div(deviation, spread), as_column(gamma)), as_column(beta))
    })
  },
  fused = function(g, saved, needs) {
    # The walk sums a gradient down to a column by itself.
    total <- function(x, like) {
      extents <- dim_of(like)
      if (extents[[1L]] == prod(extents)) x else reshape(wide_sum(x, 2:6), extents)
    }
    terms <- if (needs[[2L]]) prim_map_gradient(quote(g * ((x - mean) * scale)), saved, g)
    list(
      if (needs[[1L]]) prim_layer_norm_slope(saved$x, saved$gamma, g, saved$mean, saved$scale),
      if (needs[[2L]]) total(terms, saved$gamma),
      if (needs[[3L]]) total(g, saved$beta),
      terms
    )
  },
  frees = found[-1L]
)
