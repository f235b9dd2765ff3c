# Distribution functions. Each computes the tail that is asked for, on the scale that is asked for.

# `value` is replaced where `q` is at or beyond an end of the support.
with_certainty <- function(value, below, above, lower.tail, log.p) {
  ends <- if (log.p) c(-Inf, 0) else c(0, 1)
  if (!lower.tail) {
    ends <- rev(ends)
  }
  replaced(replaced(value, below, ends[[1L]]), above, ends[[2L]])
}

from_log <- function(log_tail, log.p) if (log.p) log_tail else exp(log_tail)

from_log_upper <- function(log_upper, lower.tail, log.p) {
  if (!lower.tail) {
    from_log(log_upper, log.p)
  } else if (log.p) {
    log1mexp(log_upper)
  } else {
    -expm1(log_upper)
  }
}

# `lower(z)` is the lower tail of the standard distribution.
symmetric_tail <- function(q, location, scale, lower.tail, log.p, lower) {
  gap <- q - location
  z <- choice(abs(gap) == Inf, 0, gap) / scale
  with_certainty(lower(if (lower.tail) z else -z), gap == -Inf, gap == Inf, lower.tail, log.p)
}

half_line_tail <- function(q, lower.tail, log.p, tail) {
  with_certainty(tail(choice(q <= 0 | q == Inf, 1, q)), q <= 0, q == Inf, lower.tail, log.p)
}

count_tail <- function(q, lower.tail, log.p, tail) {
  count <- floor(choice(q < 0 | q == Inf, 0, q) + 1e-7)
  with_certainty(tail(count), q < 0, q == Inf, lower.tail, log.p)
}

tensor_pnorm <- function(q, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
  value <- symmetric_tail(q, mean, non_zero(non_negative(sd)), lower.tail, log.p, function(z) {
    elementwise(if (log.p) "log_pnorm" else "pnorm", x = z)
  })
  if (is_never(sd == 0)) {
    return(value)
  }
  with_certainty(value, sd == 0 & q < mean, sd == 0 & q >= mean, lower.tail, log.p)
}

tensor_plnorm <- function(q, meanlog = 0, sdlog = 1, lower.tail = TRUE, log.p = FALSE) {
  half_line_tail(q, lower.tail, log.p, function(q) {
    tensor_pnorm(log(q), meanlog, sdlog, lower.tail, log.p)
  })
}

tensor_plogis <- function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  symmetric_tail(q, location, positive(scale), lower.tail, log.p, function(z) {
    elementwise(if (log.p) "log_logistic" else "logistic", x = z)
  })
}

# A symmetric lower tail at `z`, from the log of the smaller tail at `abs(z)`.
from_smaller_tail <- function(z, log_smaller, log.p) {
  smaller <- log_smaller(choice(z > 0, z, -z))
  choice(z > 0, from_log_upper(smaller, TRUE, log.p), from_log(smaller, log.p))
}

tensor_pcauchy <- function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  symmetric_tail(q, location, positive(scale), lower.tail, log.p, function(z) {
    from_smaller_tail(z, function(size) log(elementwise("atan2", A = 1, B = size) / pi), log.p)
  })
}

tensor_pt <- function(q, df, lower.tail = TRUE, log.p = FALSE) {
  df <- capped(positive(df))
  symmetric_tail(q, 0, 1, lower.tail, log.p, function(z) {
    # The incomplete beta function has a cusp at 0, so Taylor's series serves there.
    is_central <- abs(z) < 1e-4 * sqrt(df / (1 + df))
    outer <- from_smaller_tail(choice(is_central, 1, z), log.p = log.p, function(size) {
      log_beta_tail(log(df) - 2 * log(size), df / 2, 0.5, TRUE) - log(2)
    })
    z <- choice(is_central, z, 0)
    central <- 0.5 + exp(log_dt(0, df)) * z * (1 - (1 + 1 / df) / 6 * z^2)
    choice(is_central, if (log.p) log(central) else central, outer)
  })
}

tensor_pexp <- function(q, rate = 1, lower.tail = TRUE, log.p = FALSE) {
  half_line_tail(q, lower.tail, log.p, function(q) {
    from_log_upper(-q * non_negative(rate), lower.tail, log.p)
  })
}

