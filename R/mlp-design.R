# From the arguments of ag_mlp() or ag_tabular() to the training data.
#
# Both ways in give a list of the `design`, the `columns` that it reads, the `values` of its calls,
# the `outcomes`, and whether those are `named` columns of the data.

as_table <- function(x, name) {
  if (!is.data.frame(x) && !is.matrix(x)) {
    refuse(x, name, "a data frame or a matrix, with a row for each sample", FALSE)
  }
  table <- as.data.frame(if (is.matrix(x)) decoded_column(x) else x)
  if (!has_distinct_names(table)) {
    abort("value", "Each column of `%s` needs a name of its own.", name)
  }
  table
}

backticked <- function(names) toString(sprintf("`%s`", names), width = 200)

require_columns <- function(present, wanted, name) {
  absent <- setdiff(wanted, present)
  if (length(absent) > 0L) {
    noun <- if (length(absent) > 1L) "columns" else "column"
    abort("value", "`%s` lacks the %s %s.", name, noun, backticked(absent))
  }
}

# `arguments` has those of `formula`, `data`, `x` and `y` that were given. Without a formula, the
# first two stand for whichever of the others are absent.
given_columns <- function(arguments, takes_censored = FALSE) {
  if (length(arguments) > 2L) {
    given <- backticked(names(arguments))
    abort("value", "Give `formula` and `data`, or `x` and `y`, not %s.", given)
  }
  if (inherits(arguments[["formula"]], "formula")) {
    return(columns_by_formula(arguments[["formula"]], arguments[["data"]], takes_censored))
  }
  if (is.null(arguments[["x"]])) {
    y <- arguments[["y"]] %||% arguments[["data"]]
    columns_as_given(arguments[["formula"]], y, takes_censored)
  } else {
    y <- arguments[["y"]] %||% arguments[["data"]] %||% arguments[["formula"]]
    columns_as_given(arguments[["x"]], y, takes_censored)
  }
}

columns_as_given <- function(x, y, takes_censored) {
  table <- as_table(x, "x")
  if (is.null(y) || NROW(y) != nrow(table)) {
    abort("shape", "`x` has %d rows, but `y` has %d.", nrow(table), NROW(y))
  }
  outcomes <- outcome_columns(list(outcome = decoded_column(y)), takes_censored)
  design <- list(variables = names(table), offsets = character(), calls = list())
  # Names that as.data.frame() made up tell nothing.
  leaks <- grep("^[VX][0-9]+$", intersect(names(table), colnames(y)), value = TRUE, invert = TRUE)
  if (length(leaks) > 0L && length(leaks) < ncol(table)) {
    warn_of_dropped_outcome(leaks)
    design$variables <- setdiff(design$variables, leaks)
  }
  if (is.matrix(x) && is.null(colnames(x))) {
    design$unnamed_width <- ncol(x)
  }
  list(
    design = design,
    columns = lapply(table, decoded_column),
    values = list(),
    outcomes = outcomes,
    named = FALSE
  )
}

columns_by_formula <- function(formula, data, takes_censored) {
  table <- as_table(data, "data")
  if (length(formula) != 3L) {
    abort("value", "`formula` has no outcome. Write one before the `~`.")
  }
  rows <- nrow(table)
  home <- environment(formula) %||% globalenv()
  left <- with_code_labels(outcome_expressions(formula[[2L]]))
  design <- formula_design(formula[[3L]], setdiff(names(table), all.vars(formula[[2L]])))
  written <- values_looked_up(c(left, design$leaves))
  outside <- outside_columns(setdiff(written, names(table)), home, rows)
  inside <- as.list(table)[names(table) %in% c(written, design$variables)]
  columns <- lapply(c(inside, outside), decoded_column)
  outcomes <- outcome_columns(computed_values(left, columns, home, rows), takes_censored)
  design <- without_outcome_terms(design[names(design) != "leaves"], left, outcomes, columns)

  # A name that is no column and no vector of the data's length is refused for its length.
  strays <- setdiff(design$variables, c(names(columns), names(design$calls)))
  computed_values(lapply(stats::setNames(nm = strays), as.name), columns, home, rows)
  values <- computed_values(design$calls, columns, home, rows)
  design$calls <- Map(stats::makepredictcall, values, design$calls)
  constants <- constants_among(names(outside), design, values, columns, home, rows)
  columns <- columns[!names(columns) %in% constants]
  list(
    design = portable_design(design, values, columns, home, rows),
    columns = columns,
    values = values,
    outcomes = outcomes,
    named = any(values_looked_up(left) %in% names(inside))
  )
}

