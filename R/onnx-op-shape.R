# ONNX's operators that make, reshape, cut or join; see R/onnx-run.R.

target_shape <- function(X, shape, allowzero) {
  is_kept <- shape == 0 & allowzero == 0
  shape[is_kept] <- X$shape[which(is_kept)]
  is_open <- shape == -1
  shape[is_open] <- prod(X$shape) / prod(shape[!is_open])
  if (!is_whole(shape) || any(shape < 0) || sum(is_open) > 1L || prod(shape) != prod(X$shape)) {
    abort(
      "shape",
      "Its input is %s, which does not fit the shape that the file gives it. %s",
      format_dim(rev(X$shape)),
      "Was the model exported for another size or batch?"
    )
  }
  shape
}

# The places, from 1, of a slice with Python's bounds.
slice_places <- function(extent, start, end, step) {
  is_backward <- step < 0
  clamped <- function(at, least) min(max(at + extent * (at < 0), least), extent - is_backward)
  start <- clamped(start, 0)
  count <- max(0, ceiling((clamped(end, -is_backward) - start) / step))
  start + 1 + (seq_len(min(count, extent)) - 1) * step
}

even_sizes <- function(extent, size) {
  c(rep(size, extent %/% size), if (extent %% size > 0) extent %% size)
}

split_value <- function(X, position, sizes) {
  if (sum(sizes) != X$shape[[position]]) {
    abort("shape", "It cuts %.0f elements into %s.", X$shape[[position]], toString(sizes, 60))
  }
  Map(function(end, size) at_places(X, position, end - size + seq_len(size)), cumsum(sizes), sizes)
}

# A margin that is negative cuts. `fill` is a number or a tensor.
padded_value <- function(X, position, margins, mode, fill = 0) {
  cut <- pmax(-margins, 0)
  if (any(cut > 0)) {
    X <- at_places(X, position, cut[[1L]] + seq_len(X$shape[[position]] - sum(cut)))
  }
  if (all(margins <= 0)) {
    return(X)
  }
  only_here <- function(count) {
    replace(integer(length(X$shape)), along_of(X, position), max(count, 0))
  }
  alike(X, ag_pad(X$x, only_here(margins[[1L]]), only_here(margins[[2L]]), fill, mode))
}

filled_value <- function(number, shape, type) {
  x <- filled(reversed_dim(shape), state$device, dtype_for_type(type), number)
  onnx_value(x, shape, type, number)
}

# For each element of the matrices, its column less its row.
diagonals_of <- function(X) {
  extents <- dim_of(X$x)
  index <- function(count) prim_convert(seq_len(count), state$device, dtype_for_type("I64"))
  index(extents[[1L]]) - permute(index(extents[[2L]]), 2:1)
}

