# Writes the steps that move or pick elements; see R/onnx-write-batch.R.

# `first` counts from 0. Both have a number for each batch size.
sliced_value <- function(graph, X, axis, first, count) {
  X <- with_rank(graph, X, max(nrow(X$dims), axis))
  for (part in X$parts) {
    if (part$axis == axis && all(part$first == first, part$value$dims[axis, ] == count)) {
      return(part$value)
    }
  }
  if (all(count == X$dims[axis, ])) {
    return(X)
  }
  ends <- if (all(first + count == X$dims[axis, ])) .Machine$integer.max else rbind(first + count)
  settings <- lapply(list(rbind(first + 0 * count), ends, -axis), integer_value, graph = graph)
  X$dims[axis, ] <- count
  c(written_node(graph, "Slice", c(list(typed(graph, X)), settings)), X["dims"])
}

# A slice that is one of its `parts` needs no node.
concat_value <- function(graph, values, axis, type) {
  rank <- max(axis, vapply(values, function(X) nrow(X$dims), 0L))
  values <- lapply(values, with_rank, graph = graph, rank)
  is_empty <- vapply(values, function(X) all(X$dims[axis, ] == 0), NA)
  values <- values[!is_empty | all(is_empty)]
  ends <- Reduce(`+`, lapply(values, function(X) X$dims[axis, ]), accumulate = TRUE)
  parts <- Map(
    function(X, end) {
      list(value = X[names(X) != "parts"], axis = axis, first = end - X$dims[axis, ])
    },
    values,
    ends
  )
  dims <- values[[1L]]$dims
  dims[axis, ] <- ends[[length(ends)]]
  found <- typed_node(graph, "Concat", values, type, axis = onnx_axis(axis))
  c(found, list(dims = dims, parts = parts))
}

# Ids that count from 0.
from_zero <- function(graph, Ids, base) {
  if (!is.null(Ids$numbers)) {
    Ids$numbers <- trunc(Ids$numbers) - base
    Ids
  } else if (base == 0) {
    Ids
  } else if (base == 1 && !is.null(Ids$less_one)) {
    Ids$less_one
  } else {
    found <- typed_node(graph, "Sub", list(Ids, base), "I64")
    c(found, Ids["dims"], if (base == -1) list(less_one = Ids))
  }
}

gathered <- function(graph, X, axis, Ids) {
  X <- with_rank(graph, X, max(nrow(X$dims), axis))
  Ids <- typed(graph, as_vector_value(graph, Ids), "I64")
  X$dims[axis, ] <- Ids$dims
  c(
    written_node(graph, "Gather", list(typed(graph, X), Ids), list(axis = onnx_axis(axis))),
    X["dims"]
  )
}

# `fill` comes before the others along the axis, `count` times.
padded_before <- function(graph, X, axis, count, fill) {
  X <- with_rank(graph, typed(graph, X), max(nrow(X$dims), axis))
  margins <- integer_value(graph, c(count, 0))
  inputs <- list(X, margins, typed(graph, fill, X$type), integer_value(graph, -axis))
  X$dims[axis, ] <- X$dims[axis, ] + count
  c(written_node(graph, "Pad", inputs), X["dims"])
}

write_gather <- function(graph, Out, X, axis, Ids, base) {
  X <- typed(graph, X, X$type %||% Out$type)
  along <- Ids$along
  if (axis == 0L && !is.null(along) && has_dims(X, along$whole)) {
    Index <- typed(graph, with_rank(graph, along$index, nrow(X$dims)), "I64")
    found <- written_node(
      graph,
      "GatherElements",
      list(X, Index),
      list(axis = onnx_axis(along$axis))
    )
    return(c(found, Index["dims"]))
  }
  if (axis == 0L) {
    X <- as_vector_value(graph, X)
    axis <- 1L
  }
  # An id before the first picks zeros.
  if (any(Ids$numbers < base)) {
    X <- padded_before(graph, X, axis, 1, 0)
    base <- base - 1L
  }
  gathered(graph, X, axis, from_zero(graph, Ids, base))
}

# The place among all the elements of `whole`, from 1, for a list of positions from 0 on each axis.
element_places <- function(graph, positions, whole) {
  Places <- 1
  for (axis in seq_along(positions)) {
    stride <- integer_value(graph, rbind(element_counts(whole[seq_len(axis - 1L), , drop = FALSE])))
    Term <- typed_node(graph, "Mul", list(positions[[axis]], stride), "I64")
    Places <- typed_node(graph, "Add", list(Places, Term), "I64")
  }
  Places
}

