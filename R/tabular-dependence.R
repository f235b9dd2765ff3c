# Partial dependence: the mean prediction when one column is set to each value of its grid.

# For each predictor a list of its `values`, and the `predicted` means as [values, outcomes].
partial_dependence <- function(fit, predictors = NULL, data = NULL, ...) {
  predictors <- dependence_predictors(fit, predictors)
  rows <- if (is.null(data)) drawn_rows(fit, 100L) else given_rows(fit, data, 200L)
  fit$blueprint <- NULL
  offset <- if (fit$design$takes_offset) 0
  lapply(stats::setNames(nm = predictors), function(name) {
    values <- in_phase(fit$grids[[name]]$values, fit$grids[[name]]$typical)
    turn <- rep(seq_along(values), each = nrow(rows))
    table <- rows[rep(seq_len(nrow(rows)), length(values)), , drop = FALSE]
    table[[name]] <- values[turn]
    predicted <- response_values(predicted_link(fit, table, offset), fit$decoder)
    is_known <- is.finite(rowSums(predicted))
    predicted[!is_known, ] <- 0
    means <- rowsum(predicted, turn) / c(rowsum(is_known + 0, turn))
    dimnames(means) <- list(NULL, response_labels(fit$decoder))
    shown <- if (length(fit$decoder$levels) == 2L) 2L else TRUE
    list(values = values, predicted = means[, shown, drop = FALSE])
  })
}

# Dates and times move by whole weeks, or else days, so that a cycle does not show as spikes.
in_phase <- function(values, typical) {
  if (!column_kind(values) %in% c("date", "time")) {
    return(values)
  }
  days <- plain_column(values, "") - plain_column(typical, "")
  step <- c(Filter(function(step) diff(range(days)) > 20 * step, c(7, 1)), 0)[[1L]]
  if (step == 0) {
    return(values)
  }
  typical + as.difftime(unique(round(days / step)) * step, units = "days")
}

response_labels <- function(decoder) {
  as.character(decoder$levels %||% decoder[["quantiles"]] %||% decoder$names)
}

varying_columns <- function(fit) names(Filter(function(grid) length(grid$values) > 1L, fit$grids))

# By default, the six columns that the most important predictors read.
dependence_predictors <- function(fit, predictors) {
  varying <- varying_columns(fit)
  if (is.null(predictors)) {
    ranked <- lapply(fit$importance$predictor %||% fit$predictors, function(label) {
      if (label %in% names(fit$design$calls)) all.vars(fit$design$calls[[label]]) else label
    })
    ranked <- intersect(unlist(ranked), varying)
    predictors <- utils::head(if (length(ranked) > 0L) ranked else varying, 6L)
  }
  if (length(varying) == 0L) {
    abort("value", "Partial dependence needs a column that varies and is no matrix.")
  }
  if (!is.character(predictors) || length(predictors) == 0L || !all(predictors %in% varying)) {
    wanted <- paste("names of columns that vary:", backticked(varying))
    culprit <- c(setdiff(predictors, varying), predictors)[1L]
    refuse(culprit, "predictors", wanted, is.character(predictors))
  }
  unique(predictors)
}

given_rows <- function(fit, data, most) {
  table <- as_table(data, "data")
  if (nrow(table) == 0L) {
    abort("shape", "`data` has no rows.")
  }
  table <- table[unique(round(seq(1, nrow(table), length.out = most))), , drop = FALSE]
  if (!is.null(fit$blueprint)) {
    table <- as.data.frame(hardhat::forge(table, fit$blueprint)$predictors)
  }
  require_columns(names(table), fit$columns, "data")
  table[fit$columns]
}

# A fit holds no rows, so these follow each column's own distribution, in orders that are unrelated.
drawn_rows <- function(fit, count) {
  without_grid <- setdiff(fit$columns, names(fit$grids))
  if (length(without_grid) > 0L) {
    abort("value", "Partial dependence needs `data`, for the column %s.", backticked(without_grid))
  }
  shares <- (seq_len(count) - 0.5) / count
  columns <- Map(fit$grids, seq_along(fit$grids), f = function(grid, place) {
    if (length(grid$values) == 0L) {
      return(grid$typical[rep(1L, count)])
    }
    below <- if (is_on_scale(grid$values)) grid$shares else cumsum(grid$shares) / sum(grid$shares)
    picks <- pmin(findInterval(shares, below) + 1L, length(below))
    # A shuffle that leaves R's random numbers alone.
    grid$values[picks[order((1e4 * sin(place * count + seq_len(count))) %% 1)]]
  })
  list2DF(columns, count)
}

is_on_scale <- function(values) !column_kind(values) %in% c("text", "logical")

dependence_table <- function(dependence) {
  do.call(rbind, unname(map_named(dependence, function(part, name) {
    values <- part$values
    data.frame(
      term = name,
      value = if (is_on_scale(values)) as.double(values) else NA_real_,
      label = if (is_on_scale(values)) format(values, trim = TRUE) else as.character(values),
      outcome = rep(colnames(part$predicted), each = length(values)),
      predicted = c(part$predicted)
    )
  })))
}
