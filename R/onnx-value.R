# The values of a running ONNX graph, and the words in which operators are written.
#
# A value has ONNX's `shape` and `type`, and a tensor `x` with that shape reversed. One that does
# not depend on the data, such as a shape, is a host value: it has its `numbers`, and gets a tensor
# only when an operator needs one. A mask may list the few numbers that it is `among`.

host_value <- function(numbers, shape, type) list(numbers = numbers, shape = shape, type = type)

is_float_value <- function(X) X$type %in% onnx_float_types

# Integers are held in the widest float of the device.
dtype_for_type <- function(type) {
  if (!type %in% onnx_integer_types) {
    state$dtype
  } else if (state$device == "cpu") {
    "f64"
  } else {
    "f32"
  }
}

reversed_dim <- function(shape) {
  if (length(shape) > 6L) {
    abort("shape", "It needs %d dimensions, but a tensor has at most 6.", length(shape))
  }
  c(rev(shape), 1, 1)[seq_len(max(length(shape), 2L))]
}

onnx_value <- function(x, shape, type, among = NULL) {
  extents <- reversed_dim(shape)
  given <- dim_of(x)
  if (length(given) != length(extents) || any(given != extents)) {
    x <- reshape(x, extents)
  }
  placement <- c(state$device, dtype_for_type(type))
  if (!identical(placement_of(x), placement)) {
    x <- convert(x, placement[[1L]], placement[[2L]])
  }
  list(x = x, shape = as.double(shape), type = type, among = among)
}

# With the shape that `x` has.
ranked <- function(x, rank, type, among = NULL) {
  onnx_value(x, rev(padded_dim(dim_of(x))[seq_len(rank)]), type, among)
}

alike <- function(X, x) ranked(x, length(X$shape), X$type)

with_tensor <- function(X) {
  if (!is.null(X$numbers)) {
    x <- prim_convert(X$numbers, state$device, dtype_for_type(X$type))
    X$x <- prim_reshape(x, reversed_dim(X$shape))
  }
  X
}

# Reading a tensor keeps a function from being compiled.
numbers_of <- function(X) X$numbers %||% as.double(read_data(X$x))

# A single number becomes a constant of the kernel. It must meet a tensor.
operand_of <- function(X) if (length(X$numbers) == 1L) X$numbers else X$x

highest_rank <- function(...) max(vapply(without_null(list(...)), function(X) length(X$shape), 0L))

# From ONNX's numbers, which start at 0 and may count from the end, to positions in a shape.
axis_positions <- function(axes, rank) {
  positions <- axes + rank * (axes < 0) + 1
  if (any(positions < 1 | positions > rank) || anyDuplicated(positions)) {
    abort("index", "It names the axes %s of %d.", toString(axes), rank)
  }
  as.integer(positions)
}

position_in <- function(X, axis) axis_positions(axis, length(X$shape))

# The tensor's dimension for a position in the shape.
along_of <- function(X, position) length(X$shape) + 1L - as.integer(position)

with_elements_moved <- function(X, x) ranked(x, length(X$shape), X$type, X$among)

reshaped <- function(X, shape) onnx_value(X$x, shape, X$type, X$among)

# `order` lists positions.
turned <- function(X, order) {
  if (all(order == seq_along(order))) {
    X
  } else {
    with_elements_moved(X, permute(X$x, rev(along_of(X, order))))
  }
}

with_last_two_swapped <- function(X) with_elements_moved(X, permute(X$x, 2:1))

# The elements at these places, from 1, along one position of the shape. A place of 0 gives zeros.
at_places <- function(X, position, places) {
  places <- as.integer(places)
  along <- along_of(X, position)
  if (any(places == 0L)) {
    return(alike(X, gather(X$x, along, places)))
  }
  is_whole_axis <- length(places) == X$shape[[position]] && is_run(places)
  if (is_whole_axis) X else with_elements_moved(X, select_along(X$x, along, places))
}

joined_values <- function(parts, position) {
  first <- parts[[1L]]
  alike(first, join(lapply(parts, `[[`, "x"), along_of(first, position)))
}

stretched <- function(X, shape) {
  rank <- max(length(X$shape), length(shape))
  own <- c(rep(1, rank - length(X$shape)), X$shape)
  shape <- c(rep(1, rank - length(shape)), shape)
  if (any(own != shape & own != 1 & shape != 1)) {
    abort("shape", "%s does not broadcast to %s.", format_dim(X$shape), format_dim(shape))
  }
  shape <- ifelse(own == 1, shape, own)
  X <- reshaped(X, own)
  if (all(shape == own)) X else with_elements_moved(X, sum_to(X$x, reversed_dim(shape)))
}

# Plain numbers that broadcast along one position of the shape of `X`.
along_position <- function(numbers, X, position) {
  array(numbers, reversed_dim(replace(rep(1, length(X$shape)), position, length(numbers))))
}

# A value with one number for each channel, as a tensor that broadcasts against `X`.
by_channel <- function(values, X, position = 2L) {
  reshaped(values, replace(rep(1, length(X$shape)), position, prod(values$shape)))$x
}

# NULL unless they are few.
possible_numbers <- function(X) {
  found <- X$among %||% unique(X$numbers)
  if (length(found) %in% 1:8) found
}
