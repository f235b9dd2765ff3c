# What a fit keeps about its data and its held-out rows. None of it is a row of the data.

# The `predicted` and the `observed` outcomes of the held-out rows, as [rows, outcomes or classes].
held_outcomes <- function(eta, held, table, decoder) {
  offset <- table$offset[held$rows, seq_along(decoder$names), drop = FALSE]
  predicted <- response_values(t(link_values(eta, decoder)) + c(offset %||% 0), decoder)
  y <- lapply(table$outcomes, `[`, held$rows)
  observed <- if (!is.null(decoder$levels)) {
    outer(as.character(y[[1L]]), decoder$levels, `==`)
  } else if (decoder$family == "binomial") {
    t(held$targets$y)
  } else {
    do.call(cbind, unname(y))
  }
  list(predicted = predicted, observed = observed, weights = c(held$targets$weight))
}

error_summaries <- function(outcomes, decoder) {
  if (!is.null(tabular_family(decoder)$spread)) {
    # A new row comes with no weight, so each counts once.
    rows <- outcomes$weights > 0
    lapply(seq_along(decoder$names), function(j) {
      error_summary(outcomes$predicted[rows, j], outcomes$observed[rows, j], decoder)
    })
  }
}

calibration_table <- function(outcomes, decoder) {
  predicted <- outcomes$predicted
  observed <- outcomes$observed
  weights <- outcomes$weights
  if (decoder$family == "quantile") {
    below <- colSums((c(observed) <= predicted) * weights) / sum(weights)
    return(calibration_rows(decoder$names, decoder$quantiles, below, length(weights)))
  }
  bins_of <- function(j) equal_bins(predicted[, j], min(10L, max(2L, nrow(predicted) %/% 20L)))
  if (decoder$family %in% censored_families) {
    return(censored_calibration(outcomes, bins_of(1L), decoder))
  }
  labels <- decoder$levels %||% decoder$names
  shown <- if (length(decoder$levels) == 2L) 2L else seq_along(labels)
  do.call(rbind, lapply(shown, function(j) {
    sums <- rowsum(cbind(weights * predicted[, j], weights * observed[, j], weights, 1), bins_of(j))
    calibration_rows(labels[[j]], sums[, 1L] / sums[, 3L], sums[, 2L] / sums[, 3L], sums[, 4L])
  }))
}

calibration_rows <- function(outcome, predicted, observed, rows) {
  rows <- as.integer(rows)
  columns <- list(outcome = outcome, predicted = predicted, observed = observed, rows = rows)
  list2DF(lapply(columns, rep_len, length(predicted)))
}

# The share of each bin that outlives the median time: predicted, and by Kaplan and Meier.
censored_calibration <- function(outcomes, bins, decoder) {
  time <- outcomes$observed[, 1L]
  status <- outcomes$observed[, 3L]
  if (any(status > 1)) {
    return(NULL)
  }
  horizon <- stats::median(time)
  alive <- survival_shares(log(outcomes$predicted[, 1L]), horizon, decoder)
  found <- vapply(split(seq_along(time), bins), FUN.VALUE = numeric(3L), function(rows) {
    rows <- rows[order(time[rows], -status[rows])]
    weights <- outcomes$weights[rows]
    hazards <- weights * (status[rows] == 1 & time[rows] <= horizon) / rev(cumsum(rev(weights)))
    c(stats::weighted.mean(alive[rows], weights), prod(1 - hazards), length(rows))
  })
  calibration_rows(sprintf("survival to %.4g", horizon), found[1L, ], found[2L, ], found[3L, ])
}

