# Splits the rows. A fold is a list of the rows to `train` on, and those `held` out to judge it.

# More held-out rows than this in a fold would cost time and tell little more.
most_held_rows <- 4096L

# Also says which folds' nets are `kept` for predictions.
table_folds <- function(count, strata, groups, time) {
  folds <- if (!is.null(time)) {
    folds_by_time(time, groups, count)
  } else if (!is.null(groups)) {
    folds_of(group_folds(groups, count))
  } else {
    require_units(length(strata), "rows")
    # Dealing the rows out in order gives each fold its share of each class, or of each range.
    dealt <- order(strata, sample.int(length(strata)))
    count <- min(count, length(strata))
    turns <- order(ceiling(seq_along(dealt) / count), stats::runif(length(dealt)))
    folds_of(replace(dealt, dealt[turns], rep_len(seq_len(count), length(dealt))), may_add = TRUE)
  }
  is_unjudged <- vapply(folds, function(fold) length(fold$held) == 0L, NA)
  list(folds = folds, kept = if (any(is_unjudged)) which(is_unjudged) else seq_along(folds))
}

require_units <- function(count, units) {
  if (count < 2L) {
    abort("value", "Folds need at least two %s, but the data has %d.", units, count)
  }
}

# With `may_add`, rows that a fold need not hold out are trained on.
folds_of <- function(fold_of_row, may_add = FALSE) {
  rows <- seq_along(fold_of_row)
  lapply(unname(split(rows, fold_of_row)), function(own) {
    held <- some_of(own, most_held_rows)
    list(train = rows[-(if (may_add) held else own)], held = held)
  })
}

# From the largest group down, each turn gives one to every fold, and the turns run to and fro.
group_folds <- function(groups, count) {
  group <- match(groups, unique(groups))
  sizes <- tabulate(group)
  require_units(length(sizes), "groups")
  turns <- seq_len(min(count, length(sizes)))
  dealt <- order(-sizes, sample.int(length(sizes)))
  replace(sizes, dealt, rep_len(c(turns, rev(turns)), length(sizes)))[group]
}

# The later half of the rows is cut into periods, each judged by nets that saw only what came
# before. The nets that predict see everything. A group counts as of its last time.
folds_by_time <- function(time, groups, count) {
  if (!is.null(groups)) {
    time <- stats::ave(time, match(groups, unique(groups)), FUN = max)
  }
  moments <- sort(unique(time))
  require_units(length(moments), "times")
  starts <- sorted_quantiles(sort(time), 0.5 + 0.5 * (seq_len(count) - 1L) / count)
  period <- findInterval(time, unique(pmax(starts, moments[[2L]])))
  judged <- lapply(seq_len(max(period)), function(i) {
    list(train = which(period < i), held = some_of(which(period == i), most_held_rows))
  })
  c(judged, rep(list(list(train = seq_along(time), held = integer())), 2L))
}

# A column for each fold, filled up with 0, at which a gather finds zeros.
held_positions <- function(folds) {
  held <- lapply(folds, `[[`, "held")
  most <- max(lengths(held))
  matrix(unlist(lapply(held, function(rows) c(rows, integer(most - length(rows))))), most)
}

# A column for each fold, of `count` of its training rows in shuffled passes.
drawn_positions <- function(folds, count) {
  vapply(folds, FUN.VALUE = integer(count), function(fold) {
    passes <- seq_len(ceiling(count / length(fold$train)))
    unlist(lapply(passes, function(pass) .Call(C_shuffle, fold$train)))[seq_len(count)]
  })
}
