#' An embedding table
#'
#' Looks up one column of `$weight`, `[dim, vocab_size]`, for each id. The weights start uniform
#' within `sqrt(1 / vocab_size)` of zero. An id that is out of range, fractional or `NA` is an
#' error.
#'
#' The first factor that the layer is trained on gives each level its column, and later ones are
#' matched by label. In training, new levels take the columns that are left; any other unknown label
#' is an error.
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

embedding_forward <- function(self, x) {
  weight <- .subset2(self, "weight")
  extents <- dim_of(weight, "weight")
  base <- id_base(x, .subset2(self, "base"), extents[[2L]])
  ids <- if (is.null(levels_of(x))) x else codes_by_label(self, x, extents[[2L]])
  out <- gather(weight, 2L, checked_ids(ids, weight, base, extents[[2L]], "x"), base)
  if (.subset2(self, "keep_shape")) reshape(out, c(extents[[1L]], dim_of(x))) else out
}

# The factor's codes among the levels that the layer was trained on.
codes_by_label <- function(self, x, vocab_size) {
  given <- levels(x)
  known <- .subset2(self, ".levels")
  if (identical(given, known)) {
    return(x)
  }
  if (!is.null(state$tape) && (is.null(known) || length(union(known, given)) <= vocab_size)) {
    known <- assign(".levels", union(known, given), self)
  }
  codes <- match(given, known)
  if (is.null(known) || identical(codes, seq_along(given))) {
    return(x)
  }
  if (anyNA(codes)) {
    give_up("its factor has levels that an embedding does not know")
    refuse_unknown_labels(given[unique(as.integer(x))], known)
  }
  table <- prim_convert(replace(codes, is.na(codes), 0L), "cpu", "i32", "x")
  gather(table, 1L, checked_ids(x, table, 1L, length(given), "x"))
}

refuse_unknown_labels <- function(used, known) {
  unknown <- setdiff(used[!is.na(used)], known)
  if (length(unknown) > 0L) {
    abort(
      "index",
      "`x` holds %s, which this embedding was not trained on. Its levels are %s.",
      toString(sprintf("\"%s\"", unknown), 100),
      toString(sprintf("\"%s\"", known), 100)
    )
  }
}