tensor_pweibull <- function(q, shape, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  half_line_tail(q, lower.tail, log.p, function(q) {
    from_log_upper(-exp(positive(shape) * log(q / positive(scale))), lower.tail, log.p)
  })
}

tensor_punif <- function(q, min = 0, max = 1, lower.tail = TRUE, log.p = FALSE) {
  width <- non_zero(non_negative(max - min))
  inside <- choice(q <= min | q >= max, min + width / 2, q)
  share <- (if (lower.tail) inside - min else max - inside) / width
  share <- choice(max == min, 0.5, share)
  with_certainty(if (log.p) log(share) else share, q <= min, q >= max, lower.tail, log.p)
}

tensor_pgeom <- function(q, prob, lower.tail = TRUE, log.p = FALSE) {
  prob <- nan_unless(prob, prob > 0 & prob <= 1)
  count_tail(q, lower.tail, log.p, function(count) {
    log_upper <- (count + 1) * log1p(-choice(prob == 1, 0.5, prob))
    value <- from_log_upper(log_upper, lower.tail, log.p)
    with_certainty(value, FALSE, prob == 1, lower.tail, log.p)
  })
}

tensor_pgamma <- function(q, shape, rate = 1, scale = 1 / rate, lower.tail = TRUE, log.p = FALSE) {
  check_one_of(missing(rate), missing(scale), "rate", "scale")
  half_line_tail(q, lower.tail, log.p, function(q) {
    log_tail <- log_gamma_tail(q / positive(scale), non_zero(shape), lower.tail)
    with_certainty(from_log(log_tail, log.p), FALSE, shape == 0, lower.tail, log.p)
  })
}

tensor_pchisq <- function(q, df, lower.tail = TRUE, log.p = FALSE) {
  tensor_pgamma(q, df / 2, scale = 2, lower.tail = lower.tail, log.p = log.p)
}

tensor_ppois <- function(q, lambda, lower.tail = TRUE, log.p = FALSE) {
  count_tail(q, lower.tail, log.p, function(count) {
    tensor_pgamma(non_negative(lambda), count + 1, lower.tail = !lower.tail, log.p = log.p)
  })
}

tensor_pbeta <- function(q, shape1, shape2, lower.tail = TRUE, log.p = FALSE) {
  p <- choice(q <= 0 | q >= 1, 0.5, q)
  log_tail <- log_beta_tail(log(p) - log1p(-p), non_zero(shape1), non_zero(shape2), lower.tail)
  value <- with_certainty(from_log(log_tail, log.p), shape2 == 0, shape1 == 0, lower.tail, log.p)
  value <- replaced(value, shape1 == 0 & shape2 == 0, from_log(log(0.5), log.p))
  with_certainty(value, q <= 0, q >= 1, lower.tail, log.p)
}

tensor_pf <- function(q, df1, df2, lower.tail = TRUE, log.p = FALSE) {
  a <- capped(positive(df1)) / 2
  b <- capped(positive(df2)) / 2
  half_line_tail(q, lower.tail, log.p, function(q) {
    from_log(log_beta_tail(log(q) + log(a / b), a, b, lower.tail), log.p)
  })
}

tensor_pbinom <- function(q, size, prob, lower.tail = TRUE, log.p = FALSE) {
  size <- as_count(size)
  count_tail(q, lower.tail, log.p, function(count) {
    failures <- at_least(size - count, 1)
    value <- tensor_pbeta(proportion(prob), count + 1, failures, !lower.tail, log.p)
    with_certainty(value, FALSE, count >= size, lower.tail, log.p)
  })
}

tensor_pnbinom <- function(q, size, prob = NULL, mu = NULL, lower.tail = TRUE, log.p = FALSE) {
  r <- capped(non_zero(non_negative(size)))
  mu <- negative_binomial_mean(r, prob, mu)
  count_tail(q, lower.tail, log.p, function(count) {
    log_tail <- log_beta_tail(log(r) - log(non_zero(mu)), r, count + 1, lower.tail)
    with_certainty(from_log(log_tail, log.p), FALSE, size == 0 | mu == 0, lower.tail, log.p)
  })
}
