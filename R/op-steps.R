# Elementwise rows that only other ops, gradients and the distributions use.

formula_op("if_positive", if_positive(x, value), value = if_positive(x, g))
formula_op("pnorm", pnorm(x), x = g * exp(x * x * -0.5) * 0.3989422804014327)
formula_op("polygamma", polygamma(x, order), x = g * polygamma(x, order + 1))

polygamma <- function(x, order) apply_op(ops$polygamma, list(x = x, order = order))

formula_op("stirling_error", stirling_error(x, order), x = g * stirling_error(x, order + 1))
formula_op("log1pmx", log1pmx(x), x = -g * (x / (1 + x)))

# dnorm(x) / pnorm(x). Its form for the lower tail would cancel in the upper.
formula_op(
  "inverse_mills",
  where(x < 0, pnorm_excess(x) - x, exp(x * x * -0.5) * 0.3989422804014327 / pnorm(x)),
  x = -g * y * pnorm_excess(x)
)
composed_op("pnorm_excess", pnorm_excess(x), x = g * (1 - y * inverse_mills(x)))
composed_op("log_pnorm", log_pnorm(x), x = g * inverse_mills(x))
formula_op(
  "qnorm",
  normal_quantile(p - 0.5, log(minimum(p, 1 - p))),
  p = g * exp(y * y * 0.5) * 2.5066282746310002
)
composed_op(
  "qnorm_of_log",
  normal_quantile(exp(p) - 0.5, minimum(p, log(-expm1(p)))),
  p = g / inverse_mills(y)
)

# Unlike that of sigmoid(), these gradients keep their digits in both tails.
composed_op("logistic", sigmoid(x), x = g * y * logistic(-x))
composed_op("log_logistic", minimum(x, 0) - log1p(exp(-abs(x))), x = g * logistic(-x))

# log(1 - exp(x)).
formula_op(
  "log1mexp",
  where(x > -0.7, log(-expm1(x)), log1p(-exp(x))),
  x = g * exp(x) / expm1(x)
)

# log(1 + x^2), where the square may overflow.
formula_op(
  "log1p_square",
  where(abs(x) > 1e9, 2 * log(abs(x)), log1p(x * x)),
  x = g * (2 * (x / maximum(abs(x), 1)) / (1 / maximum(abs(x), 1) + x * (x / maximum(abs(x), 1))))
)

# x log(x / m) + m - x, whose terms cancel near x = m.
formula_op(
  "half_deviance",
  where(
    x == 0,
    m,
    where(abs(m - x) < 0.5 * x, -x * log1pmx((m - x) / x), x * log(x / m) + (m - x))
  ),
  x = g * log((x + (x == 0)) / (m + (m == 0))),
  m = g * (1 - x / (m + (m == 0)))
)

formula_op("nan_unless", where(valid, x, NaN), x = g)
formula_op("replaced", where(is_nan(x), x, where(cond, fill, x)), x = where(cond, 0, g))
