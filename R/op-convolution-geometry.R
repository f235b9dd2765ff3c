# What convolutions of images and of sequences share. A geometry has `stride`, `dilation`, `padding`
# (numbers or a word) and `extra` (a transposed one's output padding), each for every axis that the
# kernel slides along, and `groups`. A sequence is convolved as an image of height 1.

conv_geometry <- function(axes, stride, padding, dilation, groups, output_padding = NULL) {
  check <- if (axes == 2L) check_pair else check_steps_in_time
  geometry <- list(
    stride = check(stride, "stride"),
    dilation = check(dilation, "dilation"),
    padding = if (is.character(padding)) {
      check_choice(padding, "padding", c("valid", "same", if (axes == 1L) "causal"))
    } else {
      check(padding, "padding", 0)
    },
    extra = if (!is.null(output_padding)) check(output_padding, "output_padding", 0),
    groups = check_whole(groups, "groups")
  )
  if (identical(geometry$padding, "valid")) {
    geometry$padding <- integer(axes)
  }
  if (!is.null(output_padding)) {
    check_output_padding(geometry)
  } else if (identical(geometry$padding, "same") && any(geometry$stride > 1L)) {
    abort("value", "`padding = \"same\"` needs a `stride` of 1. Give the padding as a number.")
  }
  geometry
}

check_steps_in_time <- function(x, name, min = 1) check_whole(x, name, min, most_padding)

check_output_padding <- function(geometry) {
  if (is.character(geometry$padding) && any(geometry$extra > 0L)) {
    abort("value", "`padding = \"%s\"` leaves no room for `output_padding`.", geometry$padding)
  }
  if (any(geometry$extra >= pmax(geometry$stride, geometry$dilation))) {
    abort(
      "value",
      "`output_padding` (%s) must be less than `stride` (%s) or `dilation` (%s).",
      format_dim(geometry$extra),
      format_dim(geometry$stride),
      format_dim(geometry$dilation)
    )
  }
}

reach_of <- function(size, geometry) (size - 1) * geometry$dilation + 1

# The zeros `before` and `after` each axis. A word shares out `total` of them.
margins_of <- function(geometry, total) {
  padding <- geometry$padding
  if (is.numeric(padding)) {
    return(list(before = padding, after = padding))
  }
  before <- pmax(if (padding == "same") total %/% 2 else total, 0)
  list(before = before, after = total - before)
}

most_padding <- 32767

steps_of <- function(geometry, before, after = before) {
  pair <- function(x, height) c(x, height)[1:2]
  as.integer(c(
    pair(geometry$stride, 1),
    pair(before, 0),
    pair(geometry$dilation, 1),
    geometry$groups,
    pair(after - before, 0)
  ))
}

convolve_padded <- function(x, weight, bias, geometry, activation) {
  size <- dim_of(weight, "weight")[seq_along(geometry$stride)]
  margins <- margins_of(geometry, reach_of(size, geometry) - 1)
  own <- lapply(margins, function(zeros) pmax(pmin(zeros, most_padding), 0))
  if (any(unlist(margins) > most_padding)) {
    x <- as_operand(x, weight, "x")
    x <- with_zeros(x, margins$before - own$before, margins$after - own$after)
  }
  convolve(x, weight, bias, steps_of(geometry, own$before, own$after), activation)
}

with_zeros <- function(x, before, after) {
  x <- as_float_tensor(x)
  for (axis in which(before + after > 0)) {
    x <- pad_with(x, axis, c(before[[axis]], after[[axis]]), 0)
  }
  x
}

# The gradient of a convolution's input. That primitive checks nothing, so the callers do.
convolve_transposed <- function(x, weight, geometry) {
  axes <- seq_along(geometry$stride)
  kernel <- padded_dim(dim_of(weight))
  given <- padded_dim(dim_of(x))
  reach <- reach_of(kernel[axes], geometry)
  margins <- margins_of(geometry, reach - geometry$stride)
  whole <- (given[axes] - 1) * geometry$stride + reach + geometry$extra
  wanted <- whole - margins$before - margins$after
  if (any(wanted < 1)) {
    abort(
      "shape",
      "The output is %s before `padding` takes %s from each end, which leaves nothing.",
      format_dim(whole),
      format_dim(margins$before)
    )
  }
  shared <- pmax(pmin(margins$before, margins$after, most_padding), 0)
  covered <- whole + pmax(-margins$after, 0)
  if (prod(covered) > .Machine$integer.max) {
    abort("memory", "The output is past the limit of %d elements.", .Machine$integer.max)
  }
  # The input must have an element for every place of the kernel in the output.
  x <- with_zeros(x, 0 * axes, (covered - reach) %/% geometry$stride + 1 - given[axes])
  plane <- c(covered - 2 * shared, 1)[1:2]
  out <- input_slope(
    x,
    weight,
    c(kernel[1:2], steps_of(geometry, shared)),
    c(plane, kernel[[3L]] * as.double(geometry$groups), given[[4L]])
  )
  for (axis in which(plane[axes] > wanted)) {
    out <- slice(out, axis, as.integer(margins$before - shared + 1)[[axis]], wanted[[axis]])
  }
  out
}

