#' Layers for images
#'
#' `ag_conv()` is [ag_conv2d()] with its own `$W` and `$b`, and `ag_conv_transpose()` is
#' [ag_conv_transpose2d()] with those. `ag_pool()` is [ag_max_pool2d()] or
#' [ag_avg_pool2d()], and `ag_flatten()` joins all dimensions but the last, in R's order.
#'
#' `$W` is at first uniform within `sqrt(6 / n)` of zero (He's rule), where `n` is one group's input
#' channels times the kernel's area; for a transposed convolution, divided by the strides. `$b` is
#' `[out_channels, 1]` and at first zero.
#'
#' @param in_channels,out_channels The third extent of the input and of the output.
#' @param kernel_size,size,stride,padding,dilation,output_padding One whole number, or
#'   `c(width, height)`. A convolution's `padding` may be `"same"`; see [ag_conv2d()].
#' @param activation `NULL` or a name, as in [ag_linear()]. A softmax is over the channels.
#' @param ... Nothing; the arguments after it must be named.
#' @param groups The number of equal groups of channels that are convolved apart.
#' @param bias Whether there is a `$b`.
#' @param padding_mode `"zeros"`, or `"reflect"`, `"replicate"` or `"circular"` as in [ag_pad()].
#' @inheritParams ag_max_pool2d
#' @param type `"max"` or `"avg"`.
#' @return A layer.
#' @examples
#' model <- ag_sequential(
#'   ag_conv(1, 4, 3, padding = 1, activation = "relu"),
#'   ag_pool("max"),
#'   ag_flatten(),
#'   ag_linear(4 * 4 * 4, 10)
#' )
#' dim(model$forward(ag_randn(c(8, 8, 1, 5))))
#' dim(ag_conv_transpose(4, 1, 2, stride = 2)$forward(ag_randn(c(4, 4, 4, 5))))
#' @export
ag_conv <- function(
  in_channels,
  out_channels,
  kernel_size,
  stride = 1,
  padding = 0,
  activation = NULL,
  ...,
  dilation = 1,
  groups = 1,
  bias = TRUE,
  padding_mode = "zeros"
) {
  if (...length() > 0L) {
    abort(
      "value",
      "After `activation`, give only `dilation`, `groups`, `bias` and `padding_mode`, by name."
    )
  }
  new_conv_layer("ag_conv", 2L, environment())
}

#' @rdname ag_conv
#' @export
ag_conv_transpose <- function(
  in_channels,
  out_channels,
  kernel_size,
  stride = 1,
  padding = 0,
  output_padding = 0,
  dilation = 1,
  groups = 1,
  bias = TRUE,
  activation = NULL
) {
  new_conv_layer("ag_conv_transpose", 2L, environment(), output_padding %||% NA)
}

# `given` holds the constructor's arguments. A transposed convolution has an `output_padding`.
new_conv_layer <- function(class, axes, given, output_padding = NULL) {
  argument <- function(name) eval(as.name(name), given)
  counts <- c("in_channels", "out_channels")
  channels <- vapply(counts, function(name) check_whole(argument(name), name), 0L)
  size <- (if (axes == 2L) check_pair else check_steps_in_time)(
    argument("kernel_size"),
    "kernel_size"
  )
  geometry <- layer_geometry(given, axes, output_padding)
  groups <- given$groups
  if (any(channels %% groups != 0)) {
    abort(
      "shape",
      "`groups` (%d) must divide both `in_channels` (%d) and `out_channels` (%d).",
      groups,
      channels[[1L]],
      channels[[2L]]
    )
  }
  is_transposed <- !is.null(output_padding)
  taps <- prod(if (is_transposed) pmax(size / geometry$stride, 1) else size)
  ends <- unname(if (is_transposed) rev(channels) else channels)
  new_layer(
    class,
    activation = check_activation(given$activation),
    bias = check_flag(given$bias, "bias"),
    b = if (given$bias) ag_param(ag_zeros(channels[[2L]])),
    W = uniform_parameter(c(size, ends / c(groups, 1)), sqrt(6 / (taps * channels[[1L]] / groups))),
    in_channels = channels[[1L]],
    out_channels = channels[[2L]],
    kernel_size = given$kernel_size,
    stride = given$stride,
    padding = given$padding,
    padding_mode = if (!is_transposed) {
      modes <- c("zeros", "reflect", "replicate", "circular")
      check_choice(given$padding_mode %||% "zeros", "padding_mode", modes)
    },
    output_padding = output_padding,
    dilation = given$dilation,
    groups = groups,
    .members = c("W", "b"),
    .shown = c("in_channels", "out_channels", "kernel_size", "activation")
  )
}

