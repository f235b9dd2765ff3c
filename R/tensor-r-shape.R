# A tensor has at least two dimensions, so a lifted function must be told which R value one stands
# for. Without the field `r_shape`, a single column is a vector and anything else an array.

# `like` is an R vector or array with as many elements.
with_r_shape <- function(tensor, like) {
  kept <- attributes(like)
  assign("r_shape", c(list(), kept[names(kept) %in% c("names", "dim", "dimnames")]), tensor)
  tensor
}

# The attributes of the R value that a tensor stands for.
r_shape_of <- function(tensor) {
  extents <- dim_of(tensor)
  labels <- dimnames(tensor)
  .subset2(tensor, "r_shape") %||%
    if (length(extents) == 2L && extents[[2L]] == 1L) {
      c(list(), if (!is.null(labels[[1L]])) list(names = labels[[1L]]))
    } else {
      c(list(dim = extents), if (!is.null(labels)) list(dimnames = labels))
    }
}
