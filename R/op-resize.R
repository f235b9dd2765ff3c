#' Resizing and adaptive pooling
#'
#' These give images, `[width, height, channels, batch]`, or sequences, `[features, time, batch]`,
#' the size that you name, with PyTorch's numbers.
#'
#' Adaptive pooling cuts each axis into `size` windows, which overlap where that does not divide it.
#' The gradient of a maximum goes to the first of equal values.
#'
#' `ag_interpolate()` works on width and height if `x` has four dimensions or if it is given a pair,
#' and otherwise on time. It does not smooth what it shrinks.
#'
#' @param x A tensor or an array.
#' @param size The new extent, or `c(width, height)`.
#' @param factor In place of `size`, what multiplies the extents, which are then rounded down.
#' @param mode `"bilinear"` is linear along each axis. `"nearest"` repeats or skips elements.
#' @param align_corners Whether the centres of the corner pixels stay in place, or else their outer
#'   edges. It is for `"bilinear"` only.
#' @return A tensor.
#' @seealso [ag_resize()] for the layers.
#' @examples
#' image <- array(volcano, c(dim(volcano), 1, 1))
#' dim(ag_interpolate(image, factor = 1.5))
#' ag_adaptive_avg_pool2d(image, c(3, 2))
#' ag_adaptive_max_pool2d(image, 1)
#' ag_interpolate(t(c(0, 10)), size = 6, align_corners = TRUE)
#' rbind(ag_adaptive_avg_pool1d(t(Nile), 4), ag_adaptive_max_pool1d(t(Nile), 4))
#' @export
ag_interpolate <- function(
  x,
  size = NULL,
  factor = NULL,
  mode = c("bilinear", "nearest"),
  align_corners = FALSE
) {
  mode <- check_resizing(size, factor, mode, align_corners)
  axes <- spatial_axes(x, size %||% factor)
  given <- dim_of(x)[axes]
  size <- rep_len(size %||% floor(given * factor), length(axes))
  if (any(size < 1)) {
    abort("shape", "`x` is %s, so this `factor` leaves nothing of it.", format_dim(dim_of(x)))
  }
  check_resized(x, axes, size)
  steps <- rep_len(if (is.null(factor)) given / size else 1 / factor, length(axes))
  x <- as_float_tensor(x)
  along_each <- function(x, resize) {
    # Whatever shrinks goes first, so that nothing on the way is larger than both ends. The first
    # axis is gathered an element at a time, so it goes where there are the fewest.
    for (i in order(size > given, ifelse(size > given, axes, -axes))) {
      if (size[[i]] != given[[i]]) x <- resize(x, axes[[i]], size[[i]], steps[[i]])
    }
    x
  }
  if (mode == "nearest") {
    sources <- Map(nearest_sources, given, size, steps)
    if (length(axes) == 2L && all(mapply(repeats_each, sources, given))) {
      return(ag_upsample2d(x, size / given))
    }
    return(along_each(x, function(x, axis, ...) gather(x, axis, sources[[match(axis, axes)]])))
  }
  through_f32(x, function(x) along_each(x, function(...) linear_along(..., align_corners)))
}

#' @rdname ag_interpolate
#' @export
ag_adaptive_avg_pool2d <- function(x, size) pool_to_size(x, "avg", image_axes(x), size)

#' @rdname ag_interpolate
#' @export
ag_adaptive_max_pool2d <- function(x, size) pool_to_size(x, "max", image_axes(x), size)

#' @rdname ag_interpolate
#' @export
ag_adaptive_avg_pool1d <- function(x, size) pool_to_size(x, "avg", time_axis(x), size)

#' @rdname ag_interpolate
#' @export
ag_adaptive_max_pool1d <- function(x, size) pool_to_size(x, "max", time_axis(x), size)

image_axes <- function(x) {
  image_extents(x)
  1:2
}

time_axis <- function(x) {
  sequence_extents(x)
  2L
}

spatial_axes <- function(x, size = NULL) {
  if (length(dim_of(x)) >= 4L || length(size) == 2L) image_axes(x) else time_axis(x)
}

check_size <- function(size, axes = 2L) {
  if (!is_whole(size) || !length(size) %in% seq_len(axes) || any(size < 1 | size >= 2^31)) {
    wanted <- if (axes == 2L) "one or two whole numbers from 1" else "a whole number from 1"
    refuse(size, "size", wanted, is.numeric(size))
  }
  rep_len(as.double(size), axes)
}

# Gives the mode.
check_resizing <- function(size, factor, mode, align_corners) {
  if (is.null(size) == is.null(factor)) {
    abort("value", "Give either `size` or `factor`.")
  }
  if (is.null(factor)) {
    check_size(size)
  } else if (!is.numeric(factor) || !length(factor) %in% 1:2) {
    refuse(factor, "factor", "one or two numbers", is.numeric(factor))
  }
  lapply(factor, check_positive, "factor")
  mode <- check_choice(mode, "mode", c("bilinear", "nearest"))
  if (check_flag(align_corners, "align_corners") && mode == "nearest") {
    abort("value", "`align_corners` is for `mode = \"bilinear\"` only.")
  }
  mode
}

