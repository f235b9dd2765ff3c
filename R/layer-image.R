#' Layers for images
#'
#' `ag_conv()` is [ag_conv2d()] with its own `$W` and `$b`, `ag_pool()` is [ag_max_pool2d()] or
#' [ag_avg_pool2d()], and `ag_flatten()` joins all dimensions but the last, in R's order.
#'
#' `$W` is at first uniform within `sqrt(6 / n)` of zero (He's rule), where `n` is one group's input
#' channels times the kernel's area. `$b` is `[out_channels, 1]` and at first zero.
#'
#' @param in_channels,out_channels The third extent of the input and of the output.
#' @param kernel_size,size,stride,padding,dilation One whole number, or `c(width, height)`.
#' @param activation `NULL` or a name, as in [ag_linear()]. A softmax is over the channels.
#' @param ... Nothing; the arguments after it must be named.
#' @param groups The number of equal groups of channels that are convolved apart.
#' @param bias Whether there is a `$b`.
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
  bias = TRUE
) {
  if (...length() > 0L) {
    abort("value", "After `activation`, give only `dilation`, `groups` and `bias`, by name.")
  }
  channels <- c(check_whole(in_channels, "in_channels"), check_whole(out_channels, "out_channels"))
  size <- check_pair(kernel_size, "kernel_size")
  check_steps(stride, padding, dilation, groups)
  if (any(channels %% groups != 0)) {
    abort(
      "shape",
      "`groups` (%d) must divide both `in_channels` (%d) and `out_channels` (%d).",
      groups,
      channels[[1L]],
      channels[[2L]]
    )
  }
  new_layer(
    "ag_conv",
    activation = check_activation(activation),
    b = if (check_flag(bias, "bias")) ag_param(ag_zeros(out_channels)),
    W = uniform_parameter(
      c(size, in_channels / groups, out_channels),
      sqrt(6 / (prod(size) * in_channels / groups))
    ),
    in_channels = channels[[1L]],
    out_channels = channels[[2L]],
    kernel_size = kernel_size,
    stride = stride,
    padding = padding,
    dilation = dilation,
    groups = groups,
    .members = c("W", "b"),
    .shown = c("in_channels", "out_channels", "kernel_size", "activation")
  )
}

conv_forward <- function(self, x) {
  steps <- check_steps(
    .subset2(self, "stride"),
    .subset2(self, "padding"),
    .subset2(self, "dilation"),
    .subset2(self, "groups")
  )
  convolve(x, .subset2(self, "W"), .subset2(self, "b"), steps, .subset2(self, "activation"))
}

#' @rdname ag_conv
#' @export
ag_pool <- function(type = c("max", "avg"), size = 2, stride = size, padding = 0) {
  pool_window(size, stride, padding)
  new_layer(
    "ag_pool",
    type = check_choice(type, "type", c("max", "avg")),
    size = size,
    stride = stride,
    padding = padding,
    .shown = c("type", "size", "stride")
  )
}

pool_forward <- function(self, x) {
  pool <- if (.subset2(self, "type") == "max") ag_max_pool2d else ag_avg_pool2d
  pool(x, .subset2(self, "size"), .subset2(self, "stride"), .subset2(self, "padding"))
}

#' @rdname ag_conv
#' @export
ag_flatten <- function() new_layer("ag_flatten")

flatten_forward <- function(self, x) {
  extents <- dim_of(x)
  last <- length(extents)
  reshape(x, c(prod(extents[-last]), extents[[last]]))
}
