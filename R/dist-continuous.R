# The logs of continuous densities. Each moves `x` to a harmless point where it is outside the
# support, and then replaces the result, so that the gradient there is 0 and not NaN.

on_real_line <- function(x, log_density) {
  outside <- abs(x) == Inf
  replaced(log_density(choice(outside, 0, x)), outside, -Inf)
}

on_half_line <- function(x, log_density) {
  outside <- x < 0 | x == Inf
  replaced(log_density(choice(outside, 1, x)), outside, -Inf)
}

# For a density that goes as a power `shape - 1` of the distance to an end of its support.
with_end <- function(value, at_end, shape) {
  replaced(value, at_end & shape != 1, choice(shape < 1, Inf, -Inf))
}

with_point_mass <- function(value, cond, at_point) {
  replaced(value, cond, choice(at_point, Inf, -Inf))
}

# From this shape on, the terms of a gamma or beta density cancel enough to need another form.
large_shape <- 16

log_dnorm <- function(x, mean = 0, sd = 1) {
  spread <- non_zero(non_negative(sd))
  value <- on_real_line(x, function(x) {
    -0.5 * ((x - mean) / spread)^2 - (log(spread) + log_root_two_pi)
  })
  with_point_mass(value, sd == 0, x == mean)
}

log_dlnorm <- function(x, meanlog = 0, sdlog = 1) {
  outside <- x <= 0 | x == Inf
  log_x <- log(choice(outside, 1, x))
  replaced(log_dnorm(log_x, meanlog, sdlog) - log_x, outside, -Inf)
}

log_dexp <- function(x, rate = 1) {
  rate <- non_negative(rate)
  on_half_line(x, function(x) log(rate) - rate * x)
}

log_dgamma <- function(x, shape, rate = 1, scale = 1 / rate) {
  check_one_of(missing(rate), missing(scale), "rate", "scale")
  scale <- positive(scale)
  a <- non_zero(non_negative(shape))
  value <- on_half_line(x, function(x) {
    z <- x / scale
    direct <- (a - 1) * log(choice(x == 0, 1 / scale, z)) - z - lgamma(a)
    choice(a > large_shape, log_poisson(at_least(a - 1, 1), z), direct) - log(scale)
  })
  with_point_mass(with_end(value, x == 0, shape), shape == 0, x == 0)
}

log_dchisq <- function(x, df) log_dgamma(x, df / 2, scale = 2)

log_dbeta <- function(x, shape1, shape2) {
  a <- non_zero(non_negative(shape1))
  b <- non_zero(non_negative(shape2))
  outside <- x < 0 | x > 1
  p <- choice(outside, 0.5, x)
  direct <- (a - 1) * log(non_zero(p)) + (b - 1) * log1p(-choice(p == 1, 0, p)) - log_beta(a, b)
  value <- choice(
    a > large_shape & b > large_shape,
    log(at_least(a + b - 1, 1)) + log_binomial(at_least(a - 1, 1), at_least(b - 1, 1), p),
    direct
  )
  value <- replaced(with_end(with_end(value, x == 0, a), x == 1, b), outside, -Inf)
  with_point_mass(value, shape1 == 0 | shape2 == 0, (shape1 == 0 & x == 0) | (shape2 == 0 & x == 1))
}

# Written as the normal density and terms that vanish as `df` grows, so that none cancel.
log_dt <- function(x, df) {
  df <- capped(positive(df))
  half <- df / 2
  peak <- half * log1pmx(1 / df) + (stirling_error(half + 0.5) - stirling_error(half))
  on_real_line(x, function(x) {
    z <- x / sqrt(df)
    growth <- elementwise("log1p_square", x = z)
    is_far <- abs(z) > 0.5
    square <- choice(is_far, 0, x)^2
    fall <- choice(is_far, half * growth, square / 2 + half * log1pmx(square / df))
    peak - log_root_two_pi - fall - growth / 2
  })
}

log_df <- function(x, df1, df2) {
  a <- capped(positive(df1)) / 2
  b <- capped(positive(df2)) / 2
  value <- on_half_line(x, function(x) {
    log_x <- log(non_zero(x))
    logit <- log_x + log(a / b)
    a * log_logistic(logit) + b * log_logistic(-logit) - log_x - log_beta(a, b)
  })
  value <- with_end(replaced(value, x == 0, 0), x == 0, a)
  with_point_mass(value, df1 == Inf & df2 == Inf, x == 1)
}

log_dcauchy <- function(x, location = 0, scale = 1) {
  scale <- positive(scale)
  on_real_line(x, function(x) {
    -elementwise("log1p_square", x = (x - location) / scale) - log(pi * scale)
  })
}

log_dlogis <- function(x, location = 0, scale = 1) {
  scale <- positive(scale)
  on_real_line(x, function(x) {
    z <- (x - location) / scale
    log_logistic(z) + log_logistic(-z) - log(scale)
  })
}

log_dweibull <- function(x, shape, scale = 1) {
  shape <- positive(shape)
  scale <- positive(scale)
  value <- on_half_line(x, function(x) {
    log_z <- log(non_zero(x)) - log(scale)
    log(shape / scale) + (shape - 1) * log_z - choice(x == 0, x / scale, exp(shape * log_z))
  })
  with_end(value, x == 0, shape)
}

log_dunif <- function(x, min = 0, max = 1) {
  outside <- x < min | x > max
  replaced(0 * choice(outside, 0, x) - log(positive(max - min)), outside, -Inf)
}

check_one_of <- function(lacks_first, lacks_second, first, second, needs_one = FALSE) {
  if (lacks_first == lacks_second && (needs_one || !lacks_first)) {
    abort("value", "Give `%s` or `%s`, and not both.", first, second)
  }
}
