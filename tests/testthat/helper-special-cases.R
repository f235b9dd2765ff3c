# Cases for R's Math group, the special functions and the rows behind the distributions.

math_cases <- function() {
  wide <- list(rounded(3 * normal(37, 3)))
  positive <- list(between(0.3, 6, 37, 3))
  unit <- list(between(-0.9, 0.9, 37, 3))
  # Away from the steps of rounding, in halves too.
  uneven <- list(round(4 * normal(9, 5)) + sample(c(0.125, 0.375, 0.625, 0.875), 45, TRUE))
  pair <- list(normal(9, 5), normal(9, 5))
  list(
    op_case(function(x) x * (floor(x) + 2 * ceiling(x) + 4 * trunc(x) + round(x)), uneven),
    op_case(function(x) x %% 1.5 + x %/% -0.5, uneven),
    op_case(function(x) 7 %% x, list(matrix(c(2.25, -3.125, 9, 1.25)))),
    op_case(function(x) tan(x), unit),
    op_case(function(x) asin(x), unit),
    op_case(function(x) acos(x), unit),
    op_case(function(x) atan(x), wide),
    op_case(function(x) sinh(x), wide),
    op_case(function(x) asinh(x), wide),
    op_case(function(x) acosh(x), list(between(1.2, 9, 37, 3))),
    op_case(function(x) atanh(x), unit),
    op_case(function(x) cosh(x), wide),
    op_case(function(x) sinpi(x), wide),
    op_case(function(x) cospi(x), wide),
    op_case(function(x) tanpi(x), uneven),
    op_case(function(x) gamma(x), positive),
    op_case(function(x) digamma(x), positive),
    op_case(function(x) trigamma(x), positive),
    op_case(function(x, base) log(x, base), c(positive, list(between(2, 3, 37, 3)))),
    op_case(function(x) ag_erf(x), wide, function(x) 2 * stats::pnorm(sqrt(2) * x) - 1),
    op_case(function(x) ag_erfc(x), wide, function(x) 2 * stats::pnorm(-sqrt(2) * x)),
    op_case(function(y, x) ag_atan2(y, x), pair, atan2),
    op_case(
      function(x) is.finite(x) + 2 * is.infinite(x) + 4 * any(x > 1) + 8 * all(x > 2),
      list(matrix(c(1, NaN, Inf, -Inf))),
      gradient = FALSE
    ),
    op_case(function(x, v) `[<-`(x, x > 0, value = v), list(uneven[[1]], normal(1, 1)))
  )
}

distribution_cases <- function() {
  real <- normal(7, 3)
  positive <- between(0.5, 3, 7, 3)
  unit <- between(0.1, 0.9, 7, 3)
  counts <- matrix(0:20, 7)
  both <- function(code, ...) {
    twin <- code
    environment(twin) <- list2env(tensor_distributions, parent = environment(code))
    op_case(twin, list(...), code)
  }
  list(
    both(function(x, sd) dnorm(x, 1, sd, log = TRUE), real, positive),
    both(function(x) pnorm(x) + pnorm(3 * x, log.p = TRUE), real),
    both(function(x) plogis(x) - plogis(x, log.p = TRUE), real),
    both(function(x) dcauchy(x), real),
    both(function(x) pexp(x, log.p = TRUE), positive),
    both(function(p) qnorm(p), unit),
    both(function(p) qnorm(-p, log.p = TRUE), positive),
    both(function(x) dpois(counts, x, log = TRUE), positive),
    both(function(x) dt(1, x, log = TRUE), positive),
    # The incomplete gamma function runs only on the CPU.
    op_case(
      function(x, shape) {
        tensor_distributions$pgamma(ag_to_device(x, "cpu"), ag_to_device(shape, "cpu"))
      },
      list(positive, 2 * unit),
      stats::pgamma
    )
  )
}
