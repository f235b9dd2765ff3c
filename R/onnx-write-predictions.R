# From the outputs of a fit's nets to the columns of predict(), as R/tabular-predict.R and
# R/mlp-predict.R do it. All tensors have a column for each row.

written_link <- function(out, decoder) {
  out <- slice(out, 1L, 1L, nrow(out) - (decoder$shared %||% 0L))
  if (identical(decoder$family, "quantile")) {
    out <- ag_sort(out)
  }
  out * unname(decoder$spread %||% 1) + unname(decoder$center %||% 0)
}

written_response <- function(link, decoder) {
  if (!is.null(decoder$levels)) {
    return(if (nrow(link) > 1L) ag_softmax(link) else ag_sigmoid(link * rbind(-1, 1)))
  }
  if (is.null(decoder$family)) {
    return(link)
  }
  if (decoder$family %in% censored_families) {
    link <- link + decoder$scale * error_distribution(decoder$family)$quantile(0.5)
  }
  if (decoder$family == "binomial") ag_sigmoid(link) else tabular_family(decoder)$mean(link)
}

named_rows <- function(x, stem, labels) {
  rows <- lapply(seq_len(nrow(x)), function(i) slice(x, 1L, i, 1L))
  stats::setNames(rows, if (length(rows) == 1L) stem else paste(stem, labels, sep = "_"))
}

written_predictions <- function(fit, link, asked) {
  decoder <- fit$decoder
  labels <- decoder$levels %||% decoder$quantiles %||% decoder$names
  values <- written_response(link, decoder)
  columns <- lapply(asked$types, function(type) {
    switch(
      type,
      link = named_rows(link, ".pred_link", labels),
      class = list(.pred_class = ag_where(is.na(values[1L, ]), 0, ag_argmax(values))),
      quantile = stats::setNames(named_rows(values, "", labels), paste0(".pred_", labels)),
      time = list(.pred_time = values),
      survival = list(.pred_survival = written_survival(link, asked$settings$eval_time, decoder)),
      named_rows(values, ".pred", labels)
    )
  })
  if (identical(asked$settings$interval, "prediction")) {
    level <- asked$settings$level %||% formals(predict.ag_tabular)$level
    columns <- c(columns, list(written_intervals(fit, link, values, level)))
  }
  columns <- do.call(c, columns)
  stats::setNames(columns, make.unique(names(columns)))
}

written_survival <- function(link, times, decoder) {
  ag_lift(error_distribution(decoder$family)$survival)((matrix(log(times)) - link) / decoder$scale)
}

written_intervals <- function(fit, link, means, level) {
  decoder <- fit$decoder
  ends <- if (decoder$family %in% censored_families) {
    errors <- error_distribution(decoder$family)$quantile((1 + c(-level, level)) / 2)
    list(lapply(decoder$scale * errors, function(error) exp(link + error)))
  } else {
    Map(written_ends, named_rows(means, "", ""), fit$errors, level, list(decoder))
  }
  side <- function(i, stem) named_rows(ag_cat(lapply(ends, `[[`, i), 1L), stem, decoder$names)
  c(side(1L, ".pred_lower"), side(2L, ".pred_upper"))
}

# As interval_ends().
written_ends <- function(predicted, summary, level, decoder) {
  of_size_one <- utils::modifyList(summary, list(at = 0, size = 1))
  errors <- c(interval_ends(0, of_size_one, level, list(family = "gaussian")))
  size <- summary$size[[1L]]
  if (length(summary$at) > 1L) {
    shares <- (predicted - matrix(utils::head(summary$at, -1L))) / pmax(diff(summary$at), 1e-300)
    size <- ag_sum(ag_clamp(shares, 0, 1) * diff(summary$size), along = 1L) + size
  }
  spread <- tabular_family(decoder)$spread(predicted, decoder) * size
  ends <- lapply(errors, function(error) predicted + spread * error)
  if (decoder$family != "gaussian") {
    ends <- lapply(ends, ag_maximum, 0)
  }
  if (isTRUE(decoder$is_whole)) {
    ends <- list(ag_minimum(floor(ends[[1L]] + 0.5), floor(ends[[2L]])), floor(ends[[2L]]))
  }
  ends
}

# A column is a vector in the file, and a class is its label.
prediction_value <- function(graph, X, name, decoder) {
  if (name == ".pred_survival" && is.null(decoder$levels) && !is.null(decoder$scale)) {
    return(X)
  }
  X <- as_vector_value(graph, X)
  if (name != ".pred_class" || is.null(decoder$levels)) {
    return(X)
  }
  labels <- list(
    keys_int64s = I(seq_along(decoder$levels)),
    values_strings = I(decoder$levels),
    default_string = missing_text
  )
  c(written_node(graph, "LabelEncoder", list(typed(graph, X, "I64")), labels, "STRING"), X["dims"])
}
