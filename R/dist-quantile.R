# Quantile functions.

# The log of the lower tail's probability. With `!lower.tail` in its place, that of the upper.
log_lower_tail <- function(p, lower.tail, log.p) {
  p <- if (log.p) nan_unless(p, p <= 0) else proportion(p)
  if (lower.tail) {
    if (log.p) p else log(p)
  } else {
    if (log.p) log1mexp(p) else log1p(-p)
  }
}

lower_tail <- function(p, lower.tail, log.p) {
  if (log.p) {
    from_log_upper(nan_unless(p, p <= 0), !lower.tail, FALSE)
  } else if (lower.tail) {
    proportion(p)
  } else {
    1 - proportion(p)
  }
}

# An infinite quantile stays so whatever the scale, and has no gradient in that.
located <- function(z, location, scale) {
  is_end <- abs(z) == Inf
  replaced(location + non_negative(scale) * choice(is_end, 0, z), is_end, z)
}

tensor_qnorm <- function(p, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
  z <- if (is.environment(p)) {
    apply_op(if (log.p) ops$qnorm_of_log else ops$qnorm, list(p = p))
  } else {
    suppressWarnings(stats::qnorm(p, log.p = log.p))
  }
  located(if (lower.tail) z else -z, mean, sd)
}

tensor_qlnorm <- function(p, meanlog = 0, sdlog = 1, lower.tail = TRUE, log.p = FALSE) {
  exp(tensor_qnorm(p, meanlog, sdlog, lower.tail, log.p))
}

tensor_qlogis <- function(p, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  z <- log_lower_tail(p, lower.tail, log.p) - log_lower_tail(p, !lower.tail, log.p)
  located(z, location, scale)
}

tensor_qcauchy <- function(p, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  lower <- lower_tail(p, lower.tail, log.p)
  smaller <- choice(lower > 0.5, lower_tail(p, !lower.tail, log.p), lower)
  located(choice(lower > 0.5, 1, -1) * cospi(smaller) / abs(sinpi(smaller)), location, scale)
}

tensor_qexp <- function(p, rate = 1, lower.tail = TRUE, log.p = FALSE) {
  located(-log_lower_tail(p, !lower.tail, log.p), 0, 1 / rate)
}

tensor_qweibull <- function(p, shape, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  log_z <- located(log(-log_lower_tail(p, !lower.tail, log.p)), 0, 1 / positive(shape))
  positive(scale) * exp(log_z)
}

tensor_qunif <- function(p, min = 0, max = 1, lower.tail = TRUE, log.p = FALSE) {
  min + non_negative(max - min) * lower_tail(p, lower.tail, log.p)
}
