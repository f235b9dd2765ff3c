#' Cumulative sums, products and extremes
#'
#' Each runs along one dimension, for every position on the others. As in R, a `NaN` spoils all that
#' follow it. Sums and products carry extra digits, so a long f32 axis stays accurate, and the
#' gradient of a product is exact where factors are 0. Of tied extremes, the latest gets the
#' gradient.
#'
#' @param x A tensor or an array.
#' @param along The dimension to run along. For `ag_prod()`, the dimensions reduced.
#' @inheritParams ag_sum
#' @return A tensor with the shape of `x`. `ag_prod()` reduces, as [ag_sum()] does.
#' @examples
#' x <- ag_tensor(matrix(c(1, 5, 4, 2, 3, 6), 2))
#' ag_cumsum(x, along = 2)
#' ag_cumprod(x)
#' ag_cummax(x, along = 2) - ag_cummin(x, along = 2)
#' ag_prod(x, dim = 1)
#' @export
ag_cumsum <- function(x, along = 1) {
  along <- check_along(along, x)
  running_sum(as_float_tensor(x), along, FALSE)
}

#' @rdname ag_cumsum
#' @export
ag_cumprod <- function(x, along = 1) {
  along <- check_along(along, x)
  through_f32(as_float_tensor(x), function(x) running_product(x, along))
}

#' @rdname ag_cumsum
#' @export
ag_cummax <- function(x, along = 1) running_extreme(x, along, smallest = FALSE)

#' @rdname ag_cumsum
#' @export
ag_cummin <- function(x, along = 1) running_extreme(x, along, smallest = TRUE)

#' @rdname ag_cumsum
#' @export
ag_prod <- function(x, dim = NULL, keepdim = FALSE, along = NULL) {
  extents <- dim_of(x)
  axes <- sort(reduced_axes(x, dim, keepdim, along) %||% seq_along(extents))
  count <- prod(extents[axes])
  reduced <- replace(extents, axes, 1L)
  x <- as_float_tensor(x)
  if (count == 0) {
    return(ag_sum(x, along = axes) + 1)
  }
  factors <- permute(x, c(axes, setdiff(seq_along(extents), axes)))
  running <- ag_cumprod(reshape(factors, c(count, prod(reduced))))
  # A slice would keep all the running products in memory.
  reshape(gather(running, 1L, as.integer(count)), reduced)
}

check_along <- function(along, x) check_axis(along, "along", length(dim_of(x)))

as_float_tensor <- function(x) {
  x <- as_tensor(x)
  if (dtype_of(x) == "i32") ag_add(x, 0) else x
}

running_extreme <- function(x, along, smallest) {
  along <- check_along(along, x)
  x <- as_tensor(x)
  pick_along(x, prim_running_best(x, along, smallest), along)
}

running_sum <- define_op(
  "cumsum",
  function(x, axis, reversed) prim_cumsum(x, axis, reversed),
  inputs = list(x),
  saves = list(axis = axis, reversed = reversed),
  rule = function(g, saved, needs) list(running_sum(g, saved$axis, !saved$reversed))
)

# A factor's gradient is the product before it times what flows back to it, so nothing is divided.
running_product <- define_op(
  "cumprod",
  function(x, axis) prim_cumprod(x, axis),
  inputs = list(x),
  saves = list(x = x, y = y, axis = axis),
  rule = function(g, saved, needs) {
    axis <- saved$axis
    if (dim_of(g)[[axis]] == 0L) {
      return(list(g))
    }
    ones <- filled_like(saved$y, 1, replace(dim_of(g), axis, 1L))
    before <- join(list(ones, all_but_last(saved$y, axis)), axis)
    list(ag_mul(before, recurrence(g, all_but_first(saved$x, axis), axis, TRUE)))
  }
)

# y[i] is x[i] + links[i - 1] * y[i - 1], or if reversed x[i] + links[i] * y[i + 1]. Each direction
# is the other's transpose.
recurrence <- define_op(
  "recurrence",
  function(x, links, axis, reversed) prim_recurrence(x, links, axis, reversed),
  inputs = list(x, links),
  saves = list(links = links, y = y, axis = axis, reversed = reversed),
  rule = function(g, saved, needs) {
    axis <- saved$axis
    back <- recurrence(g, saved$links, axis, !saved$reversed)
    ends <- if (saved$reversed) list(back, saved$y) else list(saved$y, back)
    list(
      if (needs[[1L]]) back,
      if (needs[[2L]]) ag_mul(all_but_last(ends[[1L]], axis), all_but_first(ends[[2L]], axis))
    )
  }
)

all_but_first <- function(x, axis) slice(x, axis, 2L, dim_of(x)[[axis]] - 1L)

all_but_last <- function(x, axis) slice(x, axis, 1L, dim_of(x)[[axis]] - 1L)
