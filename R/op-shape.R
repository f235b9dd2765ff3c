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

join <- define_op(
  "join",
  function(tensors, along) prim_concatenate(tensors, along),
  inputs = tensors,
  saves = list(
    along = along,
    lengths = vapply(tensors, function(x) padded_dim(dim_of(x))[[along]], 0L)
  ),
  rule = function(g, saved, needs) {
    firsts <- cumsum(saved$lengths) - saved$lengths + 1L
    lapply(seq_along(needs), function(i) {
      if (needs[[i]]) slice(g, saved$along, firsts[[i]], saved$lengths[[i]])
    })
  }
)

reshape <- define_op(
  "reshape",
  function(x, extents) prim_reshape(x, extents),
  inputs = list(x),
  saves = list(dim = dim_of(x)),
  rule = function(g, saved, needs) list(reshape(g, saved$dim)),
  fused = function(g, saved, needs) list(prim_rearrange(g, saved$dim))
)

permute <- define_op(
  "permute",
  function(x, perm) prim_permute(x, perm),
  inputs = list(x),
  saves = list(back = match(seq_along(perm), perm)),
  rule = function(g, saved, needs) list(permute(g, saved$back)),
  fused = function(g, saved, needs) list(prim_rearrange(g, NULL, saved$back))
)

slice <- define_op(
  "slice",
  function(x, axis, first, length) prim_slice(x, axis, first, length),
  inputs = list(x),
  saves = list(axis, first),
  rule = function(g, saved, needs) list(gradient_part(g, saved[[1L]], first = saved[[2L]]))
)

# The ids must have been checked: one that is out of range picks zeros. Axis 0 stands for all the
# elements in order.
gather <- define_op(
  "gather",
  function(x, axis, ids, base = 1L) prim_gather(x, axis, ids, base),
  inputs = list(x),
  saves = list(axis = axis, ids = ids, base = base),
  rule = function(g, saved, needs) list(gradient_part(g, saved$axis, saved$base, saved$ids))
)

# A rule returns this for a gradient that is zero except along one axis: at the `ids`, which count
# from `first`, or without ids from position `first` on. src/r/gradient_parts.c adds these up.
gradient_part <- function(g, axis, first, ids = NULL) list(g, axis, first, ids)

# The tensor that a list of such parts adds up to.
assemble <- define_op(
  "assemble",
  function(parts, extents, placement) prim_assemble(parts, extents, placement),
  inputs = lapply(parts, `[[`, 1L),
  saves = c(list(lapply(parts, place_of_part)), lapply(parts, `[[`, 4L)),
  rule = function(g, saved, needs) {
    lapply(seq_along(needs), function(i) {
      place <- saved[[1L]][[i]]
      ids <- saved[[i + 1L]]
      if (needs[[i]] && is.null(ids)) {
        slice(g, place$axis, place$first, padded_dim(place$dim)[[place$axis]])
      } else if (needs[[i]]) {
        gather(g, place$axis, ids, place$first)
      }
    })
  }
)

place_of_part <- function(part) {
  list(dim = dim_of(part[[1L]]), axis = part[[2L]], first = part[[3L]])
}

# Sums or stretches each axis to its extent.
sum_to <- define_op(
  "sum_to",
  function(x, extents, placement = placement_of(x)) prim_sum_to(x, extents, placement),
  inputs = list(x),
  rule = pass_rule
)

# NULL keeps the device or the dtype, which is one of floats.
convert <- define_op(
  "convert",
  function(x, device, dtype, name = "x") prim_convert(x, device, dtype, name),
  inputs = list(x),
  rule = pass_rule
)
