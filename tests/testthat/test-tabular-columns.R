skip_if_not_installed("hardhat")
withr::local_seed(1)
d <- small_table(60)

test_that("each kind of column is learnt from", {
  count <- 1500
  moment <- as.POSIXct("2020-01-01", tz = "Asia/Tokyo") + stats::runif(count, 0, 3e7)
  day <- as.Date("2020-01-01") + sample(2000, count, TRUE)
  grade <- ordered(sample(letters, count, TRUE), rev(letters))
  shop <- sample(300, count, TRUE)
  gappy <- replace(stats::rnorm(count), 1:500 * 3, NA)
  u <- stats::rnorm(count)
  cases <- list(
    hour = list(moment, as.POSIXlt(moment)$hour >= 12),
    weekend = list(day, as.POSIXlt(day)$wday %in% c(0, 6)),
    ordered = list(grade, grade > "m"),
    levels = list(sprintf("shop %d", shop), shop %% 2),
    gaps = list(gappy, is.na(gappy)),
    outliers = list(replace(u, 1:4, c(1e300, -1e300, 1e30, Inf)), u > 0),
    tiny = list(u * 1e-200, u > 0),
    logical = list(u > 0, u > 0)
  )
  for (name in names(cases)) {
    x <- data.frame(x = cases[[name]][[1]], constant = 1, nothing = NA)
    y <- cases[[name]][[2]] + stats::rnorm(count, sd = 0.01)
    fit <- quick_tabular(x = x[1:1300, ], y = y[1:1300], effort = 0.1)
    missed <- predict(fit, x[-(1:1300), ])$.pred - y[-(1:1300)]
    expect_lt(mean(abs(missed)), 0.15, label = name)
  }
})

test_that("new rows may have gaps, new levels and outliers, or be none", {
  fit <- quick_tabular(y ~ ., d)
  new <- d[1:3, ]
  warned_once(found <- predict(fit, transform(new, g = "new")), '`g`.*"new"')
  for (value in c(NA, Inf, 1e300)) {
    found <- rbind(found, predict(fit, transform(new, u = value, z = -value)))
  }
  expect_true(all(is.finite(found$.pred)))
  expect_identical(nrow(predict(fit, new[0, ], interval = "prediction")), 0L)
  expect_close(predict(fit, new[2, 4:1])$.pred, predict(fit, d)$.pred[[2]])
  expect_refusal(predict(fit, new[-1]), "value", "lacks the column `u`")
  expect_refusal(predict(fit, transform(new, u = "a")), "type", "`u`")
})

test_that("ids are dropped with a warning, and outcomes that are missing with a message", {
  d$id <- sprintf("row %d", 1:60)
  fit <- warned_once(quick_tabular(y ~ id, d), "`id` has 60 levels")
  expect_equal(predict(fit, d)$.pred, rep(mean(d$y), 60), tolerance = 0.02)
  d$y[1:2] <- NA
  expect_message(fit <- quick_tabular(y ~ u, d, weights = k, groups = g), "Dropped 2")
  expect_identical(fit$rows, 58L)
})

test_that("the least of tables give finite predictions", {
  for (table in list(d[1:2, ], d[1:3, ], transform(d, y = 7))) {
    found <- predict(ag_tabular(y ~ u, table, effort = 0.02), d, interval = "prediction")
    expect_true(all(is.finite(as.matrix(found))))
  }
  expect_equal(found$.pred, rep(7, 60))
  expect_refusal(ag_tabular(y ~ u, d[1, ]), "value", "two rows")
})

test_that("a wide table finds its few useful columns", {
  x <- matrix(stats::rnorm(400 * 300), 400)
  y <- x[, 7] - x[, 200]
  fit <- quick_tabular(x = x[1:300, ], y = y[1:300], effort = 0.001)
  expect_lt(rmse_between(predict(fit, x[-(1:300), ])$.pred, y[-(1:300)]), 0.5)
})

test_that("a small table gets ten folds, and a very wide one five", {
  expect_identical(quick_tabular(mpg ~ ., mtcars, folds = NULL)$folds, 10L)
  x <- withr::with_seed(1, matrix(stats::rnorm(50 * 1001), 50))
  fit <- quick_tabular(x = x, y = x[, 1] + x[, 2], folds = NULL, effort = 0.001)
  expect_identical(fit$folds, 5L)
  expect_true(all(is.finite(predict(fit, x)$.pred)))
})

test_that("tibbles, data.tables, matrices and recipes give what a data frame gives", {
  numbers <- d[c("u", "z", "y")]
  wanted <- predict(quick_tabular(y ~ ., numbers), d)
  expect_same <- function(fit, new = d) expect_identical(predict(fit, new), wanted)
  expect_same(quick_tabular(y ~ ., tibble::as_tibble(numbers)), tibble::as_tibble(d))
  expect_same(quick_tabular(x = as.matrix(d[1:2]), y = d$y), as.matrix(d[2:1]))
  expect_same(quick_tabular(unname(as.matrix(d[1:2])), d$y), unname(as.matrix(d[1:2])))
  expect_named(predict(quick_tabular(cbind(y, k) ~ u, d), d), c(".pred_y", ".pred_k"))
  skip_if_not_installed("data.table")
  expect_same(quick_tabular(y ~ ., data.table::as.data.table(numbers)), data.table::data.table(d))
  skip_if_not_installed("recipes")
  recipe <- recipes::step_log(recipes::recipe(y ~ u + z, d), "z")
  wanted <- predict(quick_tabular(y ~ u + log(z), d), d)
  expect_same(quick_tabular(recipe, d))
})

test_that("a column of F that read.csv() has made logical is still that level", {
  table <- data.frame(sex = rep(c("F", "M"), 30), y = rep(0:1, 30) + 1:60 / 100)
  fit <- quick_tabular(y ~ sex, table)
  expect_identical(predict(fit, utils::read.csv(text = "sex\nF")), predict(fit, table[1, ]))
  written <- ag_read_onnx(ag_write_onnx(fit, withr::local_tempfile()))
  expect_identical(predict(written, data.frame(sex = FALSE)), predict(written, table[1, ]))
})
