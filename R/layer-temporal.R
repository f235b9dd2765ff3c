#' Layers that slide over time
#'
#' [ag_conv1d()], [ag_conv_transpose1d()] and pooling as layers, for `[features, time, batch]`. A
#' matrix is one sequence. `$W` has the layout of those functions' `weight`, which is PyTorch's
#' reversed, and it and `$b` start as in [ag_conv()].
#'
#' @param in_channels,out_channels The first extent of the input and of the output.
#' @param kernel_size,size,stride,dilation,output_padding One whole number.
#' @param bias Whether there is a `$b`.
#' @inheritParams ag_conv1d
#' @inheritParams ag_conv
#' @return A layer.
#' @examples
#' model <- ag_sequential(
#'   ag_temporal_conv(2, 8, 3, padding = "causal", dilation = 2, activation = "relu"),
#'   ag_temporal_pool("max", 2),
#'   ag_temporal_conv_transpose(8, 1, 2, stride = 2)
#' )
#' dim(model$forward(ag_randn(c(2, 20, 5))))
#' @export
ag_temporal_conv <- function(
  in_channels,
  out_channels,
  kernel_size,
  stride = 1,
  padding = 0,
  dilation = 1,
  groups = 1,
  bias = TRUE,
  activation = NULL,
  padding_mode = "zeros"
) {
  new_conv_layer("ag_temporal_conv", 1L, environment())
}

#' @rdname ag_temporal_conv
#' @export
ag_temporal_conv_transpose <- function(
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
  new_conv_layer("ag_temporal_conv_transpose", 1L, environment(), output_padding %||% NA)
}

temporal_conv_forward <- function(self, x) {
  padded <- padded_by_mode(self, x, 1L)
  convolve_in_time(
    padded$x,
    .subset2(self, "W"),
    .subset2(self, "b"),
    padded$geometry,
    .subset2(self, "activation")
  )
}

#' @rdname ag_temporal_conv
#' @export
ag_temporal_pool <- function(
  type = c("max", "avg"),
  size = 2,
  stride = size,
  padding = 0,
  ceil_mode = FALSE
) {
  window_in_time(size, stride, padding)
  new_pool_layer("ag_temporal_pool", type, size, stride, padding, ceil_mode)
}

temporal_pool_forward <- function(self, x) {
  pool_as_set(self, x, ag_max_pool1d, ag_avg_pool1d)
}
