skip_if_not_installed("hardhat")

bent_table <- function(count) {
  table <- data.frame(u = stats::runif(count), z = stats::runif(count), noise = stats::rnorm(count))
  table$mean <- sin(8 * table$u) + 2 * (table$z > 0.5) * table$u
  table$y <- table$mean + stats::rnorm(count, sd = 0.1 + 0.1 * (table$mean + 1))
  table
}

test_that("a fit finds what a linear model cannot, and its intervals hold what they say", {
  withr::local_seed(1)
  fit <- ag_tabular(y ~ u + z + noise, bent_table(1500), effort = 0.2, folds = 3)
  new <- bent_table(4000)
  expect_lt(rmse_between(predict(fit, new)$.pred, new$mean), 0.15)
  expect_equal(fit$scores[[1]], rmse_between(predict(fit, new)$.pred, new$y), tolerance = 0.1)
  expect_gt(fit$scores[["linear"]], 2 * fit$scores[["ensemble"]])
  expect_identical(fit$importance$predictor, c("u", "z", "noise"))
  expect_equal(sum(fit$settings$share), 1)
  for (level in c(0.5, 0.8, 0.95)) {
    ends <- predict(fit, new, interval = "prediction", level = level)
    expect_lt(abs(mean(new$y >= ends$.pred_lower & new$y <= ends$.pred_upper) - level), 0.035)
  }
  expect_gt(stats::cor(ends$.pred_upper - ends$.pred_lower, new$mean), 0.7)
})

test_that("50 rows of noise give about the base rate", {
  withr::local_seed(1)
  x <- matrix(stats::rnorm(550 * 10), 550)
  fit <- ag_tabular(x = x[1:50, ], y = rep(c("a", "b"), 25), effort = 0.3)
  expect_lt(-mean(log(as.matrix(predict(fit, x[-(1:50), ], "prob")))), 0.76)
})

test_devices("a fit with every kind of input trains, and leaves the defaults alone", {
  table <- data.frame(u = stats::rnorm(240), id = sprintf("s%d", 1:40))
  table$y <- table$u + 2 * (seq_len(40) %% 2)
  local_defaults("cpu", "f64")
  fit <- quick_tabular(y ~ ., table, device = device, effort = 0.05)
  expect_identical(c(fit$device, ag_default_device(), state$dtype), c(device, "cpu", "f64"))
  expect_lt(fit$scores[["ensemble"]], 0.4 * fit$scores[["constant"]])
  many <- table[rep(1:240, 18), ]
  expect_close(predict(fit, many)$.pred, rep(predict(fit, table)$.pred, 18), 1e-4)
})

test_that("set.seed() repeats a fit, on any number of threads", {
  threads <- ag_threads()
  withr::defer(ag_threads(threads))
  predicted <- function(seed, threads) {
    ag_threads(threads)
    fit <- withr::with_seed(seed, ag_tabular(Species ~ ., iris, effort = 0.05))
    predict(fit, iris, "prob")
  }
  expect_identical(predicted(1, 1), predicted(1, 2))
  expect_false(identical(predicted(1, 1), predicted(2, 1)))
})

test_that("folds part the rows, keep groups together, and never train on the future", {
  withr::local_seed(1)
  for (count in c(2, 7, 100)) {
    classes <- rep_len(c(1, 1, 1, 2), count)
    groups <- c(1, 2, sample(9, count - 2, TRUE))
    time <- c(0, 1, sample(30, count - 2, TRUE))
    for (by in list(NULL, groups)) {
      folds <- table_folds(5, classes, by, NULL)$folds
      expect_identical(sort(unlist(lapply(folds, `[[`, "held"))), seq_len(count))
      for (fold in folds) {
        expect_setequal(fold$train, setdiff(seq_len(count), fold$held))
        expect_length(intersect(by[fold$train], by[fold$held]), 0)
      }
    }
    split <- table_folds(5, classes, NULL, time)
    for (fold in split$folds[-split$kept]) {
      expect_lt(max(time[fold$train]), min(time[fold$held]))
    }
    expect_length(split$folds[[split$kept[[1]]]]$train, count)
  }
  folds <- table_folds(5, classes, NULL, NULL)$folds
  rare <- vapply(folds, function(fold) sum(classes[fold$held] == 2), 0)
  expect_identical(rare, rep(5, 5))
})

test_that("the scores of group and time folds do not flatter", {
  withr::local_seed(1)
  people <- data.frame(person = 1:30, matrix(stats::rnorm(180), 30), y = stats::rnorm(30))
  visits <- people[rep(1:30, each = 10), ]
  gain <- function(fit) fit$scores[["ensemble"]] / fit$scores[["constant"]]
  expect_lt(gain(quick_tabular(y ~ . - person, visits, effort = 0.1)), 0.5)
  fit <- quick_tabular(y ~ ., visits, groups = person, effort = 0.1)
  expect_gt(gain(fit), 0.8)
  expect_identical(nrow(predict(fit, visits[2:7])), 300L)
  visits$day <- as.Date("2020-01-01") + visits$person
  expect_gt(gain(quick_tabular(y ~ . - person - day, visits, time = "day", effort = 0.1)), 0.8)
  expect_refusal(ag_tabular(y ~ X1, visits, groups = rep(1, 300)), "value", "two groups")
})

test_that("a long fit shows its progress, and can be broken off", {
  withr::local_options(cli.progress_show_after = 0, cli.dynamic = FALSE)
  shown <- capture_messages(quick_tabular(mpg ~ ., mtcars, verbose = TRUE))
  expect_match(shown, "Training nets", all = FALSE)
  before <- predict(quick_tabular(mpg ~ ., mtcars), mtcars)
  local_defaults("cpu", "f64")
  expect_error({
    setTimeLimit(elapsed = 0.3, transient = TRUE)
    ag_tabular(mpg ~ ., mtcars, effort = 1000)
  })
  setTimeLimit()
  expect_identical(state$dtype, "f64")
  expect_identical(predict(quick_tabular(mpg ~ ., mtcars), mtcars), before)
})

test_that("a fit holds no training rows, and opens in another process", {
  withr::local_seed(1)
  make <- function(count) {
    table <- bent_table(count)
    fit <- ag_tabular(y ~ log(u) + z, table, effort = 0.001, folds = 2)
    expect_lt(length(serialize(fit, NULL)), 3e5)
    fit
  }
  size <- function(fit) length(serialize(fit[!names(fit) %in% c("ensemble", "curves")], NULL))
  fit <- make(1000)
  expect_identical(size(make(4000)), size(fit))
  path <- withr::local_tempfile()
  saveRDS(fit, path)
  code <- bquote({
    loadNamespace("vulkgrad")
    stats::predict(readRDS(.(path)), data.frame(u = 0.3, z = 0.6))
  })
  expect_identical(in_new_process(code, no_driver), predict(fit, data.frame(u = 0.3, z = 0.6)))
})

test_that("fits of every format open and predict as they did, and a later one is an error", {
  for (format in seq_len(tabular_format)) {
    for (case in readRDS(test_path("fixtures", sprintf("tabular-%d.rds", format)))) {
      found <- expect_silent(do.call(predict, c(list(case$fit, case$new), case$arguments)))
      expect_equal(as.matrix(found), case$predicted, tolerance = 1e-5)
      expect_output(print(case$fit), "200 rows")
    }
  }
  case$fit$format <- 99L
  expect_refusal(predict(case$fit, case$new), "file", "newer version")
})
