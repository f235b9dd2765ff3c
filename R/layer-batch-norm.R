#' Batch normalization
#'
#' Standardises each feature, then scales it by `$gamma` and shifts it by `$beta`. In training mode
#' it uses the batch's mean and biased variance, and moves `$running_mean` and `$running_var`
#' towards them; in evaluation mode it uses those. They read and assign as `[features, 1]` matrices.
#'
#' The features of a table or a sequence are its dimension 1. Those of images,
#' `[width, height, channels, batch]`, are the channels.
#'
#' A bias just before it has no gradient but rounding errors, which Adam turns into steps. Such a
#' bias wanders, differently on each device, and the running mean follows it.
#'
#' @param num_features The number of features.
#' @param eps Added to the variance.
#' @param momentum The weight of each new batch in the running statistics.
#' @inheritParams ag_layer_norm
#' @return A layer.
#' @examples
#' norm <- ag_batch_norm(2)
#' norm$forward(matrix(c(1, 10, 2, 20, 3, 30), 2))
#' norm$running_mean
#' @export
ag_batch_norm <- function(num_features, eps = 1e-5, momentum = 0.1, affine = TRUE, bias = TRUE) {
  num_features <- check_whole(num_features, "num_features")
  buffers <- lapply(
    list(running_mean = ag_zeros(num_features), running_var = ag_ones(num_features)),
    widened
  )
  new_norm_layer(
    "ag_batch_norm",
    num_features,
    affine,
    bias,
    num_features = num_features,
    eps = check_positive(eps, "eps"),
    momentum = check_number(momentum, "momentum", 0, 1),
    .buffers = buffers,
    .shown = "num_features"
  )
}

write_buffer <- function(buffer, name, value) {
  if (!same_extents(dim_of(value, name), dim_of(buffer))) {
    abort(
      "shape",
      "`%s` must be %s, not %s.",
      name,
      format_dim(dim_of(buffer)),
      format_dim(dim_of(value))
    )
  }
  write_data(buffer, value)
}

# The dimension that has the features: 1, or the channels of images.
channel_axis <- function(x, features = NULL) {
  extents <- dim_of(x)
  axis <- if (length(extents) >= 4L) length(extents) - 1L else 1L
  if (!is.null(features) && extents[[axis]] != features) {
    abort(
      "shape",
      "`x` is %s, but this layer needs %d features along dimension %d.",
      format_dim(extents),
      features,
      axis
    )
  }
  axis
}

per_channel <- function(values, axis, count) {
  if (axis == 1L) values else in_shape(values, c(rep(1L, axis - 1L), count))
}

batch_norm_forward <- function(self, x) {
  axis <- channel_axis(x, .subset2(self, "num_features"))
  gamma <- .subset2(self, "gamma")
  x <- if (is.null(gamma)) as_float_tensor(x) else as_operand(x, gamma, "x")
  if (.subset2(self, "training") && length(x) > 0) {
    return(normalize_batch(self, x, axis))
  }
  if (is.null(state$tape) && is.null(state$trace)) {
    normalize_in_one_pass(self, x, axis)
  } else if (is.null(gamma) || is_half(gamma)) {
    through_f32(x, function(x) normalize_as_tracked(self, x, axis))
  } else {
    normalize_as_tracked(self, widened(x), axis)
  }
}

feature_dim <- function(x, axis) replace(rep(1L, max(axis, 2L)), axis, dim_of(x)[[axis]])

normalize_batch <- function(self, x, axis) {
  found <- standardized_by(self, x, c(axis, axis), feature_dim(x, axis))
  running <- .subset2(self, ".buffers")
  track(running$running_mean, found[[2L]]$mean, .subset2(self, "momentum"))
  track(running$running_var, found[[2L]]$variance, .subset2(self, "momentum"))
  found[[1L]]
}

normalize_as_tracked <- function(self, x, axis) {
  per_feature <- function(values) per_channel(values, axis, dim_of(x)[[axis]])
  gamma <- widened(.subset2(self, "gamma"))
  beta <- .subset2(self, "beta")
  running <- .subset2(self, ".buffers")
  deviation <- ag_sub(x, per_feature(running$running_mean))
  variance <- per_feature(running$running_var)
  gamma <- if (is.null(gamma)) 1 else per_feature(gamma)
  out <- ag_mul(deviation, ag_div(gamma, ag_sqrt(ag_add(variance, .subset2(self, "eps")))))
  if (!is.null(beta)) {
    out <- ag_add(out, per_feature(widened(beta)))
  }
  weights <- list(.subset2(self, "gamma"), beta, running$running_mean, running$running_var)
  as_one_step("batch_norm", out, list(x, weights, axis, .subset2(self, "eps")))
}

# The same numbers, where no step has to be noted.
normalize_in_one_pass <- function(self, x, axis) {
  running <- .subset2(self, ".buffers")
  gamma <- .subset2(self, "gamma")
  slope <- prim_map(
    quote(gamma / sqrt(variance + eps)),
    list(gamma = gamma %||% 1, variance = running$running_var, eps = .subset2(self, "eps"))
  )
  line <- list(mean = running$running_mean, slope = slope, beta = .subset2(self, "beta") %||% 0)
  line <- lapply(line, spread_weight, feature_dim(x, axis), prim_reshape)
  formula <- quote((x - mean) * slope + beta)
  stays_half <- is_half(x) && (is.null(gamma) || is_half(gamma))
  out <- prim_map(if (stays_half) call("narrow", formula) else formula, c(list(x = x), line))
  # Beside f64, a map neither reads nor writes halves.
  if (stays_half && !is_half(out)) convert(out, NULL, dtype_of(x)) else out
}

track <- function(running, batch, momentum) {
  if (isTRUE(state$statistics_frozen)) {
    return()
  }
  operands <- list(
    running = running,
    batch = prim_reshape(batch, dim_of(running)),
    momentum = momentum
  )
  updated <- prim_map(quote((1 - momentum) * running + momentum * batch), operands)
  prim_assign(running, placed_like(updated, running, "data"))
}
