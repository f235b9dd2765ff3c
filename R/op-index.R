#' Select and replace parts of a tensor
#'
#' `x[i, j, ...]` takes one index for each dimension: positive or negative positions, a logical
#' vector, dimnames, an i32 tensor of positions, or nothing for all. Extents are never dropped.
#' With one index, `x[i]` counts through all the elements and gives a column; that index may also
#' be a logical array. A matrix or an i32 tensor with a column for each dimension of `x` has a row
#' of positions for each element. A position that is out of range or `NA` is an error.
#'
#' A mask, such as `x > 0` or a tensor made from logical values, counts as a logical index. Its
#' values decide the shape of `x[mask]`, so they are read. `x[mask] <- number` reads nothing if
#' the mask has an element for each of a float `x`, and leaves those where it is `NA` as they are.
#'
#' `x[...] <- value` takes a value that broadcasts to the selection, or a vector with one number
#' for each element. If a position is repeated, its last value stays. It makes a new tensor, as it
#' does for R's arrays, except for a parameter outside a tape, which it changes in place.
#'
#' Both are differentiable. A loop over small selections costs, with its gradient, what the
#' selections do, and not a pass over `x` for each. A replacement copies all of `x`.
#'
#' @name tensor-indexing
#' @examples
#' x <- ag_tensor(matrix(1:12, 3))
#' x[2, ]
#' x[-1, c(TRUE, FALSE)]
#' x[x > 9]
#' x[, 1] <- 0
#' x
NULL

#' @export
`[.ag_tensor` <- function(x, ..., drop = FALSE) {
  selection <- selection_of(x, given_indices(...))
  out <- if (length(selection) == 1L) {
    select_elements(x, selection[[1L]])
  } else {
    select_on_axes(x, selection)
  }
  with_levels_of(out, x)
}

#' @export
`[<-.ag_tensor` <- function(x, ..., value) {
  indices <- given_indices(...)
  if (
    !is.null(levels_of(value)) &&
      !is.null(levels_of(x)) &&
      !identical(levels_of(value), levels_of(x))
  ) {
    abort("value", "`value` is a factor with other levels than the tensor's.")
  }
  in_place <- is.null(state$tape) && !is.null(gradient_cell(x))
  source <- if (in_place) master_of(x) else x
  out <- if (fills_by_mask(x, indices, value)) {
    fill_by_mask(source, indices[[1L]], value)
  } else if (length(indices) == 1L && !is.null(indices[[1L]])) {
    replace_elements(source, selection_of(x, indices)[[1L]], value)
  } else {
    replace_selection(source, selection_of(x, indices), value)
  }
  out <- as_mask(with_labels_of(out, x), is_mask(x) && is_mask(value))
  if (in_place) write_data(x, out) else out
}

replace_elements <- function(x, positions, value) {
  force(positions)
  if (length(value) > 1L) {
    value <- as_column(value)
  }
  reshape(replace_selection(reshape(x, length(x)), list(positions, NULL), value), dim_of(x))
}

as_column <- function(x) {
  if (is_ag_tensor(x)) {
    reshape(x, length(x))
  } else if (is.array(x)) {
    c(x)
  } else {
    x
  }
}

is_run <- function(positions) {
  is.integer(positions) &&
    length(positions) > 0L &&
    !is.unsorted(positions, strictly = TRUE) &&
    positions[[length(positions)]] - positions[[1L]] < length(positions)
}

# The axis that keeps the smallest share goes first. Each later step, and its gradient, then works
# on something small.
select_on_axes <- function(x, selection) {
  axes <- which(!vapply(selection, is.null, NA))
  if (length(axes) == 0L) {
    return(permute(x, 1:2))
  }
  shares <- 1
  if (length(axes) > 1L) {
    shares <- selected_counts(selection[axes]) / pmax(dim_of(x)[axes], 1L)
  }
  for (turn in seq_along(axes)) {
    least <- which.min(shares)
    shares[[least]] <- Inf
    x <- select_along(x, axes[[least]], selection[[axes[[least]]]])
  }
  x
}

selected_counts <- function(selection) vapply(selection, function(s) length(s), 0L)

# A run of a tensor that is not a column is a slice of its reshaped self, whose gradient is as large
# as the whole. So a short run is picked like any other positions.
select_elements <- function(x, positions) {
  extents <- dim_of(x)
  if (length(extents) == 2L && extents[[2L]] == 1L) {
    select_along(x, 1L, positions)
  } else if (8 * length(positions) >= length(x) && is_run(positions)) {
    select_along(reshape(x, length(x)), 1L, positions)
  } else {
    gather(x, 0L, positions)
  }
}

select_along <- function(x, axis, positions) {
  if (is.null(positions)) {
    return(x)
  }
  if (is_run(positions)) {
    slice(x, axis, positions[[1L]], length(positions))
  } else {
    gather(x, axis, positions)
  }
}

# Each element of the result is picked from `x` and `value` joined end to end along one axis, so
# that i32 stays exact and the gradients are those of picking. Going through the axes in turn
# replaces, within the rows selected on one, the selection on the rest.
replace_selection <- function(x, selection, value) {
  extents <- dim_of(x)
  selected <- ifelse(vapply(selection, is.null, NA), extents, selected_counts(selection))
  replace_from <- function(x, axis) {
    if (axis > length(selection)) {
      return(fitted_value(value, x, selected))
    }
    positions <- selection[[axis]]
    if (is.null(positions)) {
      return(replace_from(x, axis + 1L))
    }
    part <- replace_from(select_along(x, axis, positions), axis + 1L)
    gather(join(list(x, part), axis), axis, replacement_sources(positions, extents[[axis]]))
  }
  replace_from(x, 1L)
}

# For each position, where it comes from once the replacements are appended to the originals.
replacement_sources <- function(positions, extent) {
  if (!is_ag_tensor(positions)) {
    return(replace(seq_len(extent), positions, extent + seq_along(positions)))
  }
  own <- prim_convert(seq_len(extent), device_of(positions), "i32", "index")
  prim_last_position(join(list(own, reshape(positions, length(positions))), 1L), extent)
}

# The value with the shape of the selection, and the dtype of `x`.
fitted_value <- function(value, x, selected) {
  given <- dim_of(value, "value")
  fills <- is_plain_vector(value) && length(value) == prod(selected)
  if (!fills && any(padded_dim(given) != 1L & padded_dim(given) != padded_dim(selected))) {
    abort(
      "shape",
      "`value` is %s, which does not fit the %s selection.",
      format_dim(given),
      format_dim(selected)
    )
  }
  is_ids <- dtype_of(x) == "i32"
  fitted <- (if (is_ids) prim_convert else convert)(value, device_of(x), dtype_of(x), "value")
  if (fills) {
    return(reshape(fitted, selected))
  }
  fitted <- reshape(fitted, padded_dim(given)[seq_along(selected)])
  if (is_ids) prim_expand(fitted, selected) else sum_to(fitted, selected)
}