layer_geometry <- function(self, axes, output_padding = .subset2(self, "output_padding")) {
  conv_geometry(
    axes,
    .subset2(self, "stride"),
    .subset2(self, "padding"),
    .subset2(self, "dilation"),
    .subset2(self, "groups"),
    output_padding
  )
}

pads_with_zeros <- function(self) (.subset2(self, "padding_mode") %||% "zeros") == "zeros"

# A list of `x` and the layer's `geometry`. The primitives pad only with zeros, so any other padding
# moves from the geometry into `x`.
padded_by_mode <- function(self, x, axes) {
  geometry <- layer_geometry(self, axes)
  if (pads_with_zeros(self)) {
    return(list(x = x, geometry = geometry))
  }
  weight <- .subset2(self, "W")
  check_kernels(x, weight, NULL, geometry)
  margins <- margins_of(geometry, reach_of(dim_of(weight)[seq_len(axes)], geometry) - 1)
  features <- if (axes == 1L) 0
  x <- ag_pad(
    as_operand(x, weight, "x"),
    c(features, margins$before),
    c(features, margins$after),
    mode = .subset2(self, "padding_mode")
  )
  list(x = x, geometry = replace(geometry, "padding", list(integer(axes))))
}

conv_forward <- function(self, x) {
  weight <- .subset2(self, "W")
  bias <- .subset2(self, "b")
  activation <- .subset2(self, "activation")
  if (is.character(.subset2(self, "padding")) || !pads_with_zeros(self)) {
    padded <- padded_by_mode(self, x, 2L)
    return(convolve_padded(padded$x, weight, bias, padded$geometry, activation))
  }
  steps <- check_steps(
    .subset2(self, "stride"),
    .subset2(self, "padding"),
    .subset2(self, "dilation"),
    .subset2(self, "groups")
  )
  convolve(x, weight, bias, steps, activation)
}

conv_transpose_forward <- function(self, x) {
  weight <- .subset2(self, "W")
  bias <- .subset2(self, "b")
  geometry <- layer_geometry(self, 2L)
  check_kernels(x, weight, bias, geometry)
  out <- transposed_convolution(x, weight, bias, geometry)
  activate_channels(out, .subset2(self, "activation") %||% "none")
}

#' @rdname ag_conv
#' @export
ag_pool <- function(
  type = c("max", "avg"),
  size = 2,
  stride = size,
  padding = 0,
  ceil_mode = FALSE
) {
  pool_window(size, stride, padding)
  new_pool_layer("ag_pool", type, size, stride, padding, ceil_mode)
}

new_pool_layer <- function(class, type, size, stride, padding, ceil_mode = FALSE) {
  new_layer(
    class,
    type = check_choice(type, "type", c("max", "avg")),
    size = size,
    stride = stride,
    padding = padding,
    ceil_mode = check_flag(ceil_mode, "ceil_mode"),
    .shown = c("type", "size", "stride")
  )
}

pool_forward <- function(self, x) pool_as_set(self, x, ag_max_pool2d, ag_avg_pool2d)

pool_as_set <- function(self, x, by_max, by_mean) {
  (if (.subset2(self, "type") == "max") by_max else by_mean)(
    x,
    .subset2(self, "size"),
    .subset2(self, "stride"),
    .subset2(self, "padding"),
    .subset2(self, "ceil_mode") %||% FALSE
  )
}

#' @rdname ag_conv
#' @export
ag_flatten <- function() new_layer("ag_flatten")

flatten_forward <- function(self, x) {
  extents <- dim_of(x)
  last <- length(extents)
  reshape(x, c(prod(extents[-last]), extents[[last]]))
}
