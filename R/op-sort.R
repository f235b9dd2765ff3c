#' Sort tensors
#'
#' Each line along a dimension is sorted by itself. Equal elements keep their order, whichever way
#' the sort goes, and a gradient goes back to where its element came from.
#'
#' Sorting puts `NaN` last. `ag_topk()` counts it as the largest, as [ag_argmax()] does. `sort()`
#' and `rev()` take all the elements and give a column.
#'
#' @param x A tensor or an array.
#' @param along The dimension to sort along.
#' @param decreasing Whether the largest comes first.
#' @param k How many elements of each line to keep.
#' @param largest Whether to keep the largest, or else the smallest.
#' @param na.last Whether `NaN` goes last or first. `NA` drops it, as R does by default. That reads
#'   a count from the device, so [ag_compile()] cannot record it.
#' @param ... Ignored.
#' @return `ag_sort()` gives a tensor like `x`, and `ag_argsort()` an i32 tensor of positions from
#'   1, for [ag_gather()]. `ag_topk()` gives a list of both, `values` and `indices`, best first.
#' @examples
#' x <- ag_tensor(matrix(c(3, 1, 2, 5, 6, 4), 3))
#' ag_sort(x)
#' ag_argsort(x, decreasing = TRUE)
#' ag_topk(x, 2)
#' rev(sort(x))
#' @export
ag_sort <- function(x, along = 1, decreasing = FALSE) {
  along <- check_along(along, x)
  x <- as_tensor(x)
  pick_along(x, ag_argsort(x, along, decreasing), along)
}

#' @rdname ag_sort
#' @export
ag_argsort <- function(x, along = 1, decreasing = FALSE) {
  prim_order(x, check_along(along, x), check_flag(decreasing, "decreasing"), nan_first = FALSE)
}

#' @rdname ag_sort
#' @export
ag_topk <- function(x, k, along = 1, largest = TRUE) {
  along <- check_along(along, x)
  k <- check_whole(k, "k", 0, dim_of(x)[[along]])
  check_flag(largest, "largest")
  x <- as_tensor(x)
  # A slice would keep the whole order in memory.
  indices <- gather(prim_order(x, along, largest, nan_first = largest), along, seq_len(k))
  list(values = pick_along(x, indices, along), indices = indices)
}

#' @rdname ag_sort
#' @export
sort.ag_tensor <- function(x, decreasing = FALSE, na.last = TRUE, ...) {
  check_flag(decreasing, "decreasing")
  drops <- identical(na.last, NA)
  nan_first <- !drops && !check_flag(na.last, "na.last")
  positions <- prim_order(reshape(x, length(x)), 1L, decreasing, nan_first)
  if (drops) {
    positions <- slice(positions, 1L, 1L, sum(!as.logical(is.na(x))))
  }
  with_levels_of(gather(x, 0L, positions), x)
}

#' @rdname ag_sort
#' @export
rev.ag_tensor <- function(x) with_levels_of(gather(x, 0L, rev(seq_len(length(x)))), x)