onnx_shapes <- list(
  Shape = function(X, start = 0, end = Inf, .run) {
    extents <- X$shape[slice_places(length(X$shape), start, end, 1)]
    host_value(extents, length(extents), "I64")
  },
  Size = function(X, .run) host_value(prod(X$shape), numeric(), "I64"),
  ConstantOfShape = function(shape, value = host_value(0, 1, "F32")) {
    filled_value(value$numbers, shape, value$type)
  },
  Range = function(Start, limit, delta) {
    count <- max(0, ceiling((limit - numbers_of(Start)) / delta))
    onnx_value(
      Start$x + (ag_cumsum(filled_value(1, count, "I64")$x) - 1) * delta,
      count,
      Start$type
    )
  },
  EyeLike = function(X, k = 0, dtype = NULL) {
    onnx_value(diagonals_of(X) == k, X$shape, if (is.null(dtype)) X$type else onnx_type_of(dtype))
  },
  Trilu = function(X, k = 0, upper = 1) {
    is_kept <- if (upper == 1) diagonals_of(X) >= k else diagonals_of(X) <= k
    alike(X, ag_where(convert_like(is_kept, X$x), X$x, 0))
  },

  Reshape = function(X, shape, allowzero = 0) {
    reshaped(X, target_shape(X, shape_for_batch(X, shape), allowzero))
  },
  Flatten = function(X, axis = 1) as_lines(X, axis + length(X$shape) * (axis < 0) + 1),
  Squeeze = function(X, axes = NULL) {
    reshaped(X, without(X$shape, if (is.null(axes)) which(X$shape == 1) else position_in(X, axes)))
  },
  Unsqueeze = function(X, axes) {
    rank <- length(X$shape) + length(axes)
    reshaped(X, replace(rep(1, rank), setdiff(seq_len(rank), axis_positions(axes, rank)), X$shape))
  },
  Transpose = function(X, perm = rev(seq_along(X$shape)) - 1) {
    stopifnot(length(perm) == length(X$shape))
    turned(X, position_in(X, perm))
  },
  Expand = function(X, shape) stretched(X, shape),
  Tile = function(X, repeats) {
    for (position in which(repeats != 1)) {
      before <- prod(X$shape[seq_len(position - 1L)])
      rest <- prod(X$shape[position:length(X$shape)])
      copies <- stretched(reshaped(X, c(before, 1, rest)), c(before, repeats[[position]], rest))
      X <- reshaped(copies, replace(X$shape, position, X$shape[[position]] * repeats[[position]]))
    }
    X
  },
  DepthToSpace = function(X, blocksize, mode = c("DCR", "CRD")) {
    shape <- X$shape * c(1, blocksize^-2, 1, 1)
    is_last <- mode[[1L]] == "DCR"
    X <- reshaped(X, append(shape, c(blocksize, blocksize), 2L - is_last))
    X <- turned(X, if (is_last) c(1, 4, 5, 2, 6, 3) else c(1, 2, 5, 3, 6, 4))
    reshaped(X, shape * c(1, 1, blocksize, blocksize))
  },
  SpaceToDepth = function(X, blocksize) {
    shape <- X$shape / c(1, 1, blocksize, blocksize)
    X <- turned(reshaped(X, c(shape[1:3], blocksize, shape[[4L]], blocksize)), c(1, 4, 6, 2, 3, 5))
    reshaped(X, shape * c(1, blocksize^2, 1, 1))
  },

  Concat = function(..., axis) joined_values(list(...), position_in(..1, axis)),
  Slice = function(X, starts, ends, axes = seq_along(starts) - 1, steps = rep(1, length(starts))) {
    positions <- position_in(X, axes)
    for (i in seq_along(positions)) {
      places <- slice_places(X$shape[[positions[[i]]]], starts[[i]], ends[[i]], steps[[i]])
      X <- at_places(X, positions[[i]], places)
    }
    X
  },
  Split = function(X, split = NULL, axis = 0, num_outputs = NULL, .outputs) {
    position <- position_in(X, axis)
    extent <- X$shape[[position]]
    ends <- pmin(seq_along(.outputs) * ceiling(extent / length(.outputs)), extent)
    split_value(X, position, split %||% diff(c(0, ends)))
  },
  Pad = function(
    X,
    pads,
    Fill = NULL,
    axes = seq_along(X$shape) - 1,
    mode = c("constant", "reflect", "edge", "wrap"),
    value = 0
  ) {
    positions <- position_in(X, axes)
    mode <- switch(mode[[1L]], edge = "replicate", wrap = "circular", mode[[1L]])
    for (i in seq_along(positions)) {
      margins <- pads[i + c(0L, length(positions))]
      X <- padded_value(X, positions[[i]], margins, mode, operand_of(Fill) %||% value)
    }
    X
  },
  CenterCropPad = function(X, shape, axes = seq_along(X$shape) - 1) {
    positions <- position_in(X, axes)
    for (i in seq_along(positions)) {
      more <- shape[[i]] - X$shape[[positions[[i]]]]
      X <- padded_value(X, positions[[i]], c(trunc(more / 2), more - trunc(more / 2)), "constant")
    }
    X
  }
)