# Of the variables that are not in the data, those with a value for each row.
outside_columns <- function(names, home, rows) {
  found <- mget(names, home, ifnotfound = list(NULL), inherits = TRUE)
  is_data <- vapply(names, exists, NA, home) & !vapply(found, is.function, NA)
  require_columns(names[is_data], names, "data")
  Filter(function(x) (is.atomic(x) || inherits(x, "POSIXlt")) && NROW(x) == rows, found)
}

# Those of `names` that are as long as the data only by chance, as a table for look-ups may be. The
# others are columns, which new data must have.
constants_among <- function(names, design, values, columns, home, rows) {
  names <- setdiff(names, design$variables)
  if (length(names) == 0L || rows == 0L) {
    return(names)
  }
  verdicts <- probe_calls(design$calls, values, columns[!names(columns) %in% names], home, rows)
  setdiff(names, values_looked_up(design$calls[verdicts != "own"]))
}

# Adds what prediction needs. A call that new rows cannot reach is only named, in `outside`.
portable_design <- function(design, values, columns, home, rows) {
  verdicts <- if (rows > 0L) probe_calls(design$calls, values, columns, home, rows)
  for (label in names(which(verdicts == "shared"))) {
    tables <- user_bindings(values_looked_up(design$calls[label]), home, "any")
    tables <- tables[!names(tables) %in% names(columns)]
    if (any(vapply(tables, function(x) is.data.frame(x) && nrow(x) == rows, NA))) {
      verdicts[[label]] <- "outside"
    }
  }
  if (any(verdicts == "shared")) {
    warn(
      "data",
      paste(
        "The value of %s in a row depends on the other rows, so predictions will depend on which",
        "rows are given together. Compute it as a column first."
      ),
      backticked(names(which(verdicts == "shared")))
    )
  }
  design$outside <- names(which(verdicts == "outside"))
  if (length(design$outside) > 0L) {
    warn("data", "The fit cannot predict: %s", outside_advice(design$outside))
  }
  design$calls <- design$calls[verdicts != "outside"]
  design$shapes <- lapply(values[names(design$calls)], column_shape)
  design$calls <- with_constant_parts(design$calls, home, names(columns), rows)
  design$scope <- kept_scope(design$calls, home, names(columns))
  design
}

outside_advice <- function(labels) {
  sprintf(
    "%s does not come from the rows of the data. Fit with the columns' own names, as in `y ~ u`.",
    backticked(labels)
  )
}

# The `design` without leaks, the `types` of the columns that it reads, the flat `predictors` and
# their `traits`, the `outcomes` and any `offset`, for the rows that can be learnt from (`kept`).
training_table <- function(given) {
  design <- given$design
  variables <- design_variables(design, given$columns, given$values)
  is_column <- !design$variables %in% names(given$values)
  check_text_columns(flat_columns(variables[is_column]))
  outcomes <- plain_outcomes(given$outcomes)
  predictors <- plain_columns(variables)
  leaks <- copies_of_outcomes(predictors, given$outcomes, given$named)
  design$variables <- setdiff(design$variables, leaks)
  design$calls <- design$calls[!names(design$calls) %in% leaks]
  design$outside <- setdiff(design$outside, leaks)
  predictors <- predictors[!names(predictors) %in% leaks]

  offset <- total_offset(design, given$values, length(outcomes))
  kept <- learnable_rows(predictors, outcomes, offset)
  in_call <- names(given$columns) %in% values_looked_up(design$calls)
  is_read <- in_call | names(given$columns) %in% setdiff(design$variables, names(given$values))
  list(
    design = design,
    types = Map(column_type, given$columns[is_read], in_call[is_read]),
    predictors = if (all(kept)) predictors else lapply(predictors, `[`, kept),
    traits = lapply(flat_columns(variables)[names(predictors)], column_traits),
    outcomes = lapply(outcomes, `[`, kept),
    offset = offset[kept, , drop = FALSE],
    kept = kept
  )
}

learnable_rows <- function(predictors, outcomes, offset) {
  kept <- !rows_with_gaps(outcomes, is.na)
  needs <- "outcome"
  if (!all(is.finite(offset))) {
    kept <- kept & is.finite(rowSums(offset))
    needs <- "outcome or no offset"
  }
  if (length(predictors) == 0L || !any(kept)) {
    abort(
      "value",
      "There is nothing to learn from: no %s.",
      if (any(kept)) "predictor" else paste("row has an", sub("or no", "and an", needs))
    )
  }
  if (!all(kept)) {
    inform("Dropped %d of %d rows, which have no %s.", sum(!kept), length(kept), needs)
  }
  if (is.factor(outcomes[[1L]]) && nlevels(outcomes[[1L]]) < 2L) {
    abort("value", "The outcome has only one class, so there is nothing to tell apart.")
  }
  kept
}
