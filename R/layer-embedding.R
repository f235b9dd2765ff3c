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
#' @param padding_id `NULL`, or an id whose vector starts as zeros and gets no gradient.
#' @seealso [ag_embedding_bag()]
#' @return A layer.
#' @examples
#' table <- ag_embedding(10, 3)
#' table$forward(c(0, 9, 0))
#' @export
ag_embedding <- function(vocab_size, dim, base = 0, keep_shape = FALSE, padding_id = NULL) {
  keep_shape <- check_flag(keep_shape, "keep_shape")
  new_embedding_layer(
    "ag_embedding",
    vocab_size,
    dim,
    base,
    padding_id,
    keep_shape = keep_shape,
    .shown = c("vocab_size", "dim", "padding_id")
  )
}

new_embedding_layer <- function(class, vocab_size, dim, base, padding_id, ...) {
  vocab_size <- check_whole(vocab_size, "vocab_size")
  dim <- check_whole(dim, "dim")
  base <- check_base(base)
  if (!is.null(padding_id)) {
    # Ids are compared in f32.
    padding_id <- check_whole(padding_id, "padding_id", base, min(vocab_size, 2^24 - 1) - 1 + base)
  }
  weight <- uniform_parameter(c(dim, vocab_size), sqrt(1 / vocab_size), padding_id - base + 1L)
  new_layer(
    class,
    vocab_size = vocab_size,
    dim = dim,
    base = base,
    padding_id = padding_id,
    weight = weight,
    .members = "weight",
    ...
  )
}

# Empty if there is none.
padding_column <- function(self) .subset2(self, "padding_id") - .subset2(self, "base") + 1L

embedding_forward <- function(self, x) {
  found <- look_up(self, x)
  out <- found$vectors
  if (!is.null(found$counted)) {
    out <- apply_op(ops$gradient_where, list(x = out, counted = found$counted))
  }
  if (.subset2(self, "keep_shape")) reshape(out, c(dim_of(out)[[1L]], dim_of(x))) else out
}

formula_op("gradient_where", x, x = where(counted, g, 0))

# The `vectors` as columns. With a padding id, `counted` is a row that has 0 at it and 1 elsewhere.
look_up <- function(self, x) {
  weight <- .subset2(self, "weight")
  extents <- dim_of(weight, "weight")
  base <- id_base(x, .subset2(self, "base"), extents[[2L]])
  ids <- if (is.null(levels_of(x))) x else codes_by_label(self, x, extents[[2L]])
  ids <- checked_ids(ids, weight, base, extents[[2L]], "x")
  vectors <- gather(weight, 2L, ids, base)
  counted <- if (!is.null(.subset2(self, "padding_id"))) {
    row <- prim_convert(prim_reshape(ids, c(1L, length(ids))), NULL, "f32")
    placed_like(row != padding_column(self) - 1L + base, vectors, "x")
  }
  list(vectors = vectors, counted = counted)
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
