# From the arguments of ag_tabular() to its table, with a weight, a group and a time for each row.

# An argument with a value for each row. `code` is what was written, which may name columns of the
# `table`, and `value()` evaluates it as usual. A string or a formula names a column too.
row_argument <- function(code, value, table, home, name) {
  if (!any(values_looked_up(list(code)) %in% names(table)) || is_call_to(code, "~")) {
    code <- value()
    if (inherits(code, "formula")) {
      home <- environment(code)
      code <- code[[length(code)]]
    } else if (is.character(code) && length(code) == 1L && !identical(nrow(table), 1L)) {
      require_columns(names(table), code, if (is.null(table)) "x" else "data")
      code <- as.name(code)
    } else {
      return(if (!is.null(code)) list(values = code))
    }
  }
  values <- tryCatch(eval(code, table, home), error = function(error) {
    abort("value", "`%s` cannot be computed: %s", name, conditionMessage(error))
  })
  list(values = values, code = code, column = if (is.name(code)) as.character(code))
}

# The plain values, of which there must be one for each of `count` rows.
row_values <- function(x, name, count, kinds) {
  if (is.null(x)) {
    return(NULL)
  }
  x <- decoded_column(if (has_columns(x) && ncol(x) == 1L) inner_columns(x)[[1L]] else x)
  if (has_columns(x) || !column_kind(x) %in% kinds) {
    refuse(x, name, paste("a column of", paste(kind_words[kinds], collapse = " or ")), FALSE)
  }
  if (length(x) != count) {
    abort(
      "shape",
      "`%s` has %s, but the data has %s.",
      name,
      counted(length(x), "value"),
      counted(count, "row")
    )
  }
  plain_column(x, name)
}

complete_values <- function(x, name, kept, kinds) {
  x <- row_values(x, name, length(kept), kinds)
  gaps <- if (!is.null(x)) which(is_unusable(x) & kept)
  if (length(gaps) > 0L) {
    rows <- counted(length(gaps), "row")
    abort("value", "`%s` is missing in %s, first in row %d.", name, rows, gaps[[1L]])
  }
  x[kept]
}

# What training_table() gives, with the `weights`, `groups` and `time`, the `grids` of the columns,
# and the `blueprint` of any recipe. `by_row` has the results of row_argument().
tabular_table <- function(arguments, by_row) {
  molded <- NULL
  if (inherits(arguments[["formula"]] %||% arguments[["x"]], "recipe")) {
    recipe <- arguments[["formula"]] %||% arguments[["x"]]
    molded <- hardhat::mold(recipe, as_table(arguments[["data"]], "data"))
    arguments <- list(x = molded$predictors, y = molded$outcomes)
    by_row$weights <- by_row$weights %||% list(values = molded$extras$roles$case_weights)
  }
  formula <- arguments[["formula"]]
  if (inherits(formula, "formula") && length(formula) == 3L && !is.null(by_row$offset$code)) {
    arguments$formula[[3L]] <- call("+", formula[[3L]], call("offset", by_row$offset$code))
    by_row$offset <- NULL
  }
  given <- given_columns(arguments, takes_censored = TRUE)
  # New rows have no weight, and belong to other groups.
  written <- if (inherits(formula, "formula")) all.vars(formula)
  unused <- setdiff(c(by_row$weights$column, by_row$groups$column), written)
  given$design$variables <- setdiff(given$design$variables, unused)
  count <- length(given$outcomes[[1L]])
  if (!is.null(by_row$offset)) {
    given$values[["offset ="]] <- row_values(by_row$offset$values, "offset", count, "number")
    given$design$offsets <- c(given$design$offsets, "offset =")
  }
  table <- training_table(given)
  table$design$takes_offset <- !is.null(by_row$offset)
  table$design$offsets <- setdiff(table$design$offsets, "offset =")
  complete <- function(x, name, ...) complete_values(x, name, table$kept, c("number", ...))
  table$weights <- complete(by_row$weights$values, "weights", "logical")
  table$groups <- complete(by_row$groups$values, "groups", "text", "logical", "date", "time")
  time <- by_row$time$values
  time <- if (is.ordered(time)) as.integer(time) else time
  table$time <- complete(time, "time", "date", "time", "duration")
  table <- without_weightless_rows(table)
  grids <- column_grids(given$columns[names(table$types)], which(table$kept))
  c(table, list(grids = grids, blueprint = molded$blueprint))
}

without_weightless_rows <- function(table) {
  if (any(table$weights < 0) || (!is.null(table$weights) && !any(table$weights > 0))) {
    abort("value", "`weights` must not be negative, and some must be positive.")
  }
  used <- table$weights > 0
  if (all(used)) {
    return(table)
  }
  table$kept[table$kept] <- used
  for (part in c("predictors", "outcomes")) {
    table[[part]] <- lapply(table[[part]], `[`, used)
  }
  for (part in c("weights", "groups", "time")) {
    table[[part]] <- table[[part]][used]
  }
  table$offset <- table$offset[used, , drop = FALSE]
  table
}
