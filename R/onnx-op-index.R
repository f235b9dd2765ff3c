# ONNX's operators that pick or place elements by indices; see R/onnx-run.R.

# An i32 tensor of places from 1, along one position of the shape of `X`.
ids_of <- function(Indices, X, position) {
  extent <- X$shape[[position]]
  from_start <- prim_map(quote(where(i < 0, i + extent, i)), list(i = Indices$x, extent = extent))
  checked_ids(from_start, X$x, 0L, extent, "indices")
  prim_convert(prim_map(quote(i + 1), list(i = from_start)), NULL, "i32")
}

# The same, of numbers.
places_of <- function(indices, extent) {
  is_outside <- indices < -extent | indices >= extent
  if (any(is_outside)) {
    first <- which.max(is_outside)
    extent <- rep_len(extent, length(indices))[[first]]
    abort("index", "It has the index %.0f, among %.0f elements.", indices[[first]], extent)
  }
  indices + extent * (indices < 0) + 1
}

gather_values <- function(X, Indices, axis = 0) {
  position <- position_in(X, axis)
  extent <- X$shape[[position]]
  shape <- append(X$shape[-position], Indices$shape, position - 1L)
  if (!is.null(Indices$numbers)) {
    return(reshaped(at_places(X, position, places_of(Indices$numbers, extent)), shape))
  }
  # The model's own input, whose range is known without a read.
  out <- if (!is.null(Indices$ids)) {
    gather(X$x, along_of(X, position), checked_ids(Indices$ids, X$x, 0L, extent, "indices"), 0L)
  } else {
    gather(X$x, along_of(X, position), ids_of(Indices, X, position))
  }
  onnx_value(out, shape, X$type)
}

# `X` as a matrix with a row for each tuple that `Indices` may hold, and the `places` of its tuples.
indexed_rows <- function(X, Indices, batch_dims) {
  depth <- Indices$shape[[length(Indices$shape)]]
  extents <- X$shape[batch_dims + seq_len(depth)]
  tuples <- matrix(places_of(numbers_of(Indices), extents) - 1, depth)
  samples <- prod(X$shape[seq_len(batch_dims)])
  starts <- rep(seq_len(samples) - 1, each = ncol(tuples) / samples) * prod(extents)
  rest <- without(X$shape, seq_len(batch_dims + depth))
  list(
    rows = reshaped(X, c(samples * prod(extents), prod(rest))),
    places = colSums(tuples * strides_of(extents)) + starts + 1,
    shape = c(Indices$shape[-length(Indices$shape)], rest)
  )
}

strides_of <- function(shape) rev(cumprod(c(1, rev(shape)))[seq_along(shape)])

# Combines the rows of `Updates` with those of a matrix at these places.
scattered <- function(Rows, places, Updates, reduction) {
  count <- Rows$shape[[1L]]
  Updates <- reshaped(Updates, c(length(places), Rows$shape[[2L]]))
  if (reduction == "add") {
    return(alike(Rows, ag_scatter_add(Rows$x, as.integer(places), Updates$x, 2L)))
  }
  combine <- list(mul = ag_mul, max = ag_maximum, min = ag_minimum)[[reduction]]
  left <- seq_along(places)
  while (length(left) > 0L) {
    now <- if (is.null(combine)) left else left[!duplicated(places[left])]
    New <- at_places(Updates, 1L, now)
    if (!is.null(combine)) {
      New <- alike(New, combine(at_places(Rows, 1L, places[now])$x, New$x))
    }
    sources <- replace(seq_len(count), places[now], count + seq_along(now))
    Rows <- at_places(joined_values(list(Rows, New), 1L), 1L, sources)
    left <- setdiff(left, now)
  }
  Rows
}

scatter_elements <- function(
  X,
  Indices,
  Updates,
  axis = 0,
  reduction = c("none", "add", "mul", "max", "min")
) {
  position <- position_in(X, axis)
  stopifnot(length(Indices$shape) == length(X$shape), (Indices$shape <= X$shape)[-position])
  index <- arrayInd(seq_len(prod(Indices$shape)), rev(Indices$shape))
  index[, along_of(X, position)] <- places_of(numbers_of(Indices), X$shape[[position]])
  places <- drop((index - 1) %*% rev(strides_of(X$shape))) + 1
  reshaped(scattered(reshaped(X, c(prod(X$shape), 1)), places, Updates, reduction[[1L]]), X$shape)
}

onnx_indexing <- list(
  Gather = gather_values,
  GatherElements = function(X, Indices, axis = 0) {
    position <- position_in(X, axis)
    alike(X, pick_along(X$x, ids_of(Indices, X, position), along_of(X, position)))
  },
  GatherND = function(X, Indices, batch_dims = 0) {
    found <- indexed_rows(X, Indices, batch_dims)
    reshaped(at_places(found$rows, 1L, found$places), found$shape)
  },
  Scatter = scatter_elements,
  ScatterElements = scatter_elements,
  ScatterND = function(X, Indices, Updates, reduction = c("none", "add", "mul", "max", "min")) {
    found <- indexed_rows(X, Indices, 0)
    reshaped(scattered(found$rows, found$places, Updates, reduction[[1L]]), X$shape)
  },
  OneHot = function(Indices, depth, Levels, axis = -1) {
    depth <- trunc(depth)
    position <- axis_positions(axis, length(Indices$shape) + 1L)
    Indices <- reshaped(cast_value(Indices, "I64"), append(Indices$shape, 1, position - 1L))
    places <- Indices$x + (Indices$x < 0) * depth
    is_hot <- convert_like(
      places == along_position(seq_len(depth) - 1, Indices, position),
      Levels$x
    )
    chosen <- ag_where(is_hot, at_places(Levels, 1L, 2)$x, at_places(Levels, 1L, 1)$x)
    ranked(chosen, length(Indices$shape), Levels$type)
  },
  Compress = function(X, condition, axis = NULL) {
    if (is.null(axis)) {
      X <- reshaped(X, prod(X$shape))
    }
    position <- position_in(X, axis %||% 0)
    at_places(X, position, places_of(which(condition != 0) - 1, X$shape[[position]]))
  },
  NonZero = function(X) {
    numbers <- numbers_of(X)
    index <- arrayInd(which(is.na(numbers) | numbers != 0), rev(X$shape)) - 1
    host_value(c(index[, rev(seq_along(X$shape))]), rev(dim(index)), "I64")
  },
  ReverseSequence = function(X, lengths, batch_axis = 1, time_axis = 0) {
    order <- c(batch_axis + 1, time_axis + 1, seq_along(X$shape)[-(1:2)])
    X <- turned(X, order)
    steps <- X$shape[[2L]]
    stopifnot(length(lengths) == X$shape[[1L]], lengths <= steps)
    times <- outer(seq_len(steps), lengths, function(time, end) {
      ifelse(time > end, time, end + 1 - time)
    })
    Rows <- reshaped(X, c(length(times), prod(X$shape[-(1:2)])))
    turned(reshaped(at_places(Rows, 1L, times + (col(times) - 1) * steps), X$shape), order)
  }
)
