# Base R versions of what R itself lacks: broadcasting, reductions that keep extents, batches.

stretch <- function(x, extents) {
  own <- c(dim(x), rep(1L, length(extents)))[seq_along(extents)]
  picks <- Map(function(have, want) if (have == 1L) rep(1L, want) else seq_len(want), own, extents)
  do.call(`[`, c(list(array(x, own)), picks, drop = FALSE))
}

common_extents <- function(dims) {
  rank <- max(lengths(dims))
  padded <- lapply(dims, function(d) c(d, rep(1L, rank - length(d))))
  Reduce(function(a, b) ifelse(a == 1L, b, a), padded)
}

broadcasting <- function(fn) {
  function(...) {
    extents <- common_extents(lapply(list(...), dim))
    array(do.call(fn, lapply(unname(list(...)), stretch, extents)) + 0, extents)
  }
}

reduce_along <- function(x, along, fn) {
  kept <- setdiff(seq_along(dim(x)), along)
  array(if (length(kept) > 0) apply(x, kept, fn) else fn(x), replace(dim(x), along, 1L))
}

log_sum_exp <- function(x) max(x) + log(sum(exp(x - max(x))))

log_softmax_along <- function(x, along = 1) x - stretch(reduce_along(x, along, log_sum_exp), dim(x))

batched_product <- function(a, b) {
  batch <- common_extents(list(dim(a)[-(1:2)], dim(b)[-(1:2)]))
  flat <- function(x) array(stretch(x, c(dim(x)[1:2], batch)), c(dim(x)[1:2], prod(batch)))
  a <- flat(a)
  b <- flat(b)
  products <- lapply(seq_len(prod(batch)), function(i) {
    matrix(a[, , i], nrow(a)) %*% matrix(b[, , i], nrow(b))
  })
  array(unlist(products), c(nrow(a), ncol(b), batch))
}

class_losses <- function(logits, ids) {
  logs <- matrix(log_softmax_along(logits), nrow(logits))
  -logs[cbind(c(ids), seq_len(ncol(logs)))]
}

# The slope of `fn` at `x` in one direction, by a five-point difference.
directional_slope <- function(fn, x, direction, step = 1e-6) {
  at <- function(k) fn(x + k * step * direction)
  (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)
}
