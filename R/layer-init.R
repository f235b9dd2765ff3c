#' Initialise weights
#'
#' Each replaces the numbers of a tensor, or of all the weights of a model, in place. A model's
#' biases, its norms and the vector of an embedding's `padding_id` stay as they are. A parameter of
#' your own counts as a weight if it has two extents above 1.
#'
#' With `n_in` inputs to each output and `n_out` outputs from each input, Xavier's rule gives the
#' standard deviation `gain * sqrt(2 / (n_in + n_out))`, and Kaiming's `gain / sqrt(n_in)`. A matrix
#' is `[out, in]`, and a tensor of more dimensions `[..., in, out]`, as a convolution's kernels are.
#' `ag_init_orthogonal()` makes the outputs' weights orthonormal, or the inputs' if those are fewer.
#'
#' @param x A tensor, a layer or a list of those.
#' @param gain A factor. `sqrt(2)` suits ReLU, and `5 / 3` tanh.
#' @param distribution What the weights are drawn from.
#' @param mode `"fan_out"` uses `n_out` in place of `n_in`.
#' @param mean,sd Those of the normal distribution, before it is truncated.
#' @param lo,hi The least and the greatest value.
#' @param value The number that every element gets.
#' @return `x`, invisibly.
#' @examples
#' model <- ag_sequential(ag_linear(4, 8, "relu"), ag_linear(8, 2))
#' ag_init_kaiming(model)
#' last <- model$layers[[2]]
#' ag_init_xavier(last, distribution = "normal")
#' ag_init_normal(last$W, sd = 0.02, lo = -0.04, hi = 0.04)
#' ag_init_uniform(last$W, -0.1, 0.1)
#' ag_init_constant(last$b, 1)
#' round(tcrossprod(ag_init_orthogonal(last$W)$data), 5)
#' @export
ag_init_xavier <- function(x, gain = 1, distribution = c("uniform", "normal")) {
  gain <- check_nonnegative(gain, "gain")
  draw <- centered_draw(distribution)
  initialise(x, function(shape) draw(shape$count, gain * sqrt(2 / (shape$fan_in + shape$fan_out))))
}

#' @rdname ag_init_xavier
#' @export
ag_init_kaiming <- function(
  x,
  gain = sqrt(2),
  distribution = c("uniform", "normal"),
  mode = c("fan_in", "fan_out")
) {
  gain <- check_nonnegative(gain, "gain")
  draw <- centered_draw(distribution)
  mode <- check_choice(mode, "mode", c("fan_in", "fan_out"))
  initialise(x, function(shape) draw(shape$count, gain / sqrt(shape[[mode]])))
}

#' @rdname ag_init_xavier
#' @export
ag_init_orthogonal <- function(x, gain = 1) {
  gain <- check_nonnegative(gain, "gain")
  initialise(x, function(shape) {
    sides <- c(shape$rows, shape$count / shape$rows)
    factors <- qr(matrix(stats::rnorm(shape$count), max(sides)))
    # Without these signs the draw would not be uniform.
    tall <- gain * qr.Q(factors) * rep(sign(diag(factors$qr)), each = max(sides))
    if (sides[[1L]] < sides[[2L]]) t(tall) else tall
  })
}

#' @rdname ag_init_xavier
#' @export
ag_init_normal <- function(x, mean = 0, sd = 1, lo = -Inf, hi = Inf) {
  mean <- check_number(mean, "mean", open = "both")
  sd <- check_positive(sd, "sd")
  ends <- (check_interval(lo, hi, "") - mean) / sd
  initialise(x, function(shape) {
    if (all(is.infinite(c(lo, hi)))) {
      return(stats::rnorm(shape$count, mean, sd))
    }
    # Probabilities keep their digits in the lower tail, so the interval is turned towards that.
    side <- if (isTRUE(sum(ends) > 0)) -1 else 1
    logs <- stats::pnorm(sort(side * ends), log.p = TRUE)
    if (logs[[2L]] == -Inf) {
      abort("value", "`lo` and `hi` are too many times `sd` from `mean`.")
    }
    drawn <- logs[[2L]] + log1p(stats::runif(shape$count) * expm1(logs[[1L]] - logs[[2L]]))
    pmin(pmax(mean + sd * side * stats::qnorm(drawn, log.p = TRUE), lo), hi)
  })
}

