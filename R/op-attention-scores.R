# What ag_attention() does to the scores that its kernels cannot: a shifted causal mask and a bias.

# [keys, queries, heads, batch].
score_dim <- function(q, k, v) {
  given <- list(dim_of(q, "q"), dim_of(k, "k"), dim_of(v, "v"))
  extents <- vapply(given, padded_dim, integer(6L))
  outer <- apply(extents[3:4, ], 1L, function(each) c(each[each != 1L], 1L)[[1L]])
  fits <- extents[1L, 1L] == extents[1L, 2L] &&
    extents[2L, 2L] == extents[2L, 3L] &&
    all(extents[3:4, ] == outer | extents[3:4, ] == 1L, extents[5:6, ] == 1L)
  if (!fits) {
    abort(
      "shape",
      paste(
        "`q` is %s, `k` is %s and `v` is %s. Each must be [width, time, heads, batch], with one",
        "width for `q` and `k`, one time for `k` and `v`, and heads and batches that are equal",
        "or 1."
      ),
      format_dim(given[[1L]]),
      format_dim(given[[2L]]),
      format_dim(given[[3L]])
    )
  }
  c(extents[2L, 2:1], outer)
}

check_fits_scores <- function(x, name, extents) {
  given <- padded_dim(dim_of(x, name))
  if (any(given != padded_dim(extents) & given != 1L)) {
    abort(
      "shape",
      "`%s` is %s, which does not broadcast to [keys, queries, heads, batch], %s.",
      name,
      format_dim(dim_of(x)),
      format_dim(extents)
    )
  }
  x
}

is_shifted <- function(offset, causal) {
  if (!is_ag_tensor(offset)) {
    offset <- check_whole(offset, "offset", -.Machine$integer.max)
  } else if (length(offset) != 1L) {
    abort("shape", "`offset` is %s, but must hold one number.", format_dim(dim_of(offset)))
  }
  if (!causal && !identical(offset, 0L)) {
    abort("value", "`offset` shifts the causal mask, so it needs `causal = TRUE`.")
  }
  !identical(offset, 0L)
}

# Halves would round positions.
exact_positions <- function(x, like, name) {
  prim_convert(x, device_of(like), if (dtype_of(like) == "f64") "f64" else "f32", name)
}

within_reach <- function(mask, offset, extents, like) {
  first_query <- prim_map(quote(key - offset), list(
    key = exact_positions(seq_len(extents[[1L]]), like, "k"),
    offset = exact_positions(offset, like, "offset")
  ))
  seen_from(first_query, mask, extents)
}

# A mask in which each key is seen from its `first_query` on, where `mask` lets it be.
seen_from <- function(first_query, mask, extents) {
  query <- placed_like(matrix(seq_len(extents[[2L]]), 1L), first_query, "q")
  seen <- prim_map(quote(first <= query), list(first = first_query, query = query))
  if (is.null(mask)) {
    return(seen)
  }
  mask <- placed_like(check_fits_scores(mask, "mask", extents), seen, "mask")
  prim_map(quote(where(mask, seen, 0)), list(mask = mask, seen = seen))
}

# The result has the dtype that it would have without a bias.
biased_attention <- function(q, k, v, mask, bias, settings) {
  extents <- score_dim(q, k, v)
  check_fits_scores(mask %||% 1, "mask", extents)
  check_fits_scores(bias, "bias", extents)
  if (is_mask(bias)) {
    abort("type", "`bias` is logical, but it is added to the scores. Give it as `mask`.")
  }
  given <- placed_together(list(q = q, k = k, v = v))
  dtypes <- unique(vapply(given, dtype_of, ""))
  wide <- lapply(given, widened)
  bias <- widened(as_operand(bias, wide$q, "bias"))
  saved <- list(mask = mask, settings = settings)
  weights <- attention_weights(wide$q, wide$k, saved, c(1L, extents[-1L]), bias)
  if (settings[[3L]] > 0) {
    weights <- dropout_forward(list(rate = settings[[3L]], training = TRUE), weights)
  }
  out <- matmul(wide$v, weights)
  if (length(dtypes) == 1L && dtypes != dtype_of(out)) convert(out, NULL, dtypes) else out
}
