# Finds the outcome among the predictors, where it would make the fit look perfect.

warn_of_dropped_outcome <- function(labels) {
  warn(
    "data",
    "Dropped %s from the predictors, as the outcome cannot predict itself. Leave it out.",
    backticked(labels)
  )
}

# Drops each term that reads all the columns of one outcome. So `I(y - before) ~ before` stays.
without_outcome_terms <- function(design, left, outcomes, columns) {
  vectors <- Filter(Negate(has_columns), columns)
  sources <- lapply(left, function(code) {
    read <- intersect(values_looked_up(list(code)), names(columns))
    # Of a matrix, the outcome may be one column and the predictors the others.
    if (is.name(code) || all(read %in% names(vectors))) read
  })
  if (any(lengths(sources) == 0L)) {
    # An outcome such as `d[["y"]]` is known only by its values.
    vectors <- plain_columns(Filter(function(x) column_kind(x) != "other", vectors))
    copies <- names(which(vapply(vectors, is_copy_of_any, NA, plain_columns(outcomes))))
    sources <- c(sources, if (!all(design$variables %in% copies)) as.list(copies))
  }
  sources <- sources[lengths(sources) > 0L]
  reads_outcome <- function(code) {
    read <- names_looked_up(code)$values
    is_earlier_row <- any(c("lag", "shift") %in% all.names(code))
    !is_earlier_row && any(vapply(sources, function(source) all(source %in% read), NA))
  }
  leaks <- c(
    intersect(design$variables, unlist(sources[lengths(sources) == 1L])),
    names(Filter(reads_outcome, design$calls))
  )
  if (length(leaks) > 0L) {
    warn_of_dropped_outcome(leaks)
  }
  design$variables <- setdiff(design$variables, leaks)
  design$offsets <- setdiff(design$offsets, leaks)
  design$calls <- design$calls[!names(design$calls) %in% leaks]
  design
}

# Whether `x` and `y` agree where both have values, and are not constant there.
is_copy_of <- function(x, y, transform = identity) {
  agree <- function(rows) {
    a <- transform(x[rows])
    b <- y[rows]
    if (is.double(a) && is.double(b)) abs(a - b) <= 1e-12 * abs(b) else a == b
  }
  # Nearly every column is told apart by its first rows.
  if (!all(agree(seq_len(min(length(y), 8L))), na.rm = TRUE)) {
    return(FALSE)
  }
  same <- agree(seq_along(y))
  all(same, na.rm = TRUE) &&
    sum(same, na.rm = TRUE) >= 0.9 * sum(!is.na(y)) &&
    length(unique(y[which(same)])) > 1L
}

is_copy_of_any <- function(x, outcomes) any(vapply(outcomes, is_copy_of, NA, x = x))

# Whether `x` is an outcome with other labels for its classes, or differs from one by a logarithm.
# Other functions are not looked for: an outcome may well be an exact function of a predictor.
is_recoding_of_any <- function(x, outcomes) {
  classes <- outcomes[[1L]]
  if (!is.double(classes)) {
    # Few rows may fall into the same groups by chance.
    is_grouped <- length(x) >= 20L && length(unique(x)) %in% 2:(length(x) / 2)
    return(is_grouped && identical(match(x, x), match(classes, classes)))
  }
  is_log_of <- function(y, log) {
    quiet_log <- function(value) suppressWarnings(log(value))
    is_copy_of(x, y, quiet_log) || is_copy_of(y, x, quiet_log)
  }
  is.double(x) &&
    any(vapply(outcomes, function(y) any(vapply(c(log, log1p, log10), is_log_of, NA, y = y)), NA))
}

# The names of the predictors to drop. If the outcomes are `named` columns, then a copy is another
# column that the user asked for, so it stays; and so do copies if there is nothing else.
copies_of_outcomes <- function(predictors, outcomes, named) {
  outcomes <- plain_columns(outcomes)
  is_suspect <- may_be_outcome(predictors, outcomes)
  is_copy <- is_recoded <- logical(length(predictors))
  is_copy[is_suspect] <- vapply(predictors[is_suspect], is_copy_of_any, NA, outcomes)
  if (!named) {
    is_recoded[is_suspect] <- vapply(predictors[is_suspect], is_recoding_of_any, NA, outcomes)
  }
  if (all(is_copy) && length(outcomes) > 1L) {
    # An autoencoder.
    return(character())
  }
  is_dropped <- is_copy & !named & !all(is_copy)
  if (any(is_dropped)) {
    warn_of_dropped_outcome(names(predictors)[is_dropped])
  }
  is_kept <- (is_copy | is_recoded) & !is_dropped
  if (any(is_kept)) {
    warn(
      "data",
      "%s repeats the outcome, perhaps in other terms. Leave it out, unless new rows have it.",
      backticked(names(predictors)[is_kept])
    )
  }
  names(predictors)[is_dropped]
}

# A first look at one row, which spares comparing every predictor with every outcome.
may_be_outcome <- function(predictors, outcomes) {
  row <- match(FALSE, rows_with_gaps(outcomes, is_unusable))
  if (is.na(row) || !is.double(outcomes[[1L]])) {
    return(rep(!is.na(row), length(predictors)))
  }
  y <- vapply(outcomes, `[[`, 0, row)
  x <- vapply(predictors, function(column) if (is.character(column)) NA else column[[row]], 0)
  with_logs <- function(value) {
    signif(suppressWarnings(cbind(value, log(value), log1p(value), log10(value))), 6L)
  }
  is_log_of_y <- signif(x, 6L) %in% with_logs(y)
  is.na(x) | is_log_of_y | rowSums(matrix(with_logs(x) %in% signif(y, 6L), ncol = 4L)) > 0L
}
