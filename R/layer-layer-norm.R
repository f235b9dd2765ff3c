#' Layer normalization
#'
#' Gives each column (dimension 1, in an input of any rank) mean 0 and variance 1, then multiplies
#' it by `$gamma` and adds `$beta`. Both are `[num_features, 1]`, and at first ones and zeros.
#'
#' `ag_rms_norm()` divides each column by its root mean square instead, and has no `$beta`.
#'
#' @param num_features The first extent of the input.
#' @param eps Added to the variance, which is the biased one. In `ag_rms_norm()` it is added to the
#'   mean square, and `NULL` is the machine epsilon: `2^-52` for f64, and otherwise `2^-23`.
#' @param affine Whether there are parameters.
#' @param bias Whether `$beta` is among them.
#' @return A layer.
#' @examples
#' ag_layer_norm(4)$forward(40000:40003)
#' ag_rms_norm(2)$forward(c(3, 4))
#' @export
ag_layer_norm <- function(num_features, eps = 1e-5, affine = TRUE, bias = TRUE) {
  num_features <- check_whole(num_features, "num_features")
  new_norm_layer(
    "ag_layer_norm",
    num_features,
    affine,
    bias,
    eps = check_positive(eps, "eps"),
    num_features = num_features,
    .shown = "num_features"
  )
}

#' @rdname ag_layer_norm
#' @export
ag_rms_norm <- function(num_features, eps = NULL, affine = TRUE) {
  num_features <- check_whole(num_features, "num_features")
  new_norm_layer(
    "ag_rms_norm",
    num_features,
    affine,
    FALSE,
    eps = if (!is.null(eps)) check_positive(eps, "eps"),
    num_features = num_features,
    .shown = c("num_features", "eps")
  )
}

new_norm_layer <- function(class, count, affine, bias, ...) {
  new_layer(
    class,
    ...,
    affine = check_flag(affine, "affine"),
    bias = check_flag(bias, "bias"),
    gamma = if (affine) ag_param(ag_ones(count)),
    beta = if (affine && bias) ag_param(ag_zeros(count)),
    .members = c("gamma", "beta")
  )
}

check_features <- function(x, features) {
  if (dim_of(x)[[1L]] != features) {
    abort(
      "shape",
      "`x` is %s, but this layer needs %d features along dimension 1.",
      format_dim(dim_of(x)),
      features
    )
  }
}

layer_norm_forward <- function(self, x) {
  gamma <- .subset2(self, "gamma")
  beta <- .subset2(self, "beta")
  if (!is.null(gamma) && !is.null(beta)) {
    return(layer_norm(list(x = x, gamma = gamma, beta = beta), .subset2(self, "eps")))
  }
  check_features(x, .subset2(self, "num_features"))
  plain_layer_norm(as_float_tensor(as_operand(x, gamma, "x")), gamma, beta, .subset2(self, "eps"))
}

# A parameter that is NULL changes nothing.
plain_layer_norm <- function(x, gamma, beta, eps) {
  constant <- function(value) filled_like(x, value, dim_of(x)[[1L]])
  layer_norm(list(x = x, gamma = gamma %||% constant(1), beta = beta %||% constant(0)), eps)
}

rms_norm_forward <- function(self, x) {
  check_features(x, .subset2(self, "num_features"))
  gamma <- .subset2(self, "gamma")
  x <- as_float_tensor(as_operand(x, gamma, "x"))
  eps <- .subset2(self, "eps") %||% if (dtype_of(x) == "f64") 2^-52 else 2^-23
  through_f32(x, function(x) {
    squares <- ag_pow(x, 2)
    scale <- ag_div(1, ag_sqrt(ag_add(divided_sum(squares, 1L, dim_of(x)[[1L]]), eps)))
    prim_release(squares)
    apply_op(ops$scale_twice, list(x = x, scale = scale, gamma = gamma %||% 1))
  })
}

formula_op(
  "scale_twice",
  x * scale * gamma,
  x = g * gamma * scale,
  scale = g * gamma * x,
  gamma = g * x * scale
)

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
    sums <- if (length(saved$x) == 0L) {
      rep(list(wide_sum(g, 2:6)), 2L)
    } else if (needs[[2L]] || needs[[3L]]) {
      given <- list(x = saved$x, g = g)
      run_primitive("layer_norm_weight_gradient", given, wide = saved[c("mean", "scale")])
    }
    list(
      if (needs[[1L]]) prim_layer_norm_slope(saved$x, saved$gamma, g, saved$mean, saved$scale),
      if (needs[[2L]]) prim_reshape(sums[[2L]], dim_of(saved$gamma)),
      if (needs[[3L]]) prim_reshape(sums[[1L]], dim_of(saved$beta))
    )
  },
  frees = found[-1L]
)