# Refuses operands that do not fit each other.
check_kernels <- function(x, weight, bias, geometry) {
  axes <- length(geometry$stride)
  is_transposed <- !is.null(geometry$extra)
  groups <- as.double(geometry$groups)
  kernel <- padded_dim(dim_of(weight, "weight"))
  if (any(kernel[-seq_len(axes + 2L)] != 1L) || any(kernel[seq_len(axes)] == 0L)) {
    abort(
      "shape",
      "`weight` is %s, but it must be [%s, channels %s / groups, channels %s], and not empty.",
      format_dim(dim_of(weight)),
      if (axes == 2L) "width, height" else "time",
      if (is_transposed) "out" else "in",
      if (is_transposed) "in" else "out"
    )
  }
  channels <- kernel[axes + 1:2] * c(groups, 1)
  if (channels[[2L]] %% groups != 0) {
    abort(
      "shape",
      "`weight` is %s, and `groups = %d` does not divide its last extent.",
      format_dim(dim_of(weight)),
      geometry$groups
    )
  }
  check_channels(x, bias, if (is_transposed) rev(channels) else channels, axes)
}

check_channels <- function(x, bias, channels, axes) {
  given <- if (axes == 2L) image_extents(x) else sequence_extents(x)
  if (given[[if (axes == 2L) 3L else 1L]] != channels[[1L]]) {
    abort(
      "shape",
      "`x` is %s, but the kernels need %.0f channels along dimension %d of [%s].",
      format_dim(dim_of(x)),
      channels[[1L]],
      if (axes == 2L) 3L else 1L,
      if (axes == 2L) image_layout else sequence_layout
    )
  }
  if (!is.null(bias) && prod(dim_of(bias, "bias")) != channels[[2L]]) {
    abort(
      "shape",
      "`bias` is %s, but there are %.0f output channels.",
      format_dim(dim_of(bias)),
      channels[[2L]]
    )
  }
}

image_layout <- "width, height, channels, batch"
sequence_layout <- "features, time, batch"

image_extents <- function(x) extents_in_layout(x, image_layout, 4L, 1:2)

sequence_extents <- function(x) extents_in_layout(x, sequence_layout, 3L, 2L)

extents_in_layout <- function(x, layout, rank, filled) {
  extents <- padded_dim(dim_of(x))
  if (any(extents[-seq_len(rank)] != 1L) || any(extents[filled] == 0L)) {
    abort(
      "shape",
      "`x` is %s, but it must be [%s], with at least one %s.",
      format_dim(dim_of(x)),
      layout,
      if (rank == 4L) "pixel" else "step"
    )
  }
  extents[seq_len(rank)]
}

transposed_convolution <- function(x, weight, bias, geometry) {
  operands <- placed_alike(list(x = x, weight = weight))
  out <- convolve_transposed(operands$x, operands$weight, geometry)
  if (is.null(bias)) {
    return(out)
  }
  biased <- ag_add(out, in_shape(bias, c(1L, 1L, dim_of(out)[[3L]])))
  prim_release(out)
  biased
}

# Float tensors on the one device, and of the one dtype, that an op on them all would have.
placed_alike <- function(operands) {
  operands <- placed_together(operands)
  if (length(unique(lapply(operands, placement_of))) == 1L) {
    return(operands)
  }
  dtypes <- unique(vapply(operands, dtype_of, ""))
  dtype <- if (length(dtypes) == 1L) dtypes else if ("f64" %in% dtypes) "f64" else "f32"
  device <- if (all(vapply(operands, device_of, "") == "cpu")) "cpu" else "gpu"
  lapply(operands, convert, device, dtype)
}
