skip_if_not_installed("hardhat")
skip_if_not_installed("survival")

table <- withr::with_seed(1, small_table(80))
table$count <- round(table$k / 10)
table$m <- cbind(table$z, table$k)
quick_fit <- function(...) withr::with_seed(1, ag_tabular(..., effort = 0.05, folds = 2))
gaussian <- quick_fit(y ~ u + log(z) + g, table)

test_that("print() and summary() give the three errors", {
  scores <- summary(gaussian)$scores
  expect_identical(scores$model, c("ensemble", "linear", "constant"))
  expect_equal(scores$error[[3]], stats::sd(table$y), tolerance = 0.05)
  expect_equal(scores$gain, 1 - scores$error / scores$error[[3]])
  for (i in 1:3) {
    line <- paste0(scores$model[[i]], " +", format(scores$error, digits = 4)[[i]])
    expect_output(print(gaussian), line)
  }
  expect_output(print(summary(gaussian)), "shuffled:\n  u ")
})

test_that("partial dependence is the mean prediction, and draws no random number", {
  found <- partial_dependence(gaussian, c("u", "g"), table)
  for (name in names(found)) {
    expected <- vapply(seq_along(found[[name]]$values), FUN.VALUE = 0, function(i) {
      mean(predict(gaussian, replace(table, name, found[[name]]$values[i]))$.pred)
    })
    expect_equal(c(found[[name]]$predicted), expected, tolerance = 1e-5)
  }
  seed <- random_state()
  without_rows <- partial_dependence(gaussian)
  expect_identical(random_state(), seed)
  expect_setequal(names(without_rows), c("u", "z", "g"))
  expect_equal(without_rows$u, found$u, tolerance = 0.02)
  expect_refusal(partial_dependence(gaussian, "y"), "value", "`predictors`")
})

fits <- list(
  several = quick_fit(cbind(y, k) ~ u, table),
  binomial = quick_fit(y > 3.5 ~ u + m, table),
  shares = quick_fit(cbind(count, 10 - count) ~ u, table, "binomial"),
  multinomial = quick_fit(cut(k, 10) ~ k + g, table),
  poisson = quick_fit(x = table["u"], y = table$count, family = "poisson", offset = table$z),
  quantile = quick_fit(y ~ u, table, "quantile"),
  weibull = quick_fit(survival::Surv(k, u > 0.2) ~ z, table),
  left = quick_fit(survival::Surv(k, u > 0.2, type = "left") ~ z, table)
)

test_that("every family is summarised and drawn, and leaves the device as it was", {
  withr::local_pdf(NULL, width = 4, height = 4)
  graphics::par(cex = 0.9)
  settings <- c("mfrow", "mar", "oma", "cex", "mgp", "las")
  before <- graphics::par(settings)
  for (fit in fits) {
    expect_output(print(summary(fit)), "constant")
    expect_no_warning(plot(fit, main = "A title", las = 1))
    expect_identical(graphics::par(settings), before)
  }
  expect_no_warning(plot(fits$binomial, 4, data = table))
  expect_refusal(plot(fits$binomial, "dependence"), "value", "needs `data`")
  expect_refusal(plot(fits$left, "calibration"), "value", "no calibration")
  expect_refusal(plot(gaussian, "residuals"), "value", "`which`")
})

test_that("tidy(), glance() and augment() follow broom", {
  expect_identical(tidy.ag_tabular(gaussian)$term[[1]], "u")
  expect_identical(nrow(do.call(rbind, lapply(fits, glance.ag_tabular))), length(fits))
  classes <- tidy.ag_tabular(fits$multinomial, "dependence", predictors = "g")
  expect_equal(c(rowsum(classes$predicted, classes$label)), rep(1, 3))

  augmented <- augment.ag_tabular(gaussian, newdata = table, interval = "prediction")
  expect_named(augmented, c(".pred", ".pred_lower", ".pred_upper", ".resid", names(table)))
  expect_equal(augmented$.resid, table$y - predict(gaussian, table)$.pred)
  added <- function(fit, data = table, ...) {
    setdiff(names(augment.ag_tabular(fit, data, ...)), names(data))
  }
  expect_identical(added(gaussian, table[c("u", "z", "g")]), ".pred")
  expect_identical(added(fits$several), c(".pred_y", ".pred_k", ".resid_y", ".resid_k"))
  expect_identical(added(fits$binomial), c(".pred_class", ".pred_FALSE", ".pred_TRUE"))
  expect_identical(added(fits$shares), ".pred")
  expect_identical(added(fits$poisson, offset = 0), ".pred")
  expect_identical(added(fits$quantile), c(".pred_0.1", ".pred_0.5", ".pred_0.9"))
  expect_identical(added(fits$weibull, eval_time = 50), c(".pred_time", ".pred"))
  expect_refusal(augment.ag_tabular(gaussian), "value", "no training rows")
})

test_that("the dependence on a date keeps to one day of the week", {
  withr::local_seed(1)
  table <- data.frame(day = as.Date("2020-01-01") + sample(900, 200), y = stats::rnorm(200))
  days <- partial_dependence(quick_tabular(y ~ day, table))$day$values
  expect_length(unique(weekdays(days)), 1)
  expect_gt(as.double(diff(range(days))), 800)
})
