#' Activation functions
#'
#' @param x A tensor or an array.
#' @param alpha The slope below zero.
#' @param approximate Whether to use the tanh approximation in place of `x * pnorm(x)`.
#' @return A tensor of the same shape.
#' @seealso [ag_elu()] for more.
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

#' More activation functions
#'
#' They have PyTorch's definitions, and its gradients at their corners.
#'
#' | Function | Value |
#' |---|---|
#' | `ag_elu()` | `x` above zero, else `alpha * expm1(x)` |
#' | `ag_celu()` | `x` above zero, else `alpha * expm1(x / alpha)` |
#' | `ag_selu()` | About `1.0507 * ag_elu(x, 1.6733)` |
#' | `ag_mish()` | `x * tanh(ag_softplus(x))` |
#' | `ag_hardtanh()`, `ag_relu6()` | `x` held between `lo` and `hi`, or between 0 and 6 |
#' | `ag_hardsigmoid()` | `ag_relu6(x + 3) / 6` |
#' | `ag_hardswish()` | `x * ag_hardsigmoid(x)` |
#' | `ag_log_sigmoid()` | `log(ag_sigmoid(x))`, exact in both tails |
#' | `ag_softsign()` | `x / (1 + abs(x))` |
#' | `ag_tanhshrink()` | `x - tanh(x)` |
#' | `ag_hardshrink()` | 0 within `lambda` of zero, else `x` |
#' | `ag_softshrink()` | `x` moved towards zero by at most `lambda` |
#' | `ag_glu()` | The first half of `x` times the sigmoid of its second half |
#'
#' @param x A tensor or an array.
#' @param alpha,lambda,lo,hi Numbers.
#' @param along The dimension that is halved. The channels of images are dimension 3.
#' @return A tensor.
#' @seealso [ag_relu()], and [ag_activation()] for the layer.
#' @examples
#' x <- ag_tensor(t(c(-4, -1, 0, 0.25, 7)))
#' rbind(ag_elu(x), ag_celu(x, 2), ag_selu(x), ag_mish(x), ag_log_sigmoid(x), ag_softsign(x))
#' rbind(ag_hardtanh(x), ag_relu6(x), ag_hardsigmoid(x), ag_hardswish(x))
#' rbind(ag_tanhshrink(x), ag_hardshrink(x), ag_softshrink(x))
#' ag_glu(c(1, 2, 0, 100))
#' @export
ag_elu <- function(x, alpha = 1) {
  exponential_unit(x, 1, check_number(alpha, "alpha", open = "both"), 1)
}

#' @rdname ag_elu
#' @export
ag_celu <- function(x, alpha = 1) {
  alpha <- check_positive(alpha, "alpha")
  exponential_unit(x, 1, alpha, 1 / alpha)
}

#' @rdname ag_elu
#' @export
ag_selu <- function(x) exponential_unit(x, 1.0507009873554805, 1.7580993408473766, 1)

exponential_unit <- function(x, above, below, rate) {
  apply_op(ops$exponential_unit, list(x = x, above = above, below = below, rate = rate))
}

# The branch that is not taken must not overflow, or the next derivative would be NaN.
formula_op(
  "exponential_unit",
  where(x > 0, above * x, below * expm1(rate * x)),
  x = g * where(x > 0, above, below * rate * exp(where(x > 0, 0, rate * x)))
)

#' @rdname ag_elu
#' @export
ag_mish <- function(x) apply_op(ops$mish, list(x = x))

# Past 20, the tanh is 1 in every dtype.
formula_op(
  "mish",
  x * tanh(log1p(exp(minimum(x, 20)))),
  x = g *
    (tanh(log1p(exp(minimum(x, 20)))) +
      if_positive(20 - x, x * sigmoid(x)) *
        (1 - tanh(log1p(exp(minimum(x, 20)))) * tanh(log1p(exp(minimum(x, 20))))))
)

#' @rdname ag_elu
#' @export
ag_hardtanh <- function(x, lo = -1, hi = 1) {
  ends <- check_interval(lo, hi, "")
  apply_op(ops$hardtanh, list(x = x, lo = ends[[1L]], hi = ends[[2L]]))
}

#' @rdname ag_elu
#' @export
ag_relu6 <- function(x) apply_op(ops$hardtanh, list(x = x, lo = 0, hi = 6))

formula_op("hardtanh", minimum(maximum(x, lo), hi), x = where((x > lo) * (x < hi), g, 0))

#' @rdname ag_elu
#' @export
ag_hardsigmoid <- function(x) apply_op(ops$hardsigmoid, list(x = x))

formula_op("hardsigmoid", minimum(relu(x + 3), 6) / 6, x = where(abs(x) < 3, g / 6, 0))

#' @rdname ag_elu
#' @export
ag_hardswish <- function(x) apply_op(ops$hardswish, list(x = x))

formula_op(
  "hardswish",
  x * (minimum(relu(x + 3), 6) / 6),
  x = g * where(abs(x) < 3, x / 3 + 0.5, x > 0)
)

#' @rdname ag_elu
#' @export
ag_log_sigmoid <- function(x) apply_op(ops$log_sigmoid, list(x = x))

formula_op("log_sigmoid", minimum(x, 0) - log1p(exp(-abs(x))), x = g * sigmoid(-x))

#' @rdname ag_elu
#' @export
ag_softsign <- function(x) apply_op(ops$softsign, list(x = x))

formula_op("softsign", x / (1 + abs(x)), x = g / ((1 + abs(x)) * (1 + abs(x))))

#' @rdname ag_elu
#' @export
ag_tanhshrink <- function(x) apply_op(ops$tanhshrink, list(x = x))

formula_op("tanhshrink", x - tanh(x), x = g * tanh(x) * tanh(x))

#' @rdname ag_elu
#' @export
ag_hardshrink <- function(x, lambda = 0.5) {
  apply_op(ops$shrink, list(x = x, lambda = check_nonnegative(lambda, "lambda"), by = 0))
}

#' @rdname ag_elu
#' @export
ag_softshrink <- function(x, lambda = 0.5) {
  lambda <- check_nonnegative(lambda, "lambda")
  apply_op(ops$shrink, list(x = x, lambda = lambda, by = lambda))
}

formula_op(
  "shrink",
  where(abs(x) > lambda, x - sign(x) * by, 0),
  x = where(abs(x) > lambda, g, 0)
)

#' @rdname ag_elu
#' @export
ag_glu <- function(x, along = 1) {
  along <- check_axis(along, "along", length(dim_of(x)))
  half <- dim_of(x)[[along]] %/% 2L
  if (dim_of(x)[[along]] != 2L * half) {
    abort("shape", "`x` is %s, so dimension %d cannot be halved.", format_dim(dim_of(x)), along)
  }
  x <- as_float_tensor(x)
  apply_op(ops$gate, list(x = slice(x, along, 1L, half), gate = slice(x, along, half + 1L, half)))
}

formula_op(
  "gate",
  x * sigmoid(gate),
  x = g * sigmoid(gate),
  gate = g * x * sigmoid(gate) * sigmoid(-gate)
)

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
  log_softmax = ag_log_softmax,
  elu = ag_elu,
  celu = ag_celu,
  selu = ag_selu,
  mish = ag_mish,
  hardtanh = ag_hardtanh,
  relu6 = ag_relu6,
  hardsigmoid = ag_hardsigmoid,
  hardswish = ag_hardswish,
  log_sigmoid = ag_log_sigmoid,
  softsign = ag_softsign,
  tanhshrink = ag_tanhshrink,
  hardshrink = ag_hardshrink,
  softshrink = ag_softshrink
)
