#' An embedding table
#'
#' Looks up one column of `$weight`, `[dim, vocab_size]`, for each id. The weights start uniform
#' within `sqrt(1 / vocab_size)` of zero. An id that is out of range, fractional or `NA` is an
#' error.
#'
#' @param vocab_size The number of ids.
#' @param dim The length of each one's vector.
#' @param base The first id: 0 or 1. A factor is right with either.
#' @param keep_shape If `FALSE`, `n` ids of any shape give `[dim, n]`. If `TRUE`, `[time, batch]`
#'   ids give `[dim, time, batch]`.
#' @return A layer.
#' @examples
#' table <- ag_embedding(10, 3)
#' table$forward(c(0, 9, 0))
#' @export
ag_embedding <- function(vocab_size, dim, base = 0, keep_shape = FALSE) {
  vocab_size <- check_whole(vocab_size, "vocab_size")
  dim <- check_whole(dim, "dim")
  new_layer(
    "ag_embedding",
    vocab_size = vocab_size,
    dim = dim,
    base = check_base(base),
    keep_shape = check_flag(keep_shape, "keep_shape"),
    weight = uniform_parameter(c(dim, vocab_size), sqrt(1 / vocab_size)),
    .members = "weight",
    .shown = c("vocab_size", "dim")
  )
}

ag_embedding_forward <- function(self, x) {
  weight <- .subset2(self, "weight")
  extents <- dim_of(weight, "weight")
  base <- id_base(x, .subset2(self, "base"))
  out <- gather(weight, 2L, checked_ids(x, weight, base, extents[[2L]], "x"), base)
  if (.subset2(self, "keep_shape")) reshape(out, c(extents[[1L]], dim_of(x))) else out
}
