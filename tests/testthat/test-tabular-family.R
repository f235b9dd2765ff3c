skip_if_not_installed("hardhat")
withr::local_seed(1)
d <- linear_table(2000)
new <- linear_table(200)

link_of <- function(fit, ...) predict(fit, new, "link", ...)[[1]]

# The effects have a spread of 0.6, and the reference's own error is about 0.05.
expect_like_reference <- function(fit, reference, type = "link") {
  testthat::expect_lt(rmse_between(link_of(fit), stats::predict(reference, new, type = type)), 0.08)
}

test_that("a Gaussian fit is like lm(), and so are its scores and intervals", {
  d$y <- 100 + d$eta + d$exposure + stats::rnorm(2000, sd = 0.7)
  formula <- y ~ u + z + g + offset(exposure)
  fit <- quick_tabular(formula, d)
  reference <- stats::lm(formula, d)
  expect_like_reference(fit, reference, "response")
  expect_equal(fit$scores[["linear"]], stats::sigma(reference), tolerance = 0.01)
  expect_equal(fit$scores[["constant"]], stats::sd(d$y - d$exposure), tolerance = 0.01)
  found <- as.matrix(predict(fit, new, interval = "prediction", level = 0.8))
  wanted <- stats::predict(reference, new, interval = "prediction", level = 0.8)
  expect_lt(rmse_between(found, wanted), 0.1)
})

test_that("two classes, shares and counts of successes are like glm()", {
  d$hits <- stats::rbinom(2000, 6, stats::plogis(d$eta + log(d$exposure)))
  d$misses <- 6 - d$hits
  formula <- cbind(hits, misses) ~ u + z + g + offset(log(exposure))
  reference <- stats::glm(formula, stats::binomial, d)
  expect_like_reference(quick_tabular(formula, d, stats::binomial), reference)
  shares <- stats::update(formula, hits / 6 ~ .)
  expect_like_reference(quick_tabular(shares, d, "binomial"), reference)
  d$y <- stats::rbinom(2000, 1, stats::plogis(d$eta))
  fit <- quick_tabular(y ~ u + z + g, d, "binomial")
  reference <- stats::glm(y ~ u + z + g, stats::binomial, d)
  wanted <- stats::predict(reference, new, type = "response")
  expect_lt(rmse_between(predict(fit, new, "prob")$.pred_1, wanted), 0.03)
  expect_equal(fit$scores[["linear"]], reference$deviance / 4000, tolerance = 0.01)
})

test_that("several classes have the probabilities that they were drawn from", {
  chances <- function(table) proportions(exp(cbind(0, 2 * table$eta, -table$u)), 1)
  d$y <- factor(apply(chances(d), 1, function(p) sample(3, 1, prob = p)), 1:4, letters[1:4])
  fit <- quick_tabular(y ~ u + z + g, d)
  found <- predict(fit, new, "prob")
  expect_named(found, paste0(".pred_", letters[1:4]))
  expect_lt(rmse_between(as.matrix(found), cbind(chances(new), 0)), 0.035)
  expect_identical(predict(fit, new)$.pred_class, factor(letters[max.col(found)], letters[1:4]))
})

test_that("counts are like glm(), however the offset is given", {
  d$y <- stats::rpois(2000, exp(d$eta) * d$exposure)
  formula <- y ~ u + z + g + offset(log(exposure))
  reference <- stats::glm(formula, stats::poisson, d)
  fit <- quick_tabular(formula, d, stats::poisson())
  expect_like_reference(fit, reference)
  expect_equal(fit$scores[["linear"]], reference$deviance / 2000, tolerance = 0.02)
  expect_equal(predict(fit, new)$.pred, exp(link_of(fit)))
  named <- quick_tabular(y ~ u + z + g, d, "poisson", offset = log(exposure))
  expect_equal(link_of(named), link_of(fit))
  apart <- quick_tabular(x = d[1:3], y = d$y, family = "poisson", offset = log(d$exposure))
  expect_equal(link_of(apart, offset = log(new$exposure)), link_of(fit))
  expect_refusal(predict(apart, new), "value", "needs `offset`")
  expect_refusal(predict(fit, new, offset = 1), "value", "takes none")
  ends <- predict(fit, new, interval = "prediction", level = 0.9)
  mean <- exp(new$eta) * new$exposure
  inside <- stats::ppois(ends$.pred_upper, mean) - stats::ppois(ends$.pred_lower - 1, mean)
  expect_equal(mean(inside), 0.925, tolerance = 0.03)
})

