# Computes the variables of a design from columns, in training and in prediction alike.
#
# A design has the labels of its `variables` and `offsets`, the `calls` for those that are no plain
# columns, and the `scope` in which those run.

# Calls `fn(x[[i]], name, ...)`. Map() would hide the user's call from the conditions within.
map_named <- function(x, fn, ...) {
  labels <- names(x)
  stats::setNames(lapply(seq_along(x), function(i) fn(x[[i]], labels[[i]], ...)), labels)
}

column_scope <- function(columns, parent) list2env(columns, new.env(parent = parent))

# The columns in `scope` that `code` reads.
columns_read <- function(code, scope) {
  names <- names_looked_up(code)$values
  mget(names[vapply(names, exists, NA, scope, inherits = FALSE)], scope)
}

computed_values <- function(calls, columns, home, rows) {
  scope <- column_scope(columns[names(columns) %in% values_looked_up(calls)], home)
  map_named(calls, computed_value, scope, rows)
}

computed_value <- function(code, label, scope, rows) {
  # Ours says more than R's "NaNs produced", so R's warnings wait to see whether there is one.
  held <- list()
  hold <- function(warning) {
    held[[length(held) + 1L]] <<- warning
    tryInvokeRestart("muffleWarning")
  }
  value <- tryCatch(withCallingHandlers(eval(code, scope), warning = hold), error = identity)
  if (inherits(value, "error")) {
    cause <- conditionMessage(value)
    abort_with(list(term = label), "value", "`%s` cannot be computed: %s", label, cause)
  }
  if (NROW(value) != rows) {
    abort(
      "shape",
      "`%s` has %s, but the data has %s. Write the formula in the names of the data's columns.",
      label,
      counted(NROW(value), "value"),
      counted(rows, "row")
    )
  }
  is_taken_as_is <- length(columns_read(code, scope)) == 0L || is.name(code)
  if (is_taken_as_is || !warn_of_lost_values(value, code, label, scope)) {
    lapply(held, warning)
  }
  decoded_column(value)
}

# For each row, whether `is_gap()` holds in any of the columns.
rows_with_gaps <- function(columns, is_gap) {
  plain <- plain_columns(Filter(function(x) column_kind(x) != "other", flat_columns(columns)))
  Reduce(`|`, lapply(plain, is_gap), FALSE)
}

is_unusable <- function(x) if (is.character(x)) is.na(x) else !is.finite(x)

# Returns whether it warned, of values that the data had and the call lost.
warn_of_lost_values <- function(value, code, label, scope) {
  is_lost <- rows_with_gaps(list(value = value), is_unusable)
  if (any(is_lost) && grepl("\\b(NA|NA_[a-z]+_|na_if)\\b", label)) {
    # The call asks for NA, but not for NaN or Inf.
    is_lost <- rows_with_gaps(list(value = value), function(x) is.infinite(x) | is.nan(x))
  }
  lost <- if (any(is_lost)) which(is_lost & !rows_with_gaps(columns_read(code, scope), is_unusable))
  if (length(lost) > 0L) {
    warn(
      "data",
      paste(
        "`%s` is NA, NaN or infinite in %s whose data is not, first in row %d, and counts as",
        "missing there. Mend those rows, or use a transformation that covers them."
      ),
      label,
      counted(length(lost), "row"),
      lost[[1L]]
    )
  }
  length(lost) > 0L
}

design_variables <- function(design, columns, values) {
  all <- c(values, columns)
  all[match(design$variables, names(all))]
}

# The sum of the offsets, with a column for each outcome; or NULL.
total_offset <- function(design, values, outcome_count) {
  offsets <- map_named(values[design$offsets], function(value, label) {
    columns <- flat_columns(list(offset = value))
    is_numeric <- vapply(columns, column_kind, "") %in% c("number", "logical")
    if (!all(is_numeric) || !length(columns) %in% c(1L, outcome_count)) {
      abort("type", "`%s` must be numbers: one column, or one for each outcome.", label)
    }
    matrix(as.double(unlist(plain_columns(columns), use.names = FALSE)), NROW(value), outcome_count)
  })
  Reduce(`+`, offsets)
}
