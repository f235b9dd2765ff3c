#' Reshape, transpose and join tensors
#'
#' All of these keep the dtype. Transposing and permuting copy nothing.
#'
#' @param x A tensor or an array.
#' @param nrow,ncol,... The new extents, one by one or as one vector in `nrow`. One may be -1, and
#'   is then worked out. Elements keep R's order.
#' @param perm The order of the dimensions, as in [aperm()].
#' @param tensors A list of tensors or arrays that agree in every other extent.
#' @param along The dimension to join them along. It may be a new, last one.
#' @return A tensor. `ag_transpose()` swaps the first two dimensions.
#' @examples
#' x <- ag_reshape(1:12, 2, -1)
#' ag_transpose(x)
#' dim(ag_permute(ag_reshape(x, c(2, 3, 2)), c(2, 1, 3)))
#' dim(ag_cat(list(x, x), along = 3))
#' @export
ag_reshape <- function(x, nrow, ncol, ...) {
  extents <- c(nrow, if (!missing(ncol)) ncol, ...)
  if (!is_whole(extents) || length(extents) == 0L || any(extents < -1) || sum(extents == -1) > 1L) {
    refuse(extents, "nrow, ncol, ...", "whole numbers, of which one may be -1", is.numeric(extents))
  }
  unknown <- extents == -1
  if (any(unknown)) {
    missing_extent <- prod(dim_of(x)) / prod(extents[!unknown])
    if (!is_whole(missing_extent)) {
      abort(
        "shape",
        "Cannot reshape %s to %s: no one extent fits in place of -1.",
        format_dim(dim_of(x)),
        format_dim(extents)
      )
    }
    extents[unknown] <- missing_extent
  }
  with_levels_of(reshape(x, extents), x)
}

#' @rdname ag_reshape
#' @export
ag_transpose <- function(x) with_levels_of(permute(x, 2:1), x)

#' @rdname ag_reshape
#' @export
ag_permute <- function(x, perm) {
  rank <- length(dim_of(x))
  perm <- check_axes(perm, "perm", rank)
  if (length(perm) != rank) {
    abort(
      "shape",
      "`perm` must list all %d dimensions of the %s tensor, not %s.",
      rank,
      format_dim(dim_of(x)),
      describe(perm)
    )
  }
  with_levels_of(permute(x, perm), x)
}

#' @rdname ag_reshape
#' @export
ag_cat <- function(tensors, along) {
  if (!is.list(tensors) || length(tensors) == 0L) {
    refuse(tensors, "tensors", "a list of one or more tensors", is.list(tensors))
  }
  out <- join(tensors, check_axis(along, "along", 6L))
  if (dtype_of(out) == "i32" && length(unique(lapply(tensors, levels_of))) > 1L) {
    abort(
      "value",
      "These tensors hold factors with different levels, so their codes cannot be joined."
    )
  }
  with_levels_of(out, tensors[[1]])
}

join <- function(tensors, along) {
  record(
    .Call(C_concatenate, tensors, along),
    join_rule,
    tensors,
    list(along = along, lengths = vapply(tensors, function(x) padded_dim(dim_of(x))[[along]], 0L))
  )
}

join_rule <- function(g, saved, needs) {
  firsts <- cumsum(saved$lengths) - saved$lengths + 1L
  lapply(seq_along(needs), function(i) {
    if (needs[[i]]) slice(g, saved$along, firsts[[i]], saved$lengths[[i]])
  })
}

reshape <- function(x, extents) {
  record(.Call(C_reshape, x, extents), reshape_rule, list(x), list(dim = dim_of(x)))
}

reshape_rule <- function(g, saved, needs) list(.Call(C_rearrange, g, saved$dim, NULL))

permute <- function(x, perm) {
  record(.Call(C_permute, x, perm), permute_rule, list(x), list(perm = perm))
}

permute_rule <- function(g, saved, needs) {
  list(.Call(C_rearrange, g, NULL, match(seq_along(saved$perm), saved$perm)))
}

slice <- function(x, axis, first, length) {
  record(.Call(C_slice, x, axis, first, length), slice_rule, list(x), list(axis, first))
}

slice_rule <- function(g, saved, needs) list(gradient_part(g, saved[[1L]], first = saved[[2L]]))

# The ids must have been checked: one that is out of range picks zeros. Axis 0 stands for all the
# elements in order.
gather <- function(x, axis, ids, base = 1L) {
  out <- .Call(C_gather, x, axis, ids, base)
  record(out, gather_rule, list(x), list(axis = axis, ids = ids, base = base))
}

gather_rule <- function(g, saved, needs) list(gradient_part(g, saved$axis, saved$base, saved$ids))

# A rule returns this for a gradient that is zero except along one axis: at the `ids`, which count
# from `first`, or without ids from position `first` on. src/r/gradient_parts.c adds these up.
gradient_part <- function(g, axis, first, ids = NULL) list(g, axis, first, ids)

# An i32 tensor on the device where an op on `ids` and `partner` would run.
checked_ids <- function(ids, partner, base, count, name, ignore = NA) {
  .Call(C_checked_ids, ids, partner, c(base, count), ignore, name)
}