test_that("a negative binomial is like glm.nb(), with its size", {
  skip_if_not_installed("MASS")
  d$y <- stats::rnbinom(2000, 3, mu = 4 * exp(d$eta) * d$exposure)
  formula <- y ~ u + z + g + offset(log(exposure))
  reference <- MASS::glm.nb(formula, d)
  fit <- quick_tabular(formula, d, "negative_binomial")
  expect_like_reference(fit, reference)
  expect_equal(fit$decoder$size, reference$theta, tolerance = 0.05)
  expect_equal(fit$scores[["linear"]], -reference$twologlik / 4000, tolerance = 0.005)
  fit <- quick_tabular(formula, d, MASS::negative.binomial(2))
  expect_like_reference(fit, reference)
  expect_identical(fit$decoder$size, 2)
})

test_that("a gamma is like glm(), with its shape", {
  d$y <- stats::rgamma(2000, 4, 4 / (1e6 * exp(d$eta) * d$exposure))
  formula <- y ~ u + z + g + offset(log(exposure))
  reference <- stats::glm(formula, stats::Gamma("log"), d)
  fit <- quick_tabular(formula, d, stats::Gamma("log"))
  expect_like_reference(fit, reference)
  expect_equal(1 / fit$decoder$shape, summary(reference)$dispersion, tolerance = 0.05)
})

test_that("quantiles follow a changing spread, and never cross", {
  d$y <- d$eta + (0.2 + d$z) * stats::rnorm(2000)
  shares <- c(0.1, 0.5, 0.51, 0.9)
  fit <- quick_tabular(y ~ u + z + g, d, quantiles = rev(shares))
  found <- as.matrix(predict(fit, new))
  expect_identical(colnames(found), paste0(".pred_", shares))
  expect_lt(rmse_between(found, new$eta + outer(0.2 + new$z, stats::qnorm(shares))), 0.12)
  far <- as.matrix(predict(fit, transform(new, u = 50 * u, z = 30 * (z - 0.5))))
  expect_false(any(apply(rbind(found, far), 1, is.unsorted)))
})

test_that("censored times are like survreg(), for each distribution and kind of censoring", {
  skip_if_not_installed("survival")
  kinds <- list(
    weibull = function(time, limit) survival::Surv(pmin(time, limit), time <= limit),
    lognormal = function(time, limit) survival::Surv(pmax(time, 6), time >= 6, type = "left"),
    loglogistic = function(time, limit) {
      from <- 4 * floor(pmin(time, limit) / 4)
      to <- ifelse(time > limit, NA, from + 4)
      survival::Surv(replace(from, from == 0, NA), to, type = "interval2")
    }
  )
  for (family in names(kinds)) {
    time <- survival::rsurvreg(2000, 2.5 + d$eta + d$exposure / 5, 0.5, family)
    d$y <- kinds[[family]](time, 4 * sample(2:15, 2000, TRUE))
    formula <- y ~ u + z + g + offset(exposure / 5)
    reference <- survival::survreg(formula, d, dist = family)
    fit <- quick_tabular(formula, d, family)
    # survreg() leaves the offset out of what it predicts for new rows.
    link <- c(stats::model.matrix(~ u + z + g, new) %*% stats::coef(reference)) + new$exposure / 5
    expect_lt(rmse_between(link_of(fit), link), 0.08)
    expect_equal(fit$decoder$scale, reference$scale, tolerance = 0.04)
    expect_equal(fit$scores[["linear"]], -reference$loglik[[2]] / 2000, tolerance = 0.01)
    times <- predict(fit, new[1, ], interval = "prediction", level = 0.8)
    wanted <- survival::qsurvreg(c(0.5, 0.1, 0.9), link_of(fit)[[1]], fit$decoder$scale, family)
    expect_equal(unlist(times, use.names = FALSE), wanted, tolerance = 1e-5)
    alive <- predict(fit, new[1, ], "survival", eval_time = wanted)$.pred[[1]]$.pred_survival
    expect_equal(alive, c(0.5, 0.9, 0.1), tolerance = 1e-5)
  }
})

