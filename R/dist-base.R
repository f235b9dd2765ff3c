# Base R's special functions that are not generic.

# Stirling's formula three times over, with its large terms cancelled by hand.
log_beta <- function(a, b) {
  if (!has_tensor(a, b)) {
    return(lbeta(a, b))
  }
  log_root_two_pi -
    ((a - 0.5) * log1p(b / a) + (b - 0.5) * log1p(a / b) + 0.5 * log(a + b)) +
    (stirling_error(a) + stirling_error(b) - stirling_error(a + b))
}

tensor_lbeta <- function(a, b) {
  ordinary <- function(x) non_negative(choice(x == 0 | x == Inf, 1, x))
  value <- replaced(log_beta(ordinary(a), ordinary(b)), a == Inf | b == Inf, -Inf)
  replaced(value, a == 0 | b == 0, Inf)
}

tensor_beta <- function(a, b) exp(tensor_lbeta(a, b))

# choose(n, k) is `factor * exp(log_size)` for any real `n`. The factor holds the signs and the
# zeros, so that the gradient is right at those too.
binomial_coefficient <- function(n, k) {
  k <- at_least(round(k), 0)
  top <- choice(n < 0, k - n - 1, n)
  is_short <- top < k - 0.5 & n >= 0
  log_size <- log_beta(choice(is_short, top + 1, top - k + 1), choice(is_short, k - top, k + 1))
  list(
    log_size = choice(is_short, log_size - log(pi), -log_size - log1p(top)),
    factor = choice(is_short, sinpi(k - top), choice(n < 0, cospi(k), 1))
  )
}

tensor_lchoose <- function(n, k) {
  parts <- binomial_coefficient(n, k)
  value <- parts$log_size + log(abs(non_zero(parts$factor)))
  replaced(replaced(value, round(k) == 0, 0), round(k) < 0 | parts$factor == 0, -Inf)
}

tensor_choose <- function(n, k) {
  parts <- binomial_coefficient(n, k)
  value <- parts$factor * exp(parts$log_size)
  # A whole number is rounded, as in R, but keeps its gradient.
  fixed <- prim_convert(value)
  value <- value + ag_where(n == round(n) & is.finite(fixed), round(fixed) - fixed, 0)
  replaced(value, round(k) <= 0, round(k) == 0)
}

tensor_factorial <- function(x) gamma(x + 1)

tensor_lfactorial <- function(x) lgamma(x + 1)

tensor_psigamma <- function(x, deriv = 0) polygamma(x, round(deriv))

tensor_atan2 <- function(y, x) ag_atan2(y, x)
