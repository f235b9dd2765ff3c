#' Describe an ensemble for a data frame
#'
#' `print()` gives the cross-validated error of a fit beside those of a linear model and a constant,
#' all on the same folds. `summary()` adds the members of the ensemble and the predictors that
#' matter most. The metric depends on the family; see [ag_tabular()]. Lower is better.
#'
#' @param object,x A result of [ag_tabular()].
#' @param ... Not used.
#' @return `summary()` returns a list. Its `scores` is a data frame of each `model`, its `error`,
#'   and the `gain`: the share of the constant's error that it removes, which is `NA` for a
#'   likelihood, whose zero means nothing. `members` has the settings that were kept, and
#'   `importance` the rise of the metric when a predictor is shuffled.
#' @seealso [plot.ag_tabular()], [tidy.ag_tabular()]
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' summary(ag_tabular(mpg ~ ., mtcars, effort = 0.2))
#' @export
summary.ag_tabular <- function(object, ...) {
  fit <- current_tabular(object)
  members <- fit$settings[fit$settings$share > 0, ]
  structure(
    list(
      title = tabular_title(fit),
      metric = metric_words(fit),
      folds = fold_words(fit),
      scores = score_table(fit),
      dispersion = unlist(fit$decoder[intersect(c("size", "shape", "scale"), names(fit$decoder))]),
      candidates = nrow(fit$settings),
      hidden = fit$hidden,
      members = members[order(-members$share), ],
      importance = fit$importance
    ),
    class = "summary.ag_tabular"
  )
}

#' @rdname summary.ag_tabular
#' @export
print.ag_tabular <- function(x, ...) {
  print_scores(summary(x))
  invisible(x)
}

#' @export
print.summary.ag_tabular <- function(x, ...) {
  print_scores(x)
  cat(sprintf("The distribution's %s is %.4g.\n", names(x$dispersion), x$dispersion), sep = "")
  cat(sprintf(
    "\nThe ensemble keeps %d of %d candidates. Its nets have hidden layers of %s.\n",
    nrow(x$members),
    x$candidates,
    toString(x$hidden)
  ))
  members <- replace(x$members, "loss", list(format(x$members$loss, digits = 5)))
  print(members, digits = 3, row.names = FALSE)
  if (!is.null(x$importance)) {
    shown <- utils::head(x$importance, 10L)
    cat(sprintf("\nRise of the %s when a predictor is shuffled:\n", x$metric))
    rises <- format(zapsmall(shown$importance, 3L), digits = 3)
    cat(sprintf("  %s  %s\n", format(elided(shown$predictor, 50L)), rises), sep = "")
    if (nrow(x$importance) > nrow(shown)) {
      cat(sprintf("  and %s more\n", with_commas(nrow(x$importance) - nrow(shown))))
    }
  }
  invisible(x)
}

print_scores <- function(summary) {
  scores <- summary$scores
  gains <- sprintf(
    "  %.0f%% %s the constant",
    100 * abs(scores$gain),
    ifelse(scores$gain < 0, "above", "below")
  )
  gains[is.na(scores$gain) | scores$model == "constant"] <- ""
  cat(
    summary$title,
    sprintf("Cross-validated %s, on %s:", summary$metric, summary$folds),
    sprintf("  %s  %s%s", format(scores$model), format(scores$error, digits = 4), gains),
    sep = "\n"
  )
}

score_table <- function(fit) {
  errors <- fit$scores[c("ensemble", "linear", "constant")]
  has_zero <- fit$metric != "negative log-likelihood" && isTRUE(errors[["constant"]] > 0)
  data.frame(
    model = names(errors),
    error = unname(errors),
    gain = if (has_zero) unname(1 - errors / errors[["constant"]]) else NA_real_
  )
}

tabular_title <- function(fit) {
  sprintf(
    "<ag_tabular for %s, from %s and %s>",
    outcome_words(fit$decoder),
    counted(length(fit$predictors), "predictor"),
    counted(fit$rows, "row")
  )
}

outcome_words <- function(decoder) {
  outcome <- if (!is.null(decoder$levels)) {
    counted(length(decoder$levels), "class", "classes")
  } else if (decoder$family %in% censored_families) {
    "censored times"
  } else {
    toString(decoder$names, width = 40)
  }
  family <- if (decoder$family == "quantile") {
    paste("quantiles", toString(decoder$quantiles, width = 30))
  } else {
    decoder$family
  }
  sprintf("%s (%s)", outcome, family)
}

fold_words <- function(fit) {
  by <- c(rows = "", groups = " of groups", time = " in time")[[fit$folds_by]]
  paste0(counted(fit$folds, "fold"), by)
}

metric_words <- function(fit) {
  if (fit$metric != "rmse") {
    return(fit$metric)
  }
  if (length(fit$decoder$names) > 1L) "standardised RMSE" else "RMSE"
}

# Long names tend to differ at their ends, so the middle goes.
elided <- function(text, most) {
  text <- as.character(text)
  count <- nchar(text, keepNA = FALSE)
  tail <- (most - 2L) %/% 2L
  short <- paste0(substr(text, 1L, most - 2L - tail), "..", substring(text, count - tail + 1L))
  ifelse(count > most, short, text)
}

importance_of <- function(fit) {
  fit$importance %||%
    abort("value", "This fit has no importance: its table has too many columns or too few rows.")
}