test_that("weights count as in lm(), and a weight of 0 as no row", {
  d$w <- rep(c(9, 1), 1000)
  d$y <- d$eta + ifelse(d$w == 9, 0, 1) + stats::rnorm(2000, sd = 0.3)
  fit <- quick_tabular(y ~ . - eta - exposure, d, weights = w)
  expect_identical(fit$predictors, c("u", "z", "g"))
  expect_like_reference(fit, stats::lm(y ~ u + z + g, d, weights = w), "response")
  few <- d[1:100, ]
  expect_identical(
    link_of(quick_tabular(y ~ u, few, weights = as.numeric(w == 9))),
    link_of(quick_tabular(y ~ u, few[few$w == 9, ]))
  )
  expect_refusal(ag_tabular(y ~ u, few, weights = -w), "value", "negative")
  expect_refusal(ag_tabular(y ~ u, few, weights = replace(w, 3, NA)), "value", "row 3")
  expect_refusal(ag_tabular(y ~ u, few, weights = 1:3), "shape", "3 values")
})

test_that("an outcome that does not suit the family is refused", {
  expect_refusal(ag_tabular(u ~ z, d, "poisson"), "value", "not negative")
  expect_refusal(ag_tabular(u ~ z, d, "gamma"), "value", "positive")
  expect_refusal(ag_tabular(u ~ z, d, "binomial"), "value", "from 0 to 1")
  expect_refusal(ag_tabular(g ~ z, d, "gaussian"), "type", "3 classes")
  expect_refusal(ag_tabular(u ~ z, d, "weibull"), "type", "does not suit")
  expect_refusal(ag_tabular(u ~ z, d, "tweedie"), "value", "`family`")
  expect_refusal(ag_tabular(u ~ z, d, quantiles = 1), "value", "`quantiles`")
  expect_refusal(ag_tabular(g ~ offset(z) + u, d), "value", "offset")
  expect_refusal(ag_tabular(z ~ offset(u) + g, d, stats::Gamma()), "value", "inverse link")
})

test_that("intervals count each row once, whatever its weight, and keep common zeros", {
  withr::local_seed(1)
  rows <- function(count) {
    table <- data.frame(u = stats::rnorm(count), exposure = sample(c(1, 100), count, TRUE))
    table$rate <- stats::rpois(count, table$exposure * exp(0.3 * table$u)) / table$exposure
    table$count <- stats::rnbinom(count, 3, mu = exp(1 + 1.5 * table$u))
    table
  }
  train <- rows(2000)
  new <- rows(4000)
  fit <- quick_tabular(rate ~ u, train, weights = "exposure", family = "poisson")
  ends <- predict(fit, new, interval = "prediction", level = 0.9)
  expect_gt(mean(new$rate >= ends$.pred_lower & new$rate <= ends$.pred_upper), 0.86)
  fit <- quick_tabular(count ~ u, train, family = "negative_binomial")
  ends <- predict(fit, new, interval = "prediction", level = 0.9)
  expect_lt(max(tapply(new$count < ends$.pred_lower, cut(rank(new$u), 8), mean)), 0.12)
})

test_that("with folds in time, the predictions of a trend add up to its counts", {
  for (seed in 1:3) {
    withr::local_seed(seed)
    table <- data.frame(day = 1:1500, u = stats::rnorm(1500))
    table$y <- stats::rpois(1500, exp(1 + 0.3 * table$u + table$day / 1500))
    fit <- quick_tabular(y ~ u + day, table, family = "poisson", time = "day")
    expect_equal(sum(predict(fit, table)$.pred), sum(table$y), tolerance = 0.025)
  }
  expect_refusal(stats::residuals(fit), "value", "no training rows")
})
