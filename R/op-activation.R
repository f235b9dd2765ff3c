#' Activation functions
#'
#' @param x A tensor or an array.
#' @param alpha The slope below zero.
#' @param approximate Whether to use the tanh approximation in place of `x * pnorm(x)`.
#' @return A tensor of the same shape.
#' @examples
#' x <- ag_tensor(t(-2:2))
#' ag_relu(x)
#' rbind(ag_leaky_relu(x, 0.1), ag_gelu(x), ag_silu(x), ag_softplus(x))
#' rbind(ag_sigmoid(x), ag_tanh(x))
#' @export
ag_relu <- function(x) apply_op(ops$relu, list(x = x))

formula_op("relu", relu(x), x = if_positive(y, g))

#' @rdname ag_relu
#' @export
ag_sigmoid <- function(x) apply_op(ops$sigmoid, list(x = x))

formula_op("sigmoid", sigmoid(x), x = g * y * (1 - y))

#' @rdname ag_relu
#' @export
ag_tanh <- function(x) apply_op(ops$tanh, list(x = x))

formula_op("tanh", tanh(x), x = g * (1 - y * y))

#' @rdname ag_relu
#' @export
ag_leaky_relu <- function(x, alpha = 0.01) {
  apply_op(ops$leaky_relu, list(x = x, alpha = check_number(alpha, "alpha", open = "both")))
}

formula_op("leaky_relu", where(x > 0, x, alpha * x), x = where(x > 0, g, alpha * g))

#' @rdname ag_relu
#' @export
ag_gelu <- function(x, approximate = FALSE) {
  apply_op(if (check_flag(approximate, "approximate")) ops$gelu_tanh else ops$gelu, list(x = x))
}

formula_op(
  "gelu",
  x * pnorm(x),
  x = g * (pnorm(x) + x * exp(x * x * -0.5) * 0.3989422804014327)
)
# (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u.
formula_op(
  "gelu_tanh",
  x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * (x * x))),
  x = g *
    sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * (x * x))) *
    (1 + if_positive(
      1e3 - x * x,
      x * (1 - sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * (x * x)))) *
        (1.5957691216057308 + 0.21406444881780073 * (x * x))
    ))
)

#' @rdname ag_relu
#' @export
ag_silu <- function(x) apply_op(ops$silu, list(x = x))

formula_op("silu", x * sigmoid(x), x = g * sigmoid(x) * (1 + x * (1 - sigmoid(x))))

#' @rdname ag_relu
#' @export
ag_softplus <- function(x) apply_op(ops$softplus, list(x = x))

formula_op("softplus", relu(x) + log1p(exp(-abs(x))), x = g * sigmoid(x))

#' Softmax
#'
#' @param x A tensor or an array.
#' @param along The dimension over which the probabilities sum to 1.
#' @return A tensor of the same shape: the probabilities, or their logarithms.
#' @examples
#' ag_softmax(matrix(c(1, 2, 3, 1000, 0, 0), 3))
#' ag_log_softmax(matrix(1:4, 2), along = 2)
#' @export
ag_softmax <- function(x, along = 1) {
  softmax_shares(x, check_axis(along, "along", length(dim_of(x))))
}

#' @rdname ag_softmax
#' @export
ag_log_softmax <- function(x, along = 1) {
  log_shares(x, check_axis(along, "along", length(dim_of(x))))
}

softmax_shares <- define_op(
  "softmax",
  function(x, along) prim_softmax(x, along, take_log = FALSE),
  inputs = list(x),
  saves = list(y = y, along = along),
  rule = function(g, saved, needs) {
    y <- widened(saved$y)
    list(ag_mul(y, ag_sub(g, summed(ag_mul(g, y), saved$along))))
  },
  fused = function(g, saved, needs) {
    overlap <- wide_sum(prim_map(quote(wide(g * y)), list(g = g, y = saved$y)), saved$along)
    list(prim_map(quote(y * (g - overlap)), list(y = saved$y, g = g, overlap = overlap)))
  }
)

log_shares <- define_op(
  "log_softmax",
  function(x, along) prim_softmax(x, along, take_log = TRUE),
  inputs = list(x),
  saves = list(y = y, along = along),
  rule = function(g, saved, needs) {
    list(ag_sub(g, ag_mul(ag_exp(widened(saved$y)), summed(widened(g), saved$along))))
  },
  fused = function(g, saved, needs) {
    total <- wide_sum(g, saved$along)
    list(prim_map(quote(g - exp(y) * total), list(y = saved$y, g = g, total = total)))
  }
)

activations <- list(
  linear = identity,
  none = identity,
  relu = ag_relu,
  sigmoid = ag_sigmoid,
  tanh = ag_tanh,
  leaky_relu = ag_leaky_relu,
  gelu = ag_gelu,
  silu = ag_silu,
  softplus = ag_softplus,
  softmax = ag_softmax,
  log_softmax = ag_log_softmax
)
