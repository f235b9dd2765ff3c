# Turns the columns of a data frame into a net's inputs, by what the training rows showed.

# Rarer levels than this many are taken as the average, which bounds the width of a column of ids.
max_levels <- 256L

# Each column as doubles or as characters. Dates and times are days, and a matrix is its columns.
plain_columns <- function(frame) {
  columns <- list()
  for (i in seq_along(frame)) {
    name <- names(frame)[[i]]
    column <- frame[[i]]
    if (length(dim(column)) == 2L) {
      inner <- plain_columns(as.data.frame(matrix(unlist(column), nrow(column), ncol(column))))
      columns[sprintf("%s[%d]", name, seq_along(inner))] <- inner
    } else {
      columns[[name]] <- plain_column(column, name)
    }
  }
  list2DF(columns, nrow(frame))
}

plain_column <- function(x, name) {
  if (inherits(x, "POSIXt")) {
    as.double(as.POSIXct(x)) / 86400
  } else if (inherits(x, "difftime")) {
    as.double(x, units = "days")
  } else if (is.factor(x) || is.character(x)) {
    as.character(x)
  } else if (typeof(x) %in% c("double", "integer", "logical")) {
    as.double(x)
  } else {
    abort(
      "type",
      "The column `%s` must hold numbers, text, factors, logicals or dates, not %s.",
      name,
      describe(unclass(x))
    )
  }
}

# The mean and the spread of finite values, without overflow.
location_and_spread <- function(x) {
  size <- max(abs(x), 1e-300)
  spread <- if (length(unique(x)) > 1L) stats::sd(x / size) * size else 0
  list(center = if (length(x) > 0L) mean(x) else 0, spread = spread)
}

column_encoder <- function(x) {
  if (is.character(x)) {
    seen <- unique(x)
    counts <- tabulate(match(x, seen), length(seen))
    kept <- utils::head(order(-counts), max_levels)
    return(list(seen = seen, levels = seen[kept], shares = counts[kept] / length(x)))
  }
  present <- is.finite(x)
  c(location_and_spread(x[present]), flags_gaps = !all(present) && any(present))
}

# A matrix with a row for each input that the column gives.
encode_column <- function(x, encoder, name) {
  if (!is.null(encoder$levels)) {
    unseen <- unique(x[!x %in% encoder$seen & !is.na(x)])
    if (length(unseen) > 0L) {
      warn(
        "data",
        "The column `%s` has levels that training did not see, which count as the average: %s.",
        name,
        toString(unseen, width = 60)
      )
    }
    level <- match(x, encoder$levels)
    inputs <- matrix(0, length(encoder$levels), length(x))
    inputs[, is.na(level)] <- encoder$shares
    inputs[cbind(level, seq_along(x))[!is.na(level), , drop = FALSE]] <- 1
    return(inputs)
  }
  present <- is.finite(x)
  # A column that was constant tells the net nothing, whatever it holds later.
  scaled <- if (encoder$spread > 0) {
    replace((x - encoder$center) / encoder$spread, !present, 0)
  } else {
    numeric(length(x))
  }
  matrix(c(scaled, if (encoder$flags_gaps) !present), 1L + encoder$flags_gaps, byrow = TRUE)
}

encode_predictors <- function(predictors, encoders) {
  do.call(
    rbind,
    lapply(names(encoders), function(name) {
      encode_column(predictors[[name]], encoders[[name]], name)
    })
  )
}

# New columns with the types that they had in training, where that loses nothing.
with_training_types <- function(columns, encoders) {
  for (name in intersect(names(encoders), names(columns))) {
    x <- columns[[name]]
    if (!is.null(encoders[[name]]$levels)) {
      columns[[name]] <- as.character(x)
    } else if (is.character(x) && !all(is.na(x))) {
      abort("type", "The column `%s` held numbers in training, but now holds text.", name)
    } else {
      columns[[name]] <- as.double(x)
    }
  }
  columns
}

# The net's targets, and how to turn its outputs back: `levels`, or `names` and their scales.
encode_outcomes <- function(outcomes) {
  if (is.factor(outcomes[[1L]])) {
    return(list(y = outcomes[[1L]], decoder = list(levels = levels(outcomes[[1L]]))))
  }
  scales <- lapply(outcomes, location_and_spread)
  center <- vapply(scales, `[[`, 0, "center")
  spread <- vapply(scales, `[[`, 0, "spread")
  list(
    y = (unname(t(as.matrix(outcomes))) - center) / ifelse(spread > 0, spread, 1),
    decoder = list(names = names(outcomes), center = center, spread = spread)
  )
}

# A data frame of one factor, or of doubles.
plain_outcomes <- function(y) {
  if (length(dim(y)) != 2L) {
    y <- list2DF(list(outcome = if (is.array(y)) c(y) else y))
  }
  y <- as.data.frame(y, optional = TRUE)
  names(y) <- make.unique(names_or_positions(y))
  is_class <- vapply(
    y,
    function(column) is.factor(column) || is.character(column) || is.logical(column),
    NA
  )
  if (
    !all(is_class | vapply(y, is.numeric, NA)) ||
      length(y) == 0L ||
      (any(is_class) && length(y) > 1L)
  ) {
    abort(
      "type",
      "The outcome must be one factor, text or logical column, or one or more numeric ones."
    )
  }
  if (any(is_class)) {
    y[[1L]] <- if (is.factor(y[[1L]])) {
      factor(y[[1L]], levels(y[[1L]]), ordered = FALSE)
    } else {
      factor(y[[1L]])
    }
  } else {
    y[] <- lapply(y, function(column) replace(as.double(column), !is.finite(column), NA))
  }
  y
}
