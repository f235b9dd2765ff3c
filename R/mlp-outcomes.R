# The outcomes of ag_mlp(): their columns, the net's targets, and the scale of losses and metrics.

# Matrices of these classes are plain columns side by side. In others the columns belong together.
plain_matrix_classes <- c("matrix", "array", "AsIs", "ts", "mts", "zoo", "xts", "table")

# A named list of vectors, from one of vectors, matrices and data frames.
outcome_columns <- function(values, takes_censored = FALSE) {
  if (takes_censored && length(values) == 1L) {
    value <- values[[1L]]
    if (is.data.frame(value) && length(value) == 1L) {
      value <- value[[1L]]
    }
    if (inherits(value, "Surv")) {
      return(censored_columns(value))
    }
  }
  parts <- map_named(values, function(value, name) {
    check_outcome_class(value, name)
    if (!has_columns(value)) {
      return(stats::setNames(list(if (is.array(value)) c(value) else value), name))
    }
    inner <- inner_columns(value)
    outcome_columns(stats::setNames(inner, names_or_positions(inner)))
  })
  columns <- unlist(unname(parts), recursive = FALSE)
  kinds <- vapply(columns, column_kind, "")
  is_one_class <- length(kinds) == 1L && kinds %in% c("text", "logical")
  if (!is_one_class && (length(kinds) == 0L || any(kinds != "number"))) {
    abort(
      "type",
      "The outcome must be one factor, text or logical column, or one or more numeric ones."
    )
  }
  # parsnip::fit_xy() calls a vector `..y`.
  stats::setNames(columns, make.unique(sub("^[.][.]y$", "outcome", names(columns))))
}

check_outcome_class <- function(value, name) {
  if (inherits(value, c("Surv", "Surv2"))) {
    abort(
      "type",
      paste(
        "The outcome `%s` is a Surv object, but this fit cannot use censoring. Give it to",
        "ag_tabular() as the only outcome."
      ),
      name
    )
  }
  if (is.matrix(value) && !all(class(value) %in% plain_matrix_classes)) {
    abort(
      "type",
      "The outcome `%s` is %s. If each of its columns is an outcome of its own, unclass() it.",
      name,
      describe(value)
    )
  }
  if (length(dim(value)) > 2L && length(value) != NROW(value)) {
    abort("shape", "The outcome `%s` is %s, but needs a row per sample.", name, describe(value))
  }
}

# A list of one factor, or of doubles.
plain_outcomes <- function(columns) {
  check_text_columns(columns[!grepl("^(as[.])?factor[(]", names(columns))], "outcome")
  map_named(columns, function(column, name) {
    if (is.factor(column)) {
      return(factor(column, levels(column), ordered = FALSE))
    }
    column <- plain_column(column, name)
    if (is.double(column)) replace(column, !is.finite(column), NA) else factor(column)
  })
}

refuse_offset_of_classes <- function(labels) {
  abort(
    "value",
    "%s needs a numeric outcome. For classes, give it as a predictor, without offset().",
    backticked(labels)
  )
}

# The mean and the spread of finite values, without overflow.
location_and_spread <- function(x) {
  size <- max(abs(x), 1e-300)
  spread <- if (length(unique(x)) > 1L) stats::sd(x / size) * size else 0
  list(center = if (length(x) > 0L) mean(x) else 0, spread = spread)
}

# The net's targets, and how to turn its outputs back: `levels`, or `names` and their scales.
encode_outcomes <- function(outcomes, offset, is_scaled) {
  if (is.factor(outcomes[[1L]])) {
    return(list(y = outcomes[[1L]], decoder = list(levels = levels(outcomes[[1L]]))))
  }
  y <- do.call(cbind, unname(outcomes)) - (offset %||% 0)
  scales <- lapply(stats::setNames(seq_along(outcomes), names(outcomes)), function(j) {
    if (is_scaled) location_and_spread(y[, j]) else list(center = 0, spread = 1)
  })
  center <- vapply(scales, `[[`, 0, "center")
  spread <- vapply(scales, `[[`, 0, "spread")
  list(
    y = (t(y) - center) / ifelse(spread > 0, spread, 1),
    decoder = list(names = names(outcomes), center = center, spread = spread)
  )
}

# A loss of the errors alone fits the same thing at any location and scale. Another may not.
check_regression_loss <- function(loss, scale_outcome, has_offset) {
  of_errors <- c(ag_mse_loss, ag_l1_loss, ag_huber_loss)
  if (!is.function(loss) || any(vapply(of_errors, identical, NA, loss))) {
    return(invisible())
  }
  if (is.null(scale_outcome)) {
    warn(
      "fit",
      paste(
        "`loss` gets standardised outcomes, which may be negative, and predictions are scaled",
        "back. Set `scale_outcome = FALSE` to give it the outcomes as they are, as a likelihood",
        "needs, or TRUE to keep this."
      )
    )
  } else if (has_offset && !scale_outcome) {
    abort(
      "value",
      "An offset is subtracted from the outcome, which `loss` may not expect. Use ag_fit() for it."
    )
  }
}

error_metrics <- list(
  rmse = function(out, y) sqrt(ag_mse_loss(out, y)),
  mae = function(out, y) ag_l1_loss(out, y)
)

is_error_metric <- function(x) is.character(x) && isTRUE(x %in% names(error_metrics))

# The metrics, measured in the outcomes' own units. What is no metric is left for ag_fit().
unscaled_metrics <- function(metrics, decoder) {
  if (!is.character(metrics) && !is.list(metrics)) {
    return(metrics)
  }
  unscaled <- function(x) {
    dtype <- if (x$dtype == "f64") "f64" else "f32"
    ag_tensor(as.array(x) * decoder$spread + decoder$center, x$device, dtype)
  }
  metrics <- as.list(metrics)
  is_known <- vapply(metrics, is_error_metric, NA)
  labels <- names(metrics) %||% character(length(metrics))
  labels[is_known & !nzchar(labels)] <- unlist(metrics[is_known & !nzchar(labels)])
  metrics[is_known] <- error_metrics[unlist(metrics[is_known])]
  lapply(stats::setNames(metrics, labels), function(metric) {
    if (is.function(metric)) function(out, y) metric(unscaled(out), unscaled(y)) else metric
  })
}
