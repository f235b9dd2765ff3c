#' Predictions of an ensemble for a data frame
#'
#' Gives a tibble with a row for each row of `new_data`, and columns named as in tidymodels.
#'
#' | Family | `type` | Columns |
#' |---|---|---|
#' | Numeric outcomes | `"numeric"`, the mean | `.pred`, or `.pred_<outcome>` for several |
#' | Classes | `"class"`, `"prob"` | `.pred_class`; `.pred_<level>` |
#' | Shares, or `cbind(yes, no)` | `"numeric"`, the chance of a yes | `.pred` |
#' | Quantiles | `"quantile"` | `.pred_<level>`, such as `.pred_0.5` |
#' | Censored times | `"time"`, the median | `.pred_time` |
#' | Censored times | `"survival"` | `.pred`, a list of tibbles of `.eval_time`, `.pred_survival` |
#' | All | `"link"`, with any offset | `.pred_link`, or `.pred_link_<name>` for several |
#'
#' The first type is the default, and `"response"` stands for the mean, the probabilities, the
#' quantiles or the median time.
#'
#' @section Intervals:
#' A prediction interval holds a new outcome with probability `level`, on average over rows like the
#' training rows, each counted once whatever its weight. Its ends come from the errors on the
#' held-out rows, scaled by how large those were for predictions of that size. For counts they are
#' whole, and so hold a little more. For censored times they are quantiles of the fitted
#' distribution. Classes, shares and quantiles have none.
#'
#' For an interval that follows an exposure, model the count with an offset, and not the rate with
#' weights.
#'
#' @param object A result of [ag_tabular()].
#' @param new_data A data frame or a matrix. Columns are found by name, and others are ignored.
#' @param type What to predict; see the table.
#' @param ... `newdata` may stand for `new_data`. Anything else draws a warning.
#' @param interval `"prediction"` adds `.pred_lower` and `.pred_upper`, each followed by the
#'   outcome's name if there are several.
#' @param level The share of new outcomes that an interval should hold.
#' @param eval_time The times at which `type = "survival"` gives the share that survives. They
#'   imply that type.
#' @param offset A number for each row, if the fit was given a vector as its `offset`.
#' @return A tibble. A fit that was trained on a GPU predicts many rows there, if there is one.
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' fit <- ag_tabular(Species ~ ., iris, effort = 0.2)
#' predict(fit, iris[c(1, 51, 101), ], type = "prob")
#' @export
predict.ag_tabular <- function(
  object,
  new_data,
  type = NULL,
  ...,
  interval = c("none", "prediction"),
  level = 0.95,
  eval_time = NULL,
  offset = NULL
) {
  require_package("hardhat", "predict() for ag_tabular()")
  object <- current_tabular(object)
  decoder <- object$decoder
  type <- prediction_type(type %||% if (!is.null(eval_time)) "survival", decoder)
  has_interval <- check_choice(interval, "interval", c("none", "prediction")) != "none"
  level <- check_number(level, "level", 0, 1, open = "both")
  if (has_interval && !(type == "time" || (type == "numeric" && !is.null(object$errors)))) {
    family <- decoder$family
    abort("value", 'The type "%s" of the family "%s" has no prediction intervals.', type, family)
  }
  if (...length() > 0L) {
    warn_of_ignored(
      setdiff(...names() %||% character(...length()), if (missing(new_data)) "newdata"),
      "see ?predict.ag_tabular for what it takes"
    )
  }
  link <- predicted_link(object, if (missing(new_data)) new_data_in(...) else new_data, offset)
  columns <- prediction_columns(link, type, decoder, eval_time)
  if (has_interval) {
    columns <- c(columns, interval_columns(link, level, object))
  }
  class <- c("tbl_df", "tbl", "data.frame")
  structure(columns, row.names = .set_row_names(nrow(link)), class = class)
}

prediction_type <- function(type, decoder) {
  types <- if (!is.null(decoder$levels)) {
    c("class", response = "prob")
  } else if (decoder$family %in% censored_families) {
    c(response = "time", "survival")
  } else {
    c(response = if (decoder$family == "quantile") "quantile" else "numeric")
  }
  if (identical(type, "response") || (identical(type, "numeric") && decoder$family == "quantile")) {
    return(types[["response"]])
  }
  check_choice(type %||% types[[1L]], "type", c(unname(types), "link"))
}

