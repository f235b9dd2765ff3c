# Elements that are the same function of the parameters, as those made from equal rows of data are.
# Their distance is a constant 0. That of elements which only happen to be equal has no derivative.

# `alike(i, j, depth)` answers for `x` as are_alike() does.
with_alike <- function(x, alike) {
  assign("alike", alike, x)
  x
}

# Whether the elements at `i` are known to be those at `j`. `x` is recycled.
are_alike <- function(x, i, j, depth = 12L) {
  i <- (i - 1L) %% count_of(x) + 1L
  j <- (j - 1L) %% count_of(x) + 1L
  if (!is_lifted(x)) {
    return((x[i] == x[j]) %in% TRUE)
  }
  found <- i == j
  if (depth > 0L && !all(found)) {
    found[!found] <- made_alike(x, i[!found], j[!found], depth - 1L)
  }
  found
}

made_alike <- function(x, i, j, depth) {
  if (!is.null(.subset2(x, "alike"))) {
    return(.subset2(x, "alike")(i, j, depth))
  }
  operands <- .subset2(x, "recipe")$operands
  if (!is.null(operands)) {
    return(in_all(operands, length(i), function(x, at) are_alike(x, i[at], j[at], depth)))
  }
  codes <- as.double(.subset2(x, "codes"))
  found <- logical(length(i))
  if (length(codes) > 0L) {
    numbers <- source_numbers(codes)
    positions <- codes - numbers * source_span
    shared <- which(numbers[i] == numbers[j] & numbers[i] > 0)
    for (at in split(shared, as.integer(numbers[i[shared]]))) {
      origin <- .subset2(x, "run")$origins[[numbers[[i[[at[[1L]]]]]]]]
      # A value that is its own source has nothing more to tell.
      if (!identical(origin, x)) {
        found[at] <- are_alike(origin, positions[i[at]], positions[j[at]], depth)
      }
    }
  }
  found
}

# Which of `count` pairs pass `test(part, at)` for every part. A pair that fails is not asked again.
in_all <- function(parts, count, test) {
  at <- seq_len(count)
  for (part in parts) {
    if (length(at) > 0L) at <- at[test(part, at)]
  }
  replace(logical(count), at, TRUE)
}

# For the rows `i` and `j` of `x` as a matrix of these extents.
are_rows_alike <- function(x, extents, i, j, depth = 12L) {
  starts <- (seq_len(extents[[2L]]) - 1) * extents[[1L]]
  in_all(starts, length(i), function(start, at) are_alike(x, start + i[at], start + j[at], depth))
}

alike_in_product <- function(x, extents) {
  if (!is_lifted(x)) x <- shaped(x, extents)
  rows <- extents[[1L]]
  function(i, j, depth) {
    found <- (i - 1L) %/% rows == (j - 1L) %/% rows
    row_of <- function(at) (at[found] - 1L) %% rows + 1L
    # Each product asks about every column, so a chain of them must be short.
    replace(found, found, are_rows_alike(x, extents, row_of(i), row_of(j), depth %/% 2L))
  }
}

# For a value with the elements of `x` in their order, or in that of its transpose.
alike_as_in <- function(x, is_transposed = FALSE) {
  force(x)
  function(i, j, depth) {
    at <- if (is_transposed) t(array(seq_len(count_of(x)), dim(x))) else seq_len(count_of(x))
    are_alike(x, at[i], at[j], depth)
  }
}