# How much the metric rises on held-out rows when a predictor takes the values of other such rows.
# The work grows as the square of the number of predictors, so very wide tables get none.
permutation_importance <- function(ensemble, problem, encoder, labels) {
  positions <- held_positions(problem$folds)
  filled <- min(Filter(function(count) count > 0L, colSums(positions > 0L)))
  work <- as.double(length(labels)) * input_count(encoder)
  rows <- min(max(640, 2^14 / length(labels)), 2^22 / work)
  count <- min(filled, max(8L, rows %/% ncol(positions)))
  if (work > 2^19 || filled < 2L) {
    return(NULL)
  }
  own <- apply(positions, 2L, function(rows) {
    if (any(rows > 0L)) some_of(rows[rows > 0L], count) else integer(count)
  })
  few <- host_problem(problem, own[sample.int(count), , drop = FALSE])
  # The first turn shuffles nothing.
  size <- min(2048L, 2^18 %/% input_count(encoder))
  turns <- row_blocks(length(labels) + 1L, max(1L, size %/% count))
  losses <- on_device("cpu", unlist(lapply(turns, function(turn) {
    shuffled_losses(ensemble, few, encoder, c(NA, labels)[turn])
  })))
  metrics <- tabular_family(problem$decoder)$report(losses, problem$decoder)
  rise <- metrics[-1L] - metrics[[1L]]
  list2DF(list(predictor = labels[order(-rise)], importance = rise[order(-rise)]))
}

# The problem's `rows` alone, on the CPU. For so few, compiling a GPU's kernels would take longer.
host_problem <- function(problem, rows) {
  taken <- function(x) prim_convert(gather(x, 2L, c(rows)), "cpu")
  list(
    inputs = lapply(problem$inputs, taken),
    targets = list(values = taken(problem$targets$values), rows = problem$targets$rows),
    start = prim_convert(problem$start, "cpu"),
    decoder = problem$decoder,
    positions = matrix(seq_along(rows), nrow(rows))
  )
}

shuffled_losses <- function(ensemble, problem, encoder, labels) {
  own <- problem$positions
  count <- nrow(own)
  again <- function(rows) ag_tensor(own[rep(rows, length(labels)), , drop = FALSE], dtype = "i32")
  positions <- again(seq_len(count))
  others <- again(c(2:count, 1L))
  owners <- list(
    x = c(encoder$owners, character(input_count(encoder) - length(encoder$owners))),
    codes = names(encoder$embedded)
  )
  inputs <- map_named(problem$inputs, function(values, part) {
    is_shuffled <- outer(match(owners[[part]], labels, 0L), seq_along(labels), `==`)
    mask <- gather(ag_tensor(is_shuffled + 0), 2L, rep(seq_along(labels), each = count))
    mixed <- ag_where(mask, picked_rows(values, others), picked_rows(values, positions))
    ag_cast(mixed, dtype_of(values))
  })
  eta <- ensemble_outputs(ensemble, inputs) + problem$start
  targets <- picked_targets(problem$targets, positions)
  losses <- reshape(row_losses(eta, targets, problem$decoder), c(count, length(labels), ncol(own)))
  as.double(ag_sum(losses, along = c(1L, 3L)) / ag_sum(targets$weight)) * length(labels)
}

# For each plain column: a `typical` value, and some `values` with the `shares` of rows below or
# at each. Both keep the column's class.
column_grids <- function(columns, rows) {
  rows <- some_of(rows, 2000L)
  is_plain <- vapply(columns, function(x) !has_columns(x) && column_kind(x) != "other", NA)
  lapply(columns[is_plain], function(x) {
    x <- unname(x[rows])
    plain <- plain_column(x, "")
    present <- which(!is_unusable(plain))
    if (is.double(plain)) {
      sorted <- present[order(plain[present])]
      shares <- c(0.01, 1:19 / 20, 0.99)
      places <- sorted_quantiles(sorted, shares)
      is_new <- !duplicated(plain[places], fromLast = TRUE)
      typical <- x[c(places[11L], 1L)[[1L]]]
      return(list(typical = typical, values = x[places[is_new]], shares = shares[is_new]))
    }
    counts <- tabulate(match(plain, plain)[present], length(plain))
    places <- utils::head(order(-counts), min(30L, sum(counts > 0L)))
    typical <- c(places, 1L)[[1L]]
    places <- places[order(x[places])]
    used <- if (is.factor(x)) droplevels(x[c(typical, places)]) else x[c(typical, places)]
    list(typical = used[1L], values = used[-1L], shares = counts[places] / length(plain))
  })
}
