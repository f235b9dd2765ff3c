# The logs of discrete densities. They are sums of deviances and of what Stirling's formula leaves
# of each factorial (Loader, 2000), which keep their digits for large counts. A count is rounded, so
# its gradient is 0.

# lgamma(x + 1) - x log(x) + x.
factorial_rest <- function(x) {
  if (!is.environment(x)) {
    return(-stats::dgamma(x, x + 1, log = TRUE))
  }
  size <- non_zero(x)
  replaced(stirling_error(size) + 0.5 * log(size) + log_root_two_pi, x == 0, 0)
}

log_poisson <- function(x, mean) -half_deviance(x, mean) - factorial_rest(x)

log_binomial <- function(successes, failures, prob) {
  size <- successes + failures
  factorial_rest(size) -
    factorial_rest(successes) -
    factorial_rest(failures) -
    (half_deviance(successes, size * prob) + half_deviance(failures, size * (1 - prob)))
}

# A count that the parameters make impossible is outside the support too.
on_counts <- function(x, log_density, is_excluded = FALSE, harmless = 0) {
  outside <- x < 0 | x == Inf | is_fractional(x) | is_excluded
  value <- log_density(choice(outside, harmless, round(x)))
  replaced(value, outside | value == -Inf, -Inf)
}

log_dpois <- function(x, lambda) {
  mean <- non_negative(choice(lambda == Inf, 1, lambda))
  replaced(on_counts(x, function(x) log_poisson(x, mean)), lambda == Inf, -Inf)
}

log_dbinom <- function(x, size, prob) {
  size <- as_count(size)
  prob <- proportion(prob)
  on_counts(x, function(x) log_binomial(x, size - x, prob), round(x) > size)
}

log_dgeom <- function(x, prob) {
  prob <- nan_unless(prob, prob > 0 & prob <= 1)
  on_counts(x, function(x) {
    replaced(log(prob) + x * log1p(-choice(prob == 1, 0, prob)), prob == 1 & x > 0, -Inf)
  })
}

negative_binomial_mean <- function(size, prob, mu) {
  check_one_of(is.null(prob), is.null(mu), "prob", "mu", needs_one = TRUE)
  if (is.null(prob)) {
    return(non_negative(mu))
  }
  prob <- nan_unless(prob, prob > 0 & prob <= 1)
  size * ((1 - prob) / prob)
}

# Written as the Poisson density and terms that vanish as `size` grows, so that none cancel.
log_dnbinom <- function(x, size, prob = NULL, mu = NULL) {
  r <- capped(non_zero(non_negative(size)))
  mu <- negative_binomial_mean(r, prob, mu)
  value <- on_counts(x, function(x) {
    excess <- (x - mu) / (r + mu)
    is_low <- excess < -0.5
    ratio <- choice(is_low, (r + x) / (r + mu), 1 + excess)
    shortfall <- choice(is_low, log(ratio) - excess, log1pmx(choice(is_low, 0, excess)))
    log_poisson(x, mu * ratio) +
      (r * shortfall - 0.5 * log1p(x / r) + (stirling_error(r + x) - stirling_error(r)))
  })
  replaced(value, size == 0, choice(x == 0, 0, -Inf))
}

log_dhyper <- function(x, m, n, k) {
  m <- as_count(m)
  n <- as_count(n)
  k <- as_count(nan_unless(k, k <= m + n))
  share <- k / non_zero(m + n)
  log_density <- function(x) {
    log_binomial(x, m - x, share) +
      log_binomial(k - x, n - k + x, share) -
      log_binomial(k, m + n - k, share)
  }
  on_counts(x, log_density, round(x) > m | round(x) > k | k - round(x) > n, at_least(k - n, 0))
}

log_dmultinom <- function(x, size = NULL, prob) {
  x <- round(non_negative(x))
  total <- sum(x)
  if (!is.null(size)) {
    if (!has_tensor(size, total) && isTRUE(size != total)) {
      abort("value", "`size` is %s, but `x` sums to %s.", size, total)
    }
    total <- nan_unless(total, total == size)
  }
  prob <- non_negative(prob)
  value <- factorial_rest(total) + sum(log_poisson(x, total * prob / sum(prob)))
  replaced(value, value == -Inf, -Inf)
}
