# ONNX's norms; see R/onnx-run.R.

normalize_layer <- function(
  X,
  Scale,
  B = NULL,
  axis = -1,
  epsilon = 1e-5,
  stash_type = 1,
  .outputs
) {
  position <- position_in(X, axis)
  lines <- (if (position == length(X$shape)) X else as_lines(X, position))$x
  is_column <- function(P) {
    is.null(P) || (prod(P$shape) == dim_of(lines)[[1L]] && !any(outer_extents(P) > 1))
  }
  outer_extents <- function(P) utils::head(P$shape, position - length(X$shape) - 1L)
  column <- function(P) if (!is.null(P)) reshaped(P, prod(P$shape))$x
  out <- if (is_column(Scale) && is_column(B)) {
    onnx_value(plain_layer_norm(lines, column(Scale), column(B), epsilon), X$shape, X$type)
  } else {
    plain <- onnx_value(plain_layer_norm(lines, NULL, NULL, epsilon), X$shape, X$type)
    alike(X, plain$x * Scale$x + (B$x %||% 0))
  }
  if (!any(.outputs[-1L])) {
    return(list(out))
  }
  along <- along_of(X, position:length(X$shape))
  mean <- ag_mean(widened(X$x), along = along)
  scale <- 1 / sqrt(ag_mean((X$x - mean)^2, along = along) + epsilon)
  list(out, ranked(mean, length(X$shape), "F32"), ranked(scale, length(X$shape), "F32"))
}

# A weight may also have one number for each group.
normalize_groups <- function(X, Scale, B, num_groups, epsilon = 1e-5, stash_type = 1) {
  within <- X$shape[[2L]] / num_groups
  grouped <- reshape(X$x, c(prod(X$shape[-(1:2)]), within, num_groups, X$shape[[1L]]))
  layer <- list(gamma = Scale$x, beta = B$x, eps = epsilon)
  weight_dim <- c(1L, prod(Scale$shape) / num_groups, num_groups)
  onnx_value(standardized_by(layer, grouped, 3:4, weight_dim)[[1L]], X$shape, X$type)
}

# The momentum is the share that the running statistics keep.
normalize_channels <- function(
  X,
  Scale,
  B,
  Running_mean,
  Running_var,
  epsilon = 1e-5,
  momentum = 0.9,
  training_mode = 0,
  .outputs,
  .run
) {
  along <- along_of(X, 2L)
  weight_dim <- replace(rep(1L, max(along, 2L)), along, X$shape[[2L]])
  running <- list(Running_mean, Running_var)
  learns <- .run$learns_statistics && isTRUE(Running_mean$is_buffer && Running_var$is_buffer)
  if (!learns && training_mode == 0) {
    spread <- function(P) reshape(widened(P$x), weight_dim)
    slope <- spread(Scale) / sqrt(spread(Running_var) + epsilon)
    out <- (X$x - spread(Running_mean)) * slope + spread(B)
    weights <- list(Scale$x, B$x, Running_mean$x, Running_var$x)
    return(list(alike(X, as_one_step("batch_norm", out, list(X$x, weights, along, epsilon)))))
  }
  layer <- list(gamma = Scale$x, beta = B$x, eps = epsilon)
  found <- standardized_by(layer, X$x, c(along, along), weight_dim)
  updated <- Map(
    function(Old, batch) {
      new <- Old$x * momentum + reshape(batch, dim_of(Old$x)) * (1 - momentum)
      if (learns) {
        track(Old$x, batch, 1 - momentum)
      }
      alike(Old, new)
    },
    running,
    found[[2L]][c("mean", "variance")]
  )
  c(list(alike(X, found[[1L]])), updated)
}

onnx_norms <- list(
  BatchNormalization = normalize_channels,
  GroupNormalization = normalize_groups,
  InstanceNormalization = function(X, Scale, B, epsilon = 1e-5) {
    normalize_groups(X, Scale, B, X$shape[[2L]], epsilon)
  },
  LayerNormalization = normalize_layer,
  RMSNormalization = function(X, Scale, axis = -1, epsilon = 1e-5, stash_type = 1) {
    along <- along_of(X, position_in(X, axis):length(X$shape))
    scale <- 1 / sqrt(ag_mean(widened(X$x)^2, along = along) + epsilon)
    alike(X, apply_op(ops$scale_twice, list(x = X$x, scale = scale, gamma = Scale$x)))
  },
  LpNormalization = function(X, axis = -1, p = 2) {
    along <- along_of(X, position_in(X, axis))
    norms <- summed(abs(widened(X$x))^p, along)^(1 / p)
    alike(X, X$x / ag_where(norms == 0, 1, norms))
  },
  MeanVarianceNormalization = function(X, axes = c(0, 2, 3)) {
    along <- along_of(X, position_in(X, axes))
    deviation <- widened(X$x) - ag_mean(X$x, along = along)
    alike(X, deviation / (sqrt(ag_mean(deviation^2, along = along)) + 1e-9))
  },
  LRN = function(X, size, alpha = 1e-4, beta = 0.75, bias = 1) {
    Squares <- reshaped(alike(X, X$x^2), c(X$shape[[1L]], 1, X$shape[[2L]], prod(X$shape[-(1:2)])))
    window <- onnx_window(Squares, c(size, 1), NULL, NULL, NULL, "SAME_UPPER")
    sums <- reshaped(pooled_value(Squares, window, Squares$shape[3:4], FALSE), X$shape)
    alike(X, X$x / (sums$x * (alpha / size) + bias)^beta)
  }
)
