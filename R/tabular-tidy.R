#' An ensemble for a data frame, as tibbles
#'
#' Methods for the generics of broom and tidymodels, once one of those is loaded.
#'
#' `tidy()` gives one of these tables:
#' * `"importance"`: each predictor's `term` and `importance`, the rise of the metric when it is
#'   shuffled.
#' * `"settings"`: each candidate's settings, its best `step`, its `loss` there, and its `share` of
#'   the ensemble.
#' * `"curves"`: the held-out `loss` of each `setting` at each `step`.
#' * `"calibration"`: the `outcome`, `predicted`, `observed` and `rows` of each bin of held-out
#'   rows.
#' * `"dependence"`: the mean that is `predicted` for each `outcome` when the `term` is set to a
#'   `value`, which is `NA` for levels, and has a `label`.
#'
#' A very wide table has an importance of `NA`.
#'
#' @param x A result of [ag_tabular()].
#' @param what Which table; see above.
#' @param new_data A data frame. A fit holds no training rows, so this is needed. It may also be
#'   called `newdata` or `data`.
#' @param ... For `augment()`, arguments of [predict.ag_tabular()], such as `interval` or
#'   `eval_time`. For `tidy(what = "dependence")`, `predictors` and `data` of [plot.ag_tabular()].
#' @return
#' `glance()` gives one row: the `family`, the `metric`, its cross-validated `error`, those of a
#' linear model and a constant, and the numbers of `members`, `folds`, `predictors` and rows
#' (`nobs`).
#'
#' `augment()` gives the predictions, named as by [predict.ag_tabular()], and then the columns of
#' `new_data`. Classes get both the class and the probabilities. A mean gets `.resid`, if the
#' outcome is in `new_data` and the family is not binomial.
#' @examplesIf all(sapply(c("hardhat", "generics"), requireNamespace, quietly = TRUE))
#' fit <- ag_tabular(mpg ~ wt + hp, mtcars, effort = 0.2)
#' generics::tidy(fit)
#' generics::glance(fit)
#' generics::augment(fit, head(mtcars))
#' @exportS3Method generics::tidy
tidy.ag_tabular <- function(
  x,
  what = c("importance", "settings", "curves", "calibration", "dependence"),
  ...
) {
  fit <- current_tabular(x)
  what <- check_choice(what, "what", eval(formals()$what))
  tibble::as_tibble(switch(
    what,
    importance = list(
      term = fit$importance$predictor %||% fit$predictors,
      importance = fit$importance$importance %||% NA_real_
    ),
    calibration = calibration_of(fit),
    dependence = dependence_table(partial_dependence(fit, ...)),
    fit[[what]]
  ))
}

#' @rdname tidy.ag_tabular
#' @exportS3Method generics::glance
glance.ag_tabular <- function(x, ...) {
  fit <- current_tabular(x)
  tibble::tibble(
    family = fit$decoder$family,
    metric = fit$metric,
    error = fit$scores[["ensemble"]],
    error_linear = fit$scores[["linear"]],
    error_constant = fit$scores[["constant"]],
    members = sum(fit$settings$share > 0),
    folds = fit$folds,
    predictors = length(fit$predictors),
    nobs = fit$rows
  )
}

#' @rdname tidy.ag_tabular
#' @exportS3Method generics::augment
augment.ag_tabular <- function(x, new_data, ...) {
  fit <- current_tabular(x)
  arguments <- list(...)
  if (missing(new_data)) {
    new_data <- arguments[["newdata"]] %||%
      arguments[["data"]] %||%
      abort("value", "augment() needs `new_data`, since a fit holds no training rows.")
  }
  arguments[c("newdata", "data")] <- NULL
  table <- as_table(new_data, "new_data")
  predicted <- function(type) {
    given <- utils::modifyList(arguments, list(type = type))
    if (identical(type, "survival")) given$interval <- NULL
    as.list(do.call(function(...) predict(fit, new_data, ...), given))
  }
  types <- arguments[["type"]] %||% augmented_types(fit$decoder, arguments[["eval_time"]])
  columns <- do.call(c, lapply(types, predicted))
  columns <- c(columns, residual_columns(fit$decoder, columns, table))
  kept <- as.list(table)[setdiff(names(table), names(columns))]
  if (is.character(attr(table, "row.names"))) {
    kept <- c(list(.rownames = rownames(table)), kept)
  }
  tibble::new_tibble(c(columns, kept), nrow = nrow(table))
}

augmented_types <- function(decoder, eval_time) {
  c(
    prediction_type(NULL, decoder),
    if (!is.null(decoder$levels)) "prob",
    if (!is.null(eval_time) && decoder$family %in% censored_families) "survival"
  )
}

residual_columns <- function(decoder, columns, table) {
  names <- decoder$names
  suffixes <- if (length(names) > 1L) paste0("_", names) else ""
  means <- columns[paste0(".pred", suffixes)]
  observed <- lapply(names, observed_outcome, table)
  # The outcome of cbind(successes, failures) is named after a count, but predicted as a share.
  has_residual <- decoder$family != "binomial" &
    vapply(means, is.numeric, NA) &
    vapply(observed, is.numeric, NA)
  residuals <- Map(`-`, observed[has_residual], means[has_residual])
  stats::setNames(residuals, paste0(".resid", suffixes)[has_residual])
}

# An outcome is named by its code, which may be a call of base R such as `log(y)`.
observed_outcome <- function(name, table) {
  value <- table[[name]] %||%
    tryCatch(eval(str2lang(name), table, baseenv()), error = function(unused) NULL)
  if (is.numeric(value) && length(value) == nrow(table)) plain_column(decoded_column(value), name)
}
