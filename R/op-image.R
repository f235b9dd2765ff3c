#' Convolution
#'
#' Cross-correlates images, `[width, height, channels, batch]`, with a bank of kernels. The images
#' are never unfolded as a whole, so memory is that of the operands and the result.
#'
#' `ag_conv_transpose2d()` is the gradient of that with respect to its input. It turns an extent `n`
#' into `(n - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1`, or with
#' `"same"` into `n * stride`.
#'
#' @param x Images: a tensor or an array.
#' @param weight The kernels, `[width, height, channels in / groups, channels out]`. For a
#'   transposed convolution, `[width, height, channels out / groups, channels in]`.
#' @param bias `NULL`, or one value for each output channel.
#' @param stride,padding,dilation One whole number, or `c(width, height)`. Padding adds zeros on
#'   each side, and dilation is the step between a kernel's elements. `padding` may also be
#'   `"valid"`, which is 0, or `"same"`, which keeps the size and needs a stride of 1. Where that
#'   takes an odd number of zeros, the end gets one more.
#' @param output_padding What is added to the output's extents: less than the stride or the
#'   dilation.
#' @param groups The number of equal groups of channels that are convolved apart.
#' @return A tensor, `[width, height, channels out, batch]`.
#' @seealso [ag_conv()] for the layer.
#' @examples
#' image <- array(volcano, c(dim(volcano), 1, 1))
#' slope <- ag_conv2d(image, array(c(-1, 0, 1) / 2, c(3, 1, 1, 1)))
#' dim(slope)
#' dim(ag_conv_transpose2d(image, array(1, c(2, 2, 1, 1)), stride = 2))
#' @export
ag_conv2d <- function(x, weight, bias = NULL, stride = 1, padding = 0, dilation = 1, groups = 1) {
  if (is.character(padding)) {
    geometry <- conv_geometry(2L, stride, padding, dilation, groups)
    return(convolve_padded(x, weight, bias, geometry, NULL))
  }
  convolve(x, weight, bias, check_steps(stride, padding, dilation, groups), NULL)
}

#' @rdname ag_conv2d
#' @export
ag_conv_transpose2d <- function(
  x,
  weight,
  bias = NULL,
  stride = 1,
  padding = 0,
  output_padding = 0,
  dilation = 1,
  groups = 1
) {
  geometry <- conv_geometry(2L, stride, padding, dilation, groups, output_padding %||% NA)
  check_kernels(x, weight, bias, geometry)
  transposed_convolution(x, weight, bias, geometry)
}

#' Pooling and upsampling
#'
#' Each works on every plane of `[width, height, channels, batch]` images.
#'
#' `ag_max_pool2d()` ignores the padding, and gives the gradient to the first of equal values.
#' `ag_avg_pool2d()` counts the padding as zeros. `ag_upsample2d()` repeats each pixel.
#'
#' @param x Images: a tensor or an array.
#' @param size,stride,padding,factor One whole number, or `c(width, height)`. The padding is at most
#'   half the size. Pixels that no whole window covers are left out, unless `ceil_mode` is set.
#' @param ceil_mode Whether a last window may reach past the end, padding included, if it starts
#'   within the input. Its mean is of the part that does not reach past.
#' @return A tensor.
#' @seealso [ag_pool()] for the layer.
#' @examples
#' image <- array(1:16, c(4, 4, 1, 1))
#' ag_max_pool2d(image, 2)
#' ag_upsample2d(ag_avg_pool2d(image, 2), 2)
#' @export
ag_max_pool2d <- function(x, size, stride = size, padding = 0, ceil_mode = FALSE) {
  window <- pool_window(size, stride, padding)
  window_maxima(x, window, pool_overhang(x, window, ceil_mode))
}

#' @rdname ag_max_pool2d
#' @export
ag_avg_pool2d <- function(x, size, stride = size, padding = 0, ceil_mode = FALSE) {
  window <- pool_window(size, stride, padding)
  window_means(x, window, pool_overhang(x, window, ceil_mode))
}

#' @rdname ag_max_pool2d
#' @export
ag_upsample2d <- function(x, factor) {
  factor <- check_pair(factor, "factor")
  window <- pool_window(factor, factor, 0L)
  extents <- dim_of(x)
  extents[1:2] <- extents[1:2] * as.double(factor)
  spread(x, window, 1, extents)
}

max_window <- 32767L

check_pair <- function(x, name, min = 1) {
  fits <- is.numeric(x) && (length(x) == 2L || length(x) == 1L) && !anyNA(x)
  if (!fits || any(x < min | x > max_window | x != trunc(x))) {
    wanted <- sprintf("one or two whole numbers from %d to %d", min, max_window)
    refuse(x, name, wanted, is.numeric(x))
  }
  rep_len(as.integer(x), 2L)
}

# A window is nine integers: pairs of size, stride, padding and dilation, then the groups. These are
# all but the size.
check_steps <- function(stride, padding, dilation, groups) {
  c(
    check_pair(stride, "stride"),
    check_pair(padding, "padding", 0),
    check_pair(dilation, "dilation"),
    check_whole(groups, "groups")
  )
}

pool_window <- function(size, stride, padding) {
  window <- c(
    check_pair(size, "size"),
    check_pair(stride, "stride"),
    check_pair(padding, "padding", 0),
    1L,
    1L,
    1L
  )
  if (any(2L * window[5:6] > window[1:2])) {
    abort(
      "value",
      "`padding` (%s) must be at most half of `size` (%s).",
      format_dim(window[5:6]),
      format_dim(window[1:2])
    )
  }
  window
}
