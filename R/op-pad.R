#' Pad a tensor
#'
#' Adds elements at both ends of each of the leading dimensions.
#'
#' @param x A tensor or an array.
#' @param before,after How many elements to add at the start and at the end: one count for each of
#'   the first dimensions. The rest are not padded.
#' @param value What `"constant"` pads with: a number, or a tensor with one element.
#' @param mode For `1 2 3` with two before it, `"reflect"` gives `3 2 1 2 3`, `"replicate"` gives
#'   `1 1 1 2 3` and `"circular"` gives `2 3 1 2 3`. A reflection must be shorter than the extent.
#' @return A tensor with the dtype of `x`.
#' @examples
#' ag_pad(matrix(1:4, 2), before = c(1, 0), after = c(0, 2))
#' ag_pad(1:3, 2, 2, mode = "reflect")
#' @export
ag_pad <- function(
  x,
  before,
  after,
  value = 0,
  mode = c("constant", "reflect", "replicate", "circular")
) {
  mode <- check_choice(mode, "mode", c("constant", "reflect", "replicate", "circular"))
  extents <- dim_of(x)
  before <- check_margins(before, "before", extents)
  after <- check_margins(after, "after", extents)
  if (prod(dim_of(value, "value")) != 1L) {
    refuse(value, "value", "a single number", TRUE)
  }
  if (prod(pmax(extents + before + after, 1)) > .Machine$integer.max) {
    abort("memory", "The padded tensor is past the limit of %d elements.", .Machine$integer.max)
  }
  out <- reshape(x, extents)
  for (axis in which(before + after > 0)) {
    margins <- c(before[[axis]], after[[axis]])
    out <- if (mode == "constant") {
      pad_with(out, axis, margins, value)
    } else {
      gather(out, axis, padded_positions(extents[[axis]], axis, margins, mode))
    }
  }
  if (mode == "constant") out else with_levels_of(out, x)
}

check_margins <- function(counts, name, extents) {
  if (!is_whole(counts) || any(counts < 0) || !length(counts) %in% seq_along(extents)) {
    wanted <- sprintf("1 to %d whole numbers, none negative", length(extents))
    refuse(counts, name, wanted, is.numeric(counts))
  }
  c(counts, numeric(length(extents) - length(counts)))
}

pad_with <- function(x, axis, margins, value) {
  ends <- lapply(margins, function(count) fitted_value(value, x, replace(dim_of(x), axis, count)))
  join(list(ends[[1L]], x, ends[[2L]]), axis)
}

# Where each element of the padded axis comes from.
padded_positions <- function(extent, axis, margins, mode) {
  if (extent == 0L || (mode == "reflect" && any(margins >= extent))) {
    abort(
      "shape",
      "Dimension %d has %d elements, too few to pad by %.0f with `mode = \"%s\"`.",
      axis,
      extent,
      max(margins),
      mode
    )
  }
  last <- extent - 1L
  offsets <- seq.int(-margins[[1L]], last + margins[[2L]])
  sources <- switch(
    mode,
    reflect = last - abs(last - abs(offsets)),
    replicate = pmin(pmax(offsets, 0L), last),
    circular = offsets %% extent
  )
  as.integer(sources + 1L)
}