#' @rdname ag_init_xavier
#' @export
ag_init_uniform <- function(x, lo = 0, hi = 1) {
  check_interval(lo, hi, "both")
  initialise(x, function(shape) stats::runif(shape$count, lo, hi))
}

#' @rdname ag_init_xavier
#' @export
ag_init_constant <- function(x, value = 0) {
  value <- check_number(value, "value")
  initialise(x, function(shape) value)
}

check_interval <- function(lo, hi, open) {
  ends <- c(check_number(lo, "lo", open = open), check_number(hi, "hi", open = open))
  if (lo >= hi) {
    abort("value", "`lo` (%s) must be less than `hi` (%s).", lo, hi)
  }
  ends
}

centered_draw <- function(distribution) {
  switch(
    check_choice(distribution, "distribution", c("uniform", "normal")),
    uniform = function(count, sd) stats::runif(count, -sqrt(3) * sd, sqrt(3) * sd),
    normal = function(count, sd) stats::rnorm(count, 0, sd)
  )
}

# `draw` gets the result of weight_shape(), and gives the numbers.
initialise <- function(x, draw) {
  weights <- weights_within(x)
  if (length(weights) == 0L) {
    abort("value", "`x` has no weights. To set a bias or a norm, give its tensor.")
  }
  seen <- utils::hashtab("address")
  for (weight in weights) {
    extents <- dim_of(weight$tensor)
    if (prod(extents) > 0 && is.null(utils::gethash(seen, weight$tensor))) {
      utils::sethash(seen, weight$tensor, TRUE)
      values <- array(draw(weight_shape(extents, isTRUE(weight$is_table))), extents)
      if (length(weight$kept) > 0L) {
        values[, weight$kept] <- read_data(weight$tensor)[, weight$kept]
      }
      dimnames(values) <- dimnames(weight$tensor)
      write_data(weight$tensor, values)
    }
  }
  invisible(x)
}

# As a matrix of `rows`, the tensor has its outputs along one side and its inputs along the other.
weight_shape <- function(extents, is_table) {
  count <- prod(extents)
  rank <- length(extents)
  sides <- if (rank == 2L && !is_table) extents else extents[rank - 0:1]
  list(
    count = count,
    fan_in = count / sides[[1L]],
    fan_out = count / sides[[2L]],
    rows = count / extents[[rank]]
  )
}

# For each, the `tensor`, and for an embedding's also `is_table` and the column that is `kept`.
weights_within <- function(x) {
  if (is_ag_tensor(x)) {
    if (dtype_of(x) == "i32") {
      abort("type", "`x` is an i32 tensor, but weights are floats.")
    }
    return(list(list(tensor = x)))
  }
  if (!is_layer(x)) {
    if (!is.list(x)) {
      refuse(x, "x", "a tensor, a layer or a list of those", FALSE)
    }
    return(do.call(c, lapply(unname(x), weights_within)))
  }
  ours <- Filter(
    function(layer) inherits(layer, "ag_layer") && !is_kind(layer, "ag_module"),
    layers_within(x)
  )
  matrices <- Filter(function(p) sum(dim_of(p) > 1L) > 1L, unname(model_parameters(x)))
  c(do.call(c, lapply(ours, own_weights)), lapply(matrices, function(p) list(tensor = p)))
}

own_weights <- function(layer) {
  members <- layer_members(layer)
  tensors <- Filter(is_ag_tensor, unname(members[grepl("^(W|weight)($|_)", names(members))]))
  is_table <- inherits(layer, "ag_embedding")
  lapply(tensors, function(tensor) {
    list(tensor = tensor, is_table = is_table, kept = if (is_table) padding_column(layer))
  })
}