check_resized <- function(x, axes, size) {
  if (prod(pmax(replace(dim_of(x), axes, size), 1)) > .Machine$integer.max) {
    abort("memory", "The result is past the limit of %d elements.", .Machine$integer.max)
  }
}

in_f32 <- function(x) readBin(writeBin(x, raw(), size = 4L), "double", length(x), size = 4L)

# PyTorch finds the sources in f32, which decides those that fall on a border.
nearest_sources <- function(extent, size, step) {
  as.integer(pmin(floor(in_f32((seq_len(size) - 1) * in_f32(step))) + 1, extent))
}

repeats_each <- function(sources, extent) {
  times <- length(sources) %/% max(extent, 1L)
  times <= max_window && identical(sources, rep(seq_len(extent), each = times))
}

linear_along <- function(x, axis, size, step, align_corners) {
  last <- dim_of(x)[[axis]] - 1
  places <- if (align_corners) {
    (seq_len(size) - 1) * last / max(size - 1, 1)
  } else {
    pmin(pmax((seq_len(size) - 0.5) * step - 0.5, 0), last)
  }
  operands <- list(
    low = gather(x, axis, as.integer(floor(places) + 1)),
    high = gather(x, axis, as.integer(ceiling(places) + 1)),
    share = array(places - floor(places), replace(c(1, 1), axis, size))
  )
  out <- apply_op(ops$blend, operands)
  prim_release(operands[1:2])
  out
}

formula_op(
  "blend",
  where(share == 0, low, low * (1 - share) + high * share),
  low = g * (1 - share),
  high = g * share
)

pool_to_size <- function(x, type, axes, size) {
  size <- check_size(size, length(axes))
  check_resized(x, axes, size)
  x <- as_float_tensor(x)
  extents <- dim_of(x)
  wanted <- replace(extents, axes, size)
  if (length(x) == 0L) {
    return(reshape(x, wanted))
  }
  if (identical(size, c(1, 1))) {
    x <- reshape(x, c(prod(extents[1:2]), 1L, extents[-(1:2)]))
    return(pool_along(x, type, 1L, 1))
  }
  shrinks <- extents[axes] / size
  if (length(axes) == 2L && all(shrinks >= 1 & shrinks < max_window - 1)) {
    return(pool_planes(x, type, size))
  }
  along_each <- function(x) {
    for (i in seq_along(axes)) x <- pool_along(x, type, axes[[i]], size[[i]])
    x
  }
  if (type == "avg" && length(axes) > 1L) through_f32(x, along_each) else along_each(x)
}

# A list of `x` with the windows of an axis side by side, all as long as the longest, and of their
# true `counts`.
even_windows <- function(x, type, axis, size) {
  extent <- dim_of(x)[[axis]]
  starts <- ((seq_len(size) - 1) * extent) %/% size
  counts <- (seq_len(size) * as.double(extent) + size - 1) %/% size - starts
  longest <- max(counts)
  if (extent %% size != 0) {
    offsets <- rep(seq_len(longest), size)
    ids <- rep(starts, each = longest) + offsets
    # A short window is filled with its first element, or with the zero that an id of 0 picks.
    is_past <- offsets > rep(counts, each = longest)
    ids[is_past] <- if (type == "max") (ids - offsets + 1)[is_past] else 0
    x <- gather(x, axis, as.integer(ids))
  }
  list(x = x, counts = counts)
}

pool_planes <- function(x, type, size) {
  across <- even_windows(x, type, 1L, size[[1L]])
  down <- even_windows(across$x, type, 2L, size[[2L]])
  longest <- c(max(across$counts), max(down$counts))
  window <- pool_window(longest, longest, 0L)
  if (type == "max") {
    return(max_pool(down$x, window))
  }
  counts <- outer(across$counts, down$counts)
  if (all(counts == prod(longest))) {
    return(pooled_sum(down$x, window, prod(longest)))
  }
  through_f32(down$x, function(x) ag_div(pooled_sum(x, window, 1), counts))
}

pool_along <- function(x, type, axis, size) {
  extents <- dim_of(x)
  even <- even_windows(x, type, axis, size)
  counts <- even$counts
  longest <- max(counts)
  inner <- prod(extents[seq_len(axis - 1L)])
  windows <- reshape(even$x, c(inner, longest, size, length(even$x) / (inner * longest * size)))
  out <- if (type == "max") {
    first_largest(windows)
  } else if (all(counts == longest)) {
    divided_sum(windows, 2L, longest)
  } else {
    through_f32(windows, function(x) ag_div(summed(x, 2L), array(counts, c(1L, 1L, size))))
  }
  reshape(out, replace(extents, axis, size))
}

first_largest <- function(x) pick_along(x, prim_argmax(x, 2L, 1L), 2L)
