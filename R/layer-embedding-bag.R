#' Bags of embeddings
#'
#' Looks ids up as [ag_embedding()] does, and reduces each bag of them to one vector. An empty bag
#' gives zeros.
#'
#' In `$forward(x, weights = NULL)`, `x` is a matrix with a bag in each column, or a list of bags of
#' any lengths. [ag_fit()] and [predict()] need the matrix: fill short bags with `padding_id`. With
#' `mode = "sum"`, `weights` has the form of `x` and multiplies each id's vector.
#'
#' @inheritParams ag_embedding
#' @param mode How a bag is reduced.
#' @param padding_id `NULL`, or an id that is left out of its bag.
#' @return A layer, which gives `[dim, bags]`.
#' @examples
#' bags <- ag_embedding_bag(10, 3, padding_id = 0)
#' bags$forward(list(c(4, 2, 9), 7))
#' bags$forward(cbind(c(4, 2, 9), c(7, 0, 0)))
#' @export
ag_embedding_bag <- function(
  vocab_size,
  dim,
  mode = c("mean", "sum", "max"),
  base = 0,
  padding_id = NULL
) {
  mode <- check_choice(mode, "mode", c("mean", "sum", "max"))
  new_embedding_layer(
    c("ag_embedding_bag", "ag_embedding"),
    vocab_size,
    dim,
    base,
    padding_id,
    mode = mode,
    .shown = c("vocab_size", "dim", "mode", "padding_id")
  )
}

embedding_bag_forward <- function(self, x, weights = NULL) {
  mode <- .subset2(self, "mode")
  sizes <- bag_sizes(x, "x")
  found <- look_up(self, joined_bags(x))
  vectors <- found$vectors
  if (!is.null(weights)) {
    if (mode != "sum") {
      abort("value", "`weights` need `mode = \"sum\"`, not \"%s\".", mode)
    }
    if (!identical(bag_sizes(weights, "weights"), sizes)) {
      abort("shape", "`weights` must have one number for each id, in the form of `x`.")
    }
    vectors <- ag_mul(vectors, in_shape(joined_bags(weights), c(1L, sum(sizes))))
  }
  if (sum(sizes) == 0) {
    return(gather(vectors, 2L, integer(length(sizes))))
  }
  counted <- found$counted %||% filled_like(vectors, 1, c(1L, sum(sizes)))
  if (all(sizes == sizes[[1L]])) {
    return(reduce_bags(vectors, counted, length(sizes), mode))
  }
  # Bags of like sizes are padded together, so that at most half of the work is on padding.
  ends <- cumsum(sizes)
  alike <- split(seq_along(sizes), ceiling(log2(pmax(sizes, 1))))
  parts <- lapply(unname(alike), function(bags) {
    places <- outer(seq_len(max(sizes[bags], 1)), ends[bags] - sizes[bags], `+`)
    places <- as.integer(places * (places <= rep(ends[bags], each = nrow(places))))
    reduce_bags(gather(vectors, 2L, places), gather(counted, 2L, places), length(bags), mode)
  })
  gather(join(parts, 2L), 2L, order(unlist(alike, use.names = FALSE)))
}

bag_sizes <- function(x, name) {
  if (is.list(x) && !is.data.frame(x)) {
    return(vapply(unname(x), function(bag) if (is.null(bag)) 0 else prod(dim_of(bag, name)), 0))
  }
  extents <- dim_of(x, name)
  if (prod(extents[-(1:2)]) != 1) {
    abort("shape", "`%s` is %s, but it must be [ids, bags] or a list.", name, format_dim(extents))
  }
  rep(as.double(extents[[1L]]), extents[[2L]])
}

joined_bags <- function(x) {
  if (!is.list(x)) {
    return(x)
  }
  x <- unname(x[lengths(x) > 0L])
  if (length(unique(vapply(x, function(bag) is.null(levels_of(bag)), NA))) > 1L) {
    abort("type", "Some bags are factors and some are not.")
  }
  if (!any(vapply(x, is_ag_tensor, NA))) {
    return(unlist(x) %||% integer())
  }
  ag_cat(lapply(x, function(bag) if (is_ag_tensor(bag)) ag_reshape(bag, -1) else bag), 1)
}

# `counted` is a row with 1 for each column of `vectors` that is not padding.
reduce_bags <- function(vectors, counted, bags, mode) {
  extents <- dim_of(vectors)
  counted <- reshape(counted, c(1L, extents[[2L]] / bags, bags))
  vectors <- reshape(vectors, c(extents[[1L]], extents[[2L]] / bags, bags))
  counts <- wide_sum(counted, 2L)
  out <- through_f32(vectors, function(vectors) {
    if (mode == "max") {
      return(ag_where(counts, first_largest(ag_where(counted, vectors, -Inf)), 0))
    }
    total <- summed(ag_where(counted, vectors, 0), 2L)
    if (mode == "sum") total else ag_div(total, ag_maximum(counts, 1))
  })
  reshape(out, c(extents[[1L]], bags))
}
