# Each check returns the value in the form that the code uses.

refuse <- function(x, name, wanted, right_type) {
  abort(if (right_type) "value" else "type", "`%s` must be %s, not %s.", name, wanted, describe(x))
}

is_single <- function(x) length(x) == 1L && !is.na(x)

check_flag <- function(x, name) {
  if (!is.logical(x) || !is_single(x)) {
    refuse(x, name, "TRUE or FALSE", is.logical(x))
  }
  x
}

check_number <- function(x, name, min = -Inf, max = Inf, open = "") {
  fits <- is.numeric(x) &&
    is_single(x) &&
    x >= min &&
    x <= max &&
    switch(open, min = x > min, max = x < max, both = x > min && x < max, TRUE)
  if (!fits) {
    ends <- c(
      if (open %in% c("min", "both")) "(" else "[",
      if (open %in% c("max", "both")) ")" else "]"
    )
    refuse(
      x,
      name,
      sprintf("a number in %s%s, %s%s", ends[[1]], min, max, ends[[2]]),
      is.numeric(x)
    )
  }
  as.double(x)
}

check_nonnegative <- function(x, name) check_number(x, name, min = 0, open = "max")

check_positive <- function(x, name) check_number(x, name, min = 0, open = "both")

is_whole <- function(x) is.numeric(x) && all(is.finite(x)) && all(x == trunc(x))

check_whole <- function(x, name, min = 1, max = .Machine$integer.max) {
  if (!is_whole(x) || length(x) != 1L || x < min || x > max) {
    refuse(x, name, sprintf("a whole number from %.0f to %.0f", min, max), is.numeric(x))
  }
  as.integer(x)
}

check_base <- function(base) check_whole(base, "base", 0, 1)

# The whole of `choices`, as an argument's default, means the first.
check_choice <- function(x, name, choices) {
  if (.Call(C_identical, x, choices)) {
    return(choices[[1]])
  }
  if (!is.character(x) || length(x) != 1L || !x %in% choices) {
    refuse(x, name, paste("one of", paste0('"', choices, '"', collapse = ", ")), is.character(x))
  }
  x[[1]]
}

check_function <- function(x, name) {
  if (!is.function(x)) {
    refuse(x, name, "a function", FALSE)
  }
  x
}

check_tensor <- function(x, name) {
  if (!is_ag_tensor(x)) {
    refuse(x, name, "a tensor", FALSE)
  }
  x
}

check_extents <- function(x, name) {
  if (!is_whole(x) || length(x) == 0L || any(x < 0)) {
    refuse(x, name, "1 to 6 whole numbers, none negative", is.numeric(x))
  }
  x
}

check_axes <- function(x, name, rank) {
  if (!is_whole(x)) {
    refuse(x, name, "whole numbers", is.numeric(x))
  }
  if (any(x < 1 | x > rank) || anyDuplicated(x)) {
    abort(
      "index",
      "`%s` must name distinct dimensions from 1 to %d, not %s.",
      name,
      rank,
      describe(x)
    )
  }
  as.integer(x)
}

check_axis <- function(x, name, rank) {
  if (length(x) != 1L) {
    refuse(x, name, "one dimension", is.numeric(x))
  }
  check_axes(x, name, rank)
}

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x
