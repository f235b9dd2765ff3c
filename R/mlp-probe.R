# Tries a formula's calls on a few of the training rows. One that does not give those rows' values
# again will not give the right ones for new rows either.

some_rows <- function(x, rows) if (has_columns(x)) x[rows, , drop = FALSE] else x[rows]

# Sets of rows, none as long as the data. A lone row is repeated, as some functions refuse one.
probe_rows <- function(count) {
  rows <- unique(round(seq(count, 1, length.out = 5L)))
  sets <- c(lapply(rows, rep, if (count == 2L) 3L else 2L), list(rows))
  sets[lengths(sets) != count]
}

# For each call: "own" if a row's value comes from that row alone, "shared" if other rows change it,
# "outside" if it ignores which rows it is given, or "unknown" if it fails on so few.
probe_calls <- function(calls, values, columns, home, count) {
  sets <- probe_rows(count)
  columns <- columns[names(columns) %in% values_looked_up(calls)]
  scopes <- lapply(sets, function(rows) column_scope(lapply(columns, some_rows, rows), home))
  vapply(stats::setNames(seq_along(calls), names(calls)), FUN.VALUE = "", function(i) {
    whole <- plain_columns(values[i])
    found <- mapply(probe_call, calls[i], list(whole), sets, scopes)
    intersect(c("outside", "shared", "own", "unknown"), found)[[1L]]
  })
}

probe_call <- function(code, whole, rows, scope) {
  part <- tryCatch(
    suppressWarnings(plain_columns(list(value = decoded_column(eval(code, scope))))),
    error = function(unused) NULL
  )
  if (length(part) == 0L) {
    "unknown"
  } else if (length(part[[1L]]) != length(rows)) {
    "outside"
  } else if (length(part) == length(whole) && all(mapply(is_part_of, part, whole, list(rows)))) {
    "own"
  } else {
    "shared"
  }
}

is_part_of <- function(part, whole, rows) {
  wanted <- whole[rows]
  is_same <- (is.na(part) & is.na(wanted)) | part == wanted
  if (!isTRUE(all(is_same)) && is.double(part) && is.double(whole)) {
    # A basis such as poly() is computed by another route for new rows.
    is_same <- is_same | abs(part - wanted) <= 1e-6 * stats::sd(whole[is.finite(whole)])
  }
  isTRUE(all(is_same))
}
