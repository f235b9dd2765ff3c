# Turns the columns of a data frame into a net's inputs, by what the training rows showed.

# Rarer levels than this many are taken as the average, which bounds the width of a column of ids.
max_levels <- 256L

# The mean and the spread of finite values, without overflow.
location_and_spread <- function(x) {
  size <- max(abs(x), 1e-300)
  spread <- if (length(unique(x)) > 1L) stats::sd(x / size) * size else 0
  list(center = if (length(x) > 0L) mean(x) else 0, spread = spread)
}

column_encoder <- function(x, name) {
  if (is.character(x)) {
    seen <- unique(x)
    counts <- tabulate(match(x, seen), length(seen))
    kept <- utils::head(order(-counts), max_levels)
    if (length(seen) > max_levels) {
      warn(
        "data",
        paste(
          "The column `%s` has %s levels, and all but the %d commonest count as the average.",
          "Leave it out if it is an id, or merge its rare levels."
        ),
        name,
        with_commas(length(seen)),
        max_levels
      )
    }
    return(list(seen = seen, levels = seen[kept], shares = counts[kept] / length(x)))
  }
  present <- is.finite(x)
  c(location_and_spread(as.double(x[present])), flags_gaps = !all(present) && any(present))
}

# A matrix with a row for each input that the column gives.
encode_column <- function(x, encoder, name) {
  if (!is.null(encoder$levels)) {
    x <- as.character(x)
    unseen <- unique(x[!x %in% encoder$seen & !is.na(x)])
    if (length(unseen) > 0L) {
      warn(
        "data",
        "The column `%s` has levels that training did not see, which count as the average: %s.",
        name,
        toString(encodeString(unseen, quote = '"'), width = 60)
      )
    }
    level <- match(x, encoder$levels)
    inputs <- matrix(0, length(encoder$levels), length(x))
    inputs[, is.na(level)] <- encoder$shares
    inputs[cbind(level, seq_along(x))[!is.na(level), , drop = FALSE]] <- 1
    return(inputs)
  }
  if (is.character(x) && !all(is.na(x))) {
    refuse_other_kind(name, "number", "text")
  }
  x <- as.double(x)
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
  labels <- names(encoders)
  columns <- predictors[labels]
  inputs <- lapply(seq_along(labels), function(i) {
    encode_column(columns[[i]], encoders[[i]], labels[[i]])
  })
  do.call(rbind, inputs)
}
