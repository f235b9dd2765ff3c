#' Convolution
#'
#' Cross-correlates images, `[width, height, channels, batch]`, with a bank of kernels. The images
#' are never unfolded as a whole, so memory is that of the operands and the result.
#'
#' @param x Images: a tensor or an array.
#' @param weight The kernels, `[width, height, channels in / groups, channels out]`.
#' @param bias `NULL`, or one value for each output channel.
#' @param stride,padding,dilation One whole number, or `c(width, height)`. Padding adds zeros on
#'   each side, and dilation is the step between a kernel's elements.
#' @param groups The number of equal groups of channels that are convolved apart.
#' @return A tensor, `[width, height, channels out, batch]`.
#' @seealso [ag_conv()] for the layer.
#' @examples
#' image <- array(volcano, c(dim(volcano), 1, 1))
#' slope <- ag_conv2d(image, array(c(-1, 0, 1) / 2, c(3, 1, 1, 1)))
#' dim(slope)
#' @export
ag_conv2d <- function(x, weight, bias = NULL, stride = 1, padding = 0, dilation = 1, groups = 1) {
  convolve(x, weight, bias, check_steps(stride, padding, dilation, groups), NULL)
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
#'   half the size. Pixels that no whole window covers are left out.
#' @return A tensor.
#' @seealso [ag_pool()] for the layer.
#' @examples
#' image <- array(1:16, c(4, 4, 1, 1))
#' ag_max_pool2d(image, 2)
#' ag_upsample2d(ag_avg_pool2d(image, 2), 2)
#' @export
ag_max_pool2d <- function(x, size, stride = size, padding = 0) {
  max_pool(x, pool_window(size, stride, padding))
}

#' @rdname ag_max_pool2d
#' @export
ag_avg_pool2d <- function(x, size, stride = size, padding = 0) {
  window <- pool_window(size, stride, padding)
  pooled_sum(x, window, prod(window[1:2]))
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

check_pair <- function(x, name, min = 1) {
  if (!is_whole(x) || !length(x) %in% 1:2 || any(x < min | x > 32767)) {
    refuse(x, name, sprintf("one or two whole numbers from %d to 32767", min), is.numeric(x))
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
