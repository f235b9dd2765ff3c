# Prediction intervals, from the errors on the held-out rows. An error is divided by the family's
# spread, and by how large such errors were for predictions of about that size.

error_shares <- c(0, stats::plogis(seq(-8, 8, length.out = 161L)), 1)

# For one outcome: the `size` of errors `at` some predictions, their `quantiles` once divided by
# that, and the `count` of rows behind these.
error_summary <- function(predicted, observed, decoder) {
  spread <- tabular_family(decoder)$spread(predicted, decoder)
  errors <- (observed - predicted) / pmax(spread, 1e-300)
  bins <- equal_bins(predicted, min(10L, max(1L, length(errors) %/% 100L)))
  overall <- max(mean(abs(errors)), 1e-300)
  # Each bin is drawn towards the whole, as if by 30 rows.
  sums <- rowsum(cbind(abs(errors), 1, predicted), bins)
  summary <- list(
    at = unname(sums[, 3L] / sums[, 2L]),
    size = unname((sums[, 1L] + 30 * overall) / (sums[, 2L] + 30))
  )
  scaled <- errors / error_size(summary, predicted)
  quantiles <- weighted_quantiles(scaled, rep(1, length(scaled)), error_shares)
  c(summary, list(quantiles = quantiles, count = length(errors)))
}

# Equal values share a bin.
equal_bins <- function(x, count) {
  findInterval(x, unique(sorted_quantiles(sort(x), seq_len(count - 1L) / count)))
}

error_size <- function(summary, predicted) {
  if (length(summary$at) == 1L) {
    return(summary$size)
  }
  stats::approx(summary$at, summary$size, predicted, rule = 2L, ties = mean)$y
}

# A matrix of the lower and the upper ends.
interval_ends <- function(predicted, summary, level, decoder) {
  # A new row is one more among the held-out ones.
  tail <- max(0, ((1 - level) / 2 * (summary$count + 1) - 0.5) / summary$count)
  errors <- stats::approx(error_shares, summary$quantiles, c(tail, 1 - tail))$y
  spread <- tabular_family(decoder)$spread(predicted, decoder) * error_size(summary, predicted)
  ends <- cbind(predicted + spread * errors[[1L]], predicted + spread * errors[[2L]])
  if (decoder$family != "gaussian") {
    ends <- pmax(ends, 0)
  }
  if (isTRUE(decoder$is_whole)) {
    ends[, 2L] <- floor(ends[, 2L])
    # Rounding up would leave out all the zeros as soon as the end is positive.
    ends[, 1L] <- pmin(floor(ends[, 1L] + 0.5), ends[, 2L])
  }
  ends
}
