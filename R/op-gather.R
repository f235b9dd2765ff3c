#' Gather and scatter along a dimension
#'
#' For matrices and `along = 1`, `ag_gather()` gives `x[index[i, j], j]` at `[i, j]`, and
#' `ag_scatter_add()` adds `src[i, j]` to `x[index[i, j], j]`. Other ranks and dimensions work
#' alike, as in PyTorch. What goes to one position is added in a fixed order, so results repeat.
#'
#' @param x A tensor or an array.
#' @param index Positions from 1, as an array or an i32 tensor that is no larger than `x` on the
#'   other dimensions. A plain vector gives the same positions for every line along the dimension.
#' @param src What to add: a single number, or a tensor or array that is at least as large as
#'   `index`. For a plain vector of positions, it has one slice of `x` for each.
#' @param along The dimension that the positions count along.
#' @return `ag_gather()` gives a tensor with the shape of `index`, or for a plain vector that of `x`
#'   with one slice for each position. `ag_scatter_add()` gives a new tensor with the shape of `x`.
#' @examples
#' x <- ag_tensor(matrix(1:6, 3))
#' ag_gather(x, rbind(c(3, 1)))
#' ag_gather(x, c(2, 2, 1), along = 2)
#' ag_scatter_add(c(0, 0), c(1, 2, 1), c(10, 20, 30))
#' @export
ag_gather <- function(x, index, along = 1) {
  along <- check_along(along, x)
  x <- as_tensor(x)
  positions <- positions_along(index, x, along)
  if (is_plain_vector(index)) {
    return(with_levels_of(gather(x, along, positions), x))
  }
  pick_along(x, positions, along)
}

#' @rdname ag_gather
#' @export
ag_scatter_add <- function(x, index, src, along = 1) {
  along <- check_along(along, x)
  extents <- dim_of(x)
  dim_of(src, "src")
  operands <- placed_together(list(x = x, src = src))
  x <- operands$x
  positions <- positions_along(index, x, along)
  if (is_plain_vector(index)) {
    wanted <- replace(extents, along, length(positions))
    values <- scattered_values(operands$src, wanted, may_be_larger = FALSE)
    part <- gradient_part(values, along, 1L, positions)
  } else {
    places <- prim_locate(positions, x, along)
    values <- scattered_values(operands$src, dim_of(positions), may_be_larger = TRUE)
    part <- gradient_part(reshape(values, length(values)), 0L, 1L, places)
  }
  if (is_half(x) && dtype_of(x) == dtype_of(values)) {
    # Halves are rounded once, after `x` is added.
    through_f32(x, function(x) add_part(x, part))
  } else {
    add_part(x, part)
  }
}

add_part <- function(x, part) {
  values <- part[[1L]]
  placement <- list(device_of(values), if (dtype_of(values) == "f64") "f64" else "f32")
  ag_add(x, assemble(list(part), dim_of(x), placement))
}

positions_along <- function(index, x, along) {
  dim_of(index, "index")
  is_mask <- if (is_fed(index)) isTRUE(.subset2(index, "was_logical")) else is.logical(index)
  if (is_mask || (is_ag_tensor(index) && !is_fed(index) && dtype_of(index) != "i32")) {
    abort("type", "`index` must hold positions, as numbers or an i32 tensor. See ag_cast().")
  }
  checked_ids(index, x, 1L, dim_of(x)[[along]], NULL)
}

# The positions are an i32 tensor, and known to be in range.
pick_along <- function(x, positions, along) {
  picked <- gather(x, 0L, prim_locate(positions, x, along))
  with_levels_of(reshape(picked, dim_of(positions)), x)
}

scattered_values <- function(src, wanted, may_be_larger) {
  if (length(src) == 1L) {
    return(fitted_value(src, src, wanted))
  }
  excess <- padded_dim(dim_of(src)) - padded_dim(wanted)
  if (any(excess < 0L) || (!may_be_larger && any(excess > 0L))) {
    abort(
      "shape",
      "`src` is %s, but `index` places %s values.",
      format_dim(dim_of(src)),
      format_dim(wanted)
    )
  }
  for (axis in which(excess > 0L)) {
    src <- slice(src, axis, 1L, padded_dim(wanted)[[axis]])
  }
  reshape(src, wanted)
}

# Float tensors for a named list of operands. An array or an i32 tensor is placed as it would be in
# one op with them all, before a step of its own could give it the default dtype.
placed_together <- function(operands) {
  is_float <- vapply(operands, \(x) is_ag_tensor(x) && !is_fed(x) && dtype_of(x) != "i32", NA)
  floats <- operands[is_float]
  model <- if (any(is_float)) {
    floats[[which.min(unlist(precisions[vapply(floats, dtype_of, "")]))]]
  } else {
    as_float_tensor(Find(function(x) is_ag_tensor(x) && !is_fed(x), operands) %||% 0)
  }
  for (i in which(!is_float)) {
    operands[[i]] <- placed_like(operands[[i]], model, names(operands)[[i]])
  }
  operands
}
