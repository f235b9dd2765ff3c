# A convolution and its two gradients, each of which is linear in the other two's operands.

convolve <- function(x, weight, bias, steps, activation) {
  fused <- fused_activations[[activation %||% "none"]]
  if (is.null(fused) || (is.null(bias) && !is.null(activation))) {
    return(activate_channels(convolve(x, weight, bias, steps, NULL), activation))
  }
  convolution(x, weight, c(dim_of(weight, "weight")[1:2], steps), bias, activation)
}

activate_channels <- function(x, activation) {
  fn <- activations[[activation]]
  if ("along" %in% names(formals(fn))) fn(x, along = 3L) else fn(x)
}

all_but_channels <- c(1L, 2L, 4L)

convolution <- define_op(
  "convolution",
  function(x, weight, window, bias = NULL, activation = NULL) {
    fused <- fused_activations[[activation %||% "none"]]
    prim_convolve(x, weight, window, if (!is.null(bias)) fused$value, bias)
  },
  inputs = list(x, weight, bias),
  saves = list(
    x = x,
    weight = weight,
    window = window,
    slope = fused$slope,
    y = if (!is.null(activation)) y,
    bias_dim = if (!is.null(bias)) dim_of(bias, "bias")
  ),
  rule = function(g, saved, needs) {
    inner <- recorded_formula(saved$slope, list(y = saved$y, g = g))
    list(
      if (needs[[1L]]) input_slope(inner, saved$weight, saved$window, dim_of(saved$x)),
      if (needs[[2L]]) weight_slope(inner, saved$x, saved$window, dim_of(saved$weight)),
      if (needs[[3L]]) reshape(summed(widened(inner), all_but_channels), saved$bias_dim)
    )
  },
  fused = function(g, saved, needs) {
    inner <- prim_map_gradient(saved$slope, saved, g)
    slope <- function(other, like, of_weight) {
      prim_convolution_slope(inner, other, saved$window, dim_of(like), of_weight)
    }
    list(
      if (needs[[1L]]) slope(saved$weight, saved$x, FALSE),
      if (needs[[2L]]) slope(saved$x, saved$weight, TRUE),
      if (needs[[3L]]) reshape(wide_sum(inner, all_but_channels), saved$bias_dim),
      inner
    )
  }
)

input_slope <- define_op(
  "convolution_to_input",
  function(outer, weight, window, extents) {
    slope <- prim_convolution_slope(outer, weight, window, extents, of_weight = FALSE)
    prim_convert(slope)
  },
  inputs = list(outer, weight),
  saves = list(outer = outer, weight = weight, window = window),
  rule = function(g, saved, needs) {
    list(
      if (needs[[1L]]) convolution(g, saved$weight, saved$window),
      if (needs[[2L]]) weight_slope(saved$outer, g, saved$window, dim_of(saved$weight))
    )
  },
  frees = slope
)

weight_slope <- define_op(
  "convolution_to_weight",
  function(outer, x, window, extents) {
    slope <- prim_convolution_slope(outer, x, window, extents, of_weight = TRUE)
    prim_convert(slope)
  },
  inputs = list(outer, x),
  saves = list(outer = outer, x = x, window = window),
  rule = function(g, saved, needs) {
    list(
      if (needs[[1L]]) convolution(saved$x, g, saved$window),
      if (needs[[2L]]) input_slope(saved$outer, g, saved$window, dim_of(saved$x))
    )
  },
  frees = slope
)
