# Steps of inst/shaders/elementwise.def that only other ops and gradients use.

formula_op("if_positive", if_positive(x, value), value = if_positive(x, g))
formula_op("pnorm", pnorm(x), x = g * exp(x * x * -0.5) * 0.3989422804014327)
formula_op("digamma", digamma(x), x = g * polygamma(x, 1))
formula_op("polygamma", polygamma(x, order), x = g * polygamma(x, order + 1))

polygamma <- function(x, order) apply_op(ops$polygamma, list(x = x, order = order))