# 0, 1 and so on along one of the axes of `dims`.
counting_along <- function(graph, dims, axis) {
  shape <- static_dims(graph, rep(1, nrow(dims)))
  shape[axis, ] <- dims[axis, ]
  reshaped_to(graph, counting(graph, dims[axis, ]), shape)
}

write_locate <- function(graph, Out, Operands, axis) {
  Index <- from_zero(graph, with_rank(graph, Operands$index, max(nrow(Out$dims), axis)), 1)
  positions <- lapply(seq_len(nrow(Index$dims)), function(each) {
    if (each == axis) Index else counting_along(graph, Index$dims, each)
  })
  whole <- Operands$x$dims
  c(
    element_places(graph, positions, padded_dims(whole, 6L)),
    Index["dims"],
    if (nrow(Index$dims) <= nrow(whole)) {
      list(along = list(index = Index, axis = axis, whole = whole))
    }
  )
}

scattered_value <- function(graph, dims, axis, Ids, Updates, reduction) {
  Zeros <- typed(graph, expanded_to(graph, constant_number(graph, 0), dims), Updates$type)
  shape <- static_dims(graph, rep(1, nrow(dims)))
  shape[axis, ] <- element_counts(Ids$dims)
  spread <- dims
  spread[axis, ] <- shape[axis, ]
  Ids <- typed(graph, expanded_to(graph, reshaped_to(graph, Ids, shape), spread), "I64")
  inputs <- list(Zeros, Ids, reshaped_to(graph, Updates, spread))
  attributes <- list(axis = onnx_axis(axis), reduction = reduction)
  c(written_node(graph, "ScatterElements", inputs, attributes), list(dims = dims))
}

# Only ag_scatter_add() assembles outside a gradient, and it has one part.
write_assemble <- function(graph, Out, Parts) {
  part <- Parts[[1L]]
  axis <- part[[2L]]$numbers
  dims <- if (axis == 0) rbind(element_counts(Out$dims)) else Out$dims
  Ids <- from_zero(graph, part[[4L]], part[[3L]]$numbers)
  scattered_value(graph, dims, max(axis, 1), Ids, typed(graph, part[[1L]], Out$type), "add")
}

write_sum_to <- function(graph, Out, X) {
  rank <- max(nrow(X$dims), nrow(Out$dims))
  X <- with_rank(graph, X, rank)
  dims <- padded_dims(Out$dims, rank)
  axes <- which(rowSums(dims != 1) == 0 & rowSums(X$dims != 1) > 0)
  expanded_to(graph, reduced_value(graph, "ReduceSum", X, axes), dims)
}

# `X` is reshaped to what then permutes to the result.
write_rearrange <- function(graph, Out, X, .extents, perm) {
  perm <- c(perm, setdiff(seq_len(nrow(Out$dims)), perm))
  permuted(graph, reshaped_to(graph, X, Out$dims[order(perm), , drop = FALSE]), perm)
}

shape_writers <- list(
  convert = function(graph, Out, X) {
    if (Out$type == "I64" || identical(X$type, "F64")) typed(graph, X, Out$type) else X
  },
  checked_ids = function(graph, Out, X) typed(graph, X, "I64"),
  reshape = function(graph, Out, X) X,
  reshape_operand = function(graph, Out, X) X,
  permute = function(graph, Out, X, perm) permuted(graph, X, perm),
  rearrange = write_rearrange,
  expand = function(graph, Out, X) expanded_to(graph, X, Out$dims),
  sum_to = write_sum_to,
  slice = function(graph, Out, X, axis, first) {
    sliced_value(graph, X, axis, first - 1, padded_dims(Out$dims, axis)[axis, ])
  },
  concatenate = function(graph, Out, Parts, axis) concat_value(graph, Parts, axis, Out$type),
  gather = write_gather,
  locate = write_locate,
  assemble = write_assemble,
  element_positions = function(graph, Out, Index, X) {
    Index <- with_rank(graph, from_zero(graph, Index, 1), 2L)
    columns <- lapply(seq_len(Index$dims[[2L]]) - 1, \(k) sliced_value(graph, Index, 2L, k, 1))
    element_places(graph, columns, padded_dims(X$dims, 6L))
  },
  last_position = function(graph, Out, Ids) {
    Places <- from_zero(graph, counting(graph, element_counts(Ids$dims)), -1)
    dims <- rbind(element_counts(Out$dims))
    scattered_value(graph, dims, 1L, from_zero(graph, Ids, 1), typed(graph, Places, "I64"), "max")
  }
)
