#' Reductions
#'
#' Name either the dimensions to keep, with `dim`, or those to reduce, with `along`. Reduced extents
#' stay as 1. With neither, the result is 1 x 1. `NaN` is never skipped, and tied extremes share
#' the gradient equally.
#'
#' @param x A tensor or an array.
#' @param dim The dimensions kept, as in [apply()]: 1 gives row sums `[n, 1]`, and 2 gives column
#'   sums `[1, m]`.
#' @param keepdim Accepted, and changes nothing.
#' @param along The dimensions reduced; for `ag_argmax()`, just one.
#' @param base The number of the first position: 0 or 1.
#' @return A tensor. `ag_argmax()` gives an i32 one with the position of the first `NaN`, or else
#'   of the first largest element.
#' @examples
#' x <- ag_tensor(matrix(c(1, 5, 4, 2, 3, 6), 2))
#' ag_sum(x, dim = 1)
#' ag_mean(x, along = 1)
#' ag_logsumexp(x)
#' ag_max(x, dim = 2) - ag_min(x, dim = 2)
#' ag_argmax(x)
#' @export
ag_sum <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  summed(x, reduced_axes(x, dim, keepdim, along))
}

#' @rdname ag_sum
#' @export
ag_mean <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  axes <- reduced_axes(x, dim, keepdim, along)
  divided_sum(x, axes, prod(if (is.null(axes)) dim_of(x) else dim_of(x)[axes]))
}

#' @rdname ag_sum
#' @export
ag_max <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  extreme(x, reductions$max, reduced_axes(x, dim, keepdim, along))
}

#' @rdname ag_sum
#' @export
ag_min <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  extreme(x, reductions$min, reduced_axes(x, dim, keepdim, along))
}

#' @rdname ag_sum
#' @export
ag_logsumexp <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  axes <- reduced_axes(x, dim, keepdim, along)
  through_f32(x, function(x) log_sum_exp(x, axes))
}

log_sum_exp <- define_op(
  "logsumexp",
  function(x, axes) {
    peak <- prim_reduce(x, reductions$max, axes)
    # An infinite peak cannot be subtracted.
    shift <- prim_map(quote(where(abs(peak) == Inf, 0, peak)), list(peak = peak))
    total <- sum_along(prim_map(quote(exp(x - shift)), list(x = x, shift = shift)), axes)
    prim_map(quote(log(total) + shift), list(total = total, shift = shift))
  },
  inputs = list(x),
  saves = list(x = x, shift = shift, total = total, axes = axes),
  # The result is the same for any shift, so that is a constant.
  rule = function(g, saved, needs) {
    terms <- ag_exp(ag_sub(saved$x, saved$shift))
    list(ag_mul(terms, ag_div(g, summed(terms, saved$axes))))
  },
  fused = function(g, saved, needs) {
    list(prim_map_gradient(quote(g * exp(x - shift) / total), saved, g))
  }
)

#' @rdname ag_sum
#' @export
ag_argmax <- function(x, along = 1, base = 1) {
  along <- check_axis(along, "along", length(dim_of(x)))
  base <- check_base(base)
  counted_from(prim_argmax(x, along, base), base, dim_of(x)[[along]])
}

# NULL stands for all of them.
reduced_axes <- function(x, dim, keepdim, along) {
  check_flag(keepdim, "keepdim")
  if (is.null(dim) && is.null(along)) {
    return(NULL)
  }
  if (!is.null(dim) && !is.null(along)) {
    abort("value", "Give `dim` (the dimensions kept) or `along` (those reduced), not both.")
  }
  rank <- length(dim_of(x))
  if (is.null(dim)) {
    check_axes(along, "along", rank)
  } else {
    setdiff(seq_len(rank), check_axes(dim, "dim", rank))
  }
}

summed <- define_op("sum", function(x, axes) sum_along(x, axes), list(x), rule = pass_rule)

divided_sum <- define_op(
  "divided_sum",
  function(x, axes, count) prim_reduce(x, 0L, axes, count),
  inputs = list(x),
  saves = list(count = count),
  rule = function(g, saved, needs) list(ag_div(g, saved$count)),
  fused = function(g, saved, needs) list(prim_map_gradient(quote(g / count), saved, g))
)

# Equals share the gradient.
extreme <- define_op(
  "extreme",
  function(x, kind, axes) prim_reduce(x, kind, axes),
  inputs = list(x),
  saves = list(x = x, y = y, axes = axes),
  rule = function(g, saved, needs) {
    hits <- prim_map(quote(x == y), saved)
    list(ag_mul(hits, ag_div(g, wide_sum(hits, saved$axes))))
  },
  fused = function(g, saved, needs) {
    hits <- prim_map(quote(x == y), saved)
    ties <- wide_sum(hits, saved$axes)
    list(prim_map(quote(hits * (g / ties)), list(hits = hits, g = g, ties = ties)))
  }
)