# As [rows, outputs].
predicted_link <- function(fit, new_data, offset) {
  if (!is.null(fit$blueprint)) {
    require_package("recipes", "A fit from a recipe")
    new_data <- hardhat::forge(as_table(new_data, "new_data"), fit$blueprint)$predictors
  }
  given <- new_predictors(fit, new_data, fit$predictors)
  if (is.null(offset) == fit$design$takes_offset) {
    abort(
      "value",
      if (is.null(offset)) {
        "The fit was given a vector as its `offset`, so predict() needs `offset` too."
      } else {
        "The fit was given no vector as its `offset`, so predict() takes none."
      }
    )
  }
  if (length(offset) == 1L) {
    offset <- rep(offset, given$rows)
  }
  offset <- new_offset(cbind(row_values(offset, "offset", given$rows, "number")), "offset")
  link <- t(link_values(predicted_outputs(fit, given$predictors, given$rows), fit$decoder))
  link + c(given$offset %||% 0) + c(offset %||% 0)
}

# From [rows, outputs] on the scale of the link to means, probabilities, quantiles or median times.
response_values <- function(link, decoder) {
  if (is.null(decoder$levels)) {
    if (decoder$family %in% censored_families) {
      link <- link + decoder$scale * error_distribution(decoder$family)$quantile(0.5)
    }
    link[] <- tabular_family(decoder)$mean(link)
    return(link)
  }
  if (ncol(link) == 1L) {
    return(cbind(stats::plogis(-c(link)), stats::plogis(c(link))))
  }
  weights <- exp(link - link[cbind(seq_len(nrow(link)), max.col(link, "first"))])
  weights / rowSums(weights)
}

survival_shares <- function(log_medians, time, decoder) {
  errors <- error_distribution(decoder$family)
  errors$survival((log(time) - log_medians) / decoder$scale + errors$quantile(0.5))
}

prediction_columns <- function(link, type, decoder, eval_time) {
  labels <- decoder$levels %||% decoder$quantiles %||% decoder$names
  if (type == "link") {
    return(named_columns(link, ".pred_link", labels))
  }
  values <- response_values(link, decoder)
  switch(
    type,
    class = list(
      .pred_class = structure(max.col(values, "first"), levels = labels, class = "factor")
    ),
    quantile = stats::setNames(named_columns(values, "", labels), paste0(".pred_", labels)),
    time = list(.pred_time = c(values)),
    survival = list(.pred = survival_tables(log(c(values)), eval_time, decoder)),
    named_columns(values, ".pred", labels)
  )
}

named_columns <- function(values, stem, labels) {
  columns <- lapply(seq_len(ncol(values)), function(j) values[, j])
  stats::setNames(columns, if (length(columns) == 1L) stem else paste(stem, labels, sep = "_"))
}

survival_tables <- function(log_medians, times, decoder) {
  if (is.null(times)) {
    abort("value", 'The type "survival" needs `eval_time`: the times at which to give it.')
  }
  if (!is.numeric(times) || length(times) == 0L || !isTRUE(all(times >= 0))) {
    refuse(times, "eval_time", "times that are not negative", is.numeric(times))
  }
  lapply(log_medians, function(log_median) {
    alive <- survival_shares(log_median, times, decoder)
    columns <- list(.eval_time = as.double(times), .pred_survival = alive)
    tibble::new_tibble(columns, nrow = length(times))
  })
}

interval_columns <- function(link, level, fit) {
  decoder <- fit$decoder
  if (decoder$family %in% censored_families) {
    shares <- (1 + c(-level, level)) / 2
    errors <- decoder$scale * error_distribution(decoder$family)$quantile(shares)
    return(lapply(c(.pred_lower = 1L, .pred_upper = 2L), function(i) exp(c(link) + errors[[i]])))
  }
  means <- response_values(link, decoder)
  ends <- lapply(seq_len(ncol(means)), function(j) {
    interval_ends(means[, j], fit$errors[[j]], level, decoder)
  })
  side <- function(i, stem) {
    values <- do.call(cbind, lapply(ends, function(x) x[, i, drop = FALSE]))
    named_columns(values, stem, decoder$names)
  }
  c(side(1L, ".pred_lower"), side(2L, ".pred_upper"))
}

#' @export
fitted.ag_tabular <- function(object, ...) {
  abort("value", "A fit holds no training rows. Pass them to predict() or generics::augment().")
}

#' @export
residuals.ag_tabular <- fitted.ag_tabular
