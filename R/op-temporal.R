#' Convolution and pooling over time
#'
#' These slide along dimension 2 of sequences, `[features, time, batch]`. A matrix is one sequence,
#' and gives a matrix. Otherwise they are as [ag_conv2d()] and [ag_max_pool2d()].
#'
#' @param x Sequences: a tensor or an array.
#' @param weight The kernels, `[time, channels in / groups, channels out]`. For a transposed
#'   convolution, `[time, channels out / groups, channels in]`.
#' @param size,stride,dilation,output_padding One whole number.
#' @param padding The number of zeros at each end. For a convolution it may also be `"valid"` or
#'   `"same"`, as in [ag_conv2d()], or `"causal"`, which puts all the zeros of `"same"` first, so
#'   that no output depends on a later input.
#' @inheritParams ag_conv2d
#' @inheritParams ag_max_pool2d
#' @return A tensor, `[channels out, time, batch]`.
#' @seealso [ag_temporal_conv()] for the layers.
#' @examples
#' flow <- t(Nile[1:8])
#' ag_conv1d(flow, array(1 / 3, c(3, 1, 1)), padding = "causal")
#' ag_conv_transpose1d(ag_avg_pool1d(flow, 2), array(1, c(2, 1, 1)), stride = 2)
#' ag_max_pool1d(flow, 4)
#' @export
ag_conv1d <- function(x, weight, bias = NULL, stride = 1, padding = 0, dilation = 1, groups = 1) {
  convolve_in_time(x, weight, bias, conv_geometry(1L, stride, padding, dilation, groups), NULL)
}

#' @rdname ag_conv1d
#' @export
ag_conv_transpose1d <- function(
  x,
  weight,
  bias = NULL,
  stride = 1,
  padding = 0,
  output_padding = 0,
  dilation = 1,
  groups = 1
) {
  geometry <- conv_geometry(1L, stride, padding, dilation, groups, output_padding %||% NA)
  convolve_in_time(x, weight, bias, geometry, NULL)
}

#' @rdname ag_conv1d
#' @export
ag_max_pool1d <- function(x, size, stride = size, padding = 0, ceil_mode = FALSE) {
  pool_in_time(window_maxima, x, window_in_time(size, stride, padding), ceil_mode)
}

#' @rdname ag_conv1d
#' @export
ag_avg_pool1d <- function(x, size, stride = size, padding = 0, ceil_mode = FALSE) {
  pool_in_time(window_means, x, window_in_time(size, stride, padding), ceil_mode)
}

pool_in_time <- function(pool, x, window, ceil_mode) {
  overhang <- pool_overhang(x, window, ceil_mode)
  check_reach(x, window[[2L]], 2 * window[[6L]] + overhang[[2L]], "window")
  pool(x, window, overhang)
}

# The result is a view with time fastest, which the next such convolution takes without a copy.
convolve_in_time <- function(x, weight, bias, geometry, activation) {
  check_kernels(x, weight, bias, geometry)
  rank <- min(length(dim_of(x)), 3L)
  given <- sequence_extents(x)
  kernel <- padded_dim(dim_of(weight))[1:3]
  x <- as_operand(x, weight, "x")
  weight <- in_shape(weight, append(kernel, 1L, 1L))
  lines <- reshape(permute(x, 2:1), c(given[[2L]], 1L, given[-2L]))
  is_fused <- is.null(geometry$extra) && isTRUE(activation %in% names(fused_activations))
  out <- if (is.null(geometry$extra)) {
    margins <- margins_of(geometry, reach_of(kernel[[1L]], geometry) - 1)
    check_reach(x, reach_of(kernel[[1L]], geometry), margins$before + margins$after, "kernel")
    convolve_padded(lines, weight, bias, geometry, if (is_fused) activation)
  } else {
    transposed_convolution(lines, weight, bias, geometry)
  }
  out <- permute(reshape(out, dim_of(out)[-2L][seq_len(rank)]), 2:1)
  if (is_fused || is.null(activation)) out else activations[[activation]](out)
}

check_reach <- function(x, reach, zeros, what) {
  if (reach > sequence_extents(x)[[2L]] + zeros) {
    abort(
      "shape",
      "The %s covers %.0f steps, which do not fit in `x`: it is %s, with %.0f steps of padding.",
      what,
      reach,
      format_dim(dim_of(x)),
      zeros
    )
  }
}

# To the primitives, each sequence is a plane of features by time.
window_in_time <- function(size, stride, padding) {
  size <- check_steps_in_time(size, "size")
  stride <- check_steps_in_time(stride, "stride")
  padding <- check_steps_in_time(padding, "padding", 0)
  if (2L * padding > size) {
    abort("value", "`padding` (%d) must be at most half of `size` (%d).", padding, size)
  }
  c(1L, size, 1L, stride, 0L, padding, 1L, 1L, 1L)
}
