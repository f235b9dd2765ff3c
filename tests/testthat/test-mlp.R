skip_if_not_installed("hardhat")

untidy_table <- function(count = 200) {
  table <- data.frame(
    "size (mm)" = stats::runif(count, 1e6, 2e6),
    kind = sample(c("a", "b", NA), count, TRUE),
    `if` = stats::runif(count) < 0.5,
    day = as.Date("2020-01-01") + sample(1000, count, TRUE),
    moment = as.POSIXct("2020-01-01", tz = "UTC") + sample(1e6, count, TRUE),
    constant = 7L,
    nothing = NA,
    grade = factor(
      sample(c("low", "high"), count, TRUE),
      c("low", "high", "unused"),
      ordered = TRUE
    ),
    check.names = FALSE
  )
  table$y <- table[[1]] /
    1e3 +
    500 * (table$kind %in% "a") +
    300 * table$`if` +
    as.numeric(table$day - min(table$day)) / 2
  table[[1]][1:5] <- c(NA, NA, Inf, NaN, NA)
  table
}

test_devices("regression works on an untidy, unscaled table", {
  table <- untidy_table()
  table$y[6:7] <- NA
  expect_message(fit <- ag_mlp(y ~ ., table, epochs = 40), "Dropped 2 of 200 rows")
  new <- untidy_table(60)[-(1:5), ]
  predicted <- predict(fit, new)
  expect_named(predicted, ".pred")
  expect_lt(sqrt(mean((predicted$.pred - new$y)^2)), 0.3 * stats::sd(new$y))
  changed <- tibble::as_tibble(rev(new[names(new) != "y"]))
  changed$constant <- 1e9 + 0.5
  changed$grade <- as.character(changed$grade)
  changed$other <- "ignored"
  expect_identical(predict(fit, changed), predicted)
  expect_identical(nrow(predict(fit, new[0, ])), 0L)
  expect_true(is.finite(
    predict(fit, as.data.frame(lapply(new, function(column) NA), check.names = FALSE))$.pred
  ))
  expect_output(print(fit), "regression of y, from 8 predictors and 198 rows")
})

test_devices("classification gives classes and probabilities, as tidymodels names them", {
  fit <- ag_mlp(iris[1:4], iris$Species, hidden = 16, epochs = 60, learn_rate = 0.01)
  classes <- predict(fit, iris)
  chances <- predict(fit, iris, type = "prob")
  expect_identical(levels(classes$.pred_class), levels(iris$Species))
  expect_gt(mean(classes$.pred_class == iris$Species), 0.93)
  expect_named(chances, paste0(".pred_", levels(iris$Species)))
  expect_equal(rowSums(chances), rep(1, 150))
  expect_identical(max.col(chances, "first"), as.integer(classes$.pred_class))
  expect_refusal(predict(fit, iris, type = "numeric"), "value", "`type`")
})

test_that("outcomes may be several, text or logical, and predictors a matrix or expressions", {
  withr::local_seed(1)
  quick <- function(...) ag_mlp(..., hidden = 4, epochs = 2)
  expect_named(
    predict(quick(cbind(mpg, hp) ~ . - wt, mtcars), mtcars[-c(1, 4, 6)]),
    c(".pred_mpg", ".pred_hp")
  )
  expect_named(predict(quick(mpg + hp ~ wt, mtcars), mtcars), c(".pred_mpg", ".pred_hp"))
  expect_named(
    predict(quick(am == 1 ~ wt * hp, mtcars), mtcars, "prob"),
    c(".pred_FALSE", ".pred_TRUE")
  )
  x <- unname(as.matrix(mtcars[2:4]))
  expect_identical(
    levels(predict(quick(x = x, y = letters[mtcars$gear]), x)$.pred_class),
    c("c", "d", "e")
  )
  degree <- 2
  fit <- quick(log(mpg) ~ poly(wt, degree) + factor(cyl), mtcars)
  expect_equal(predict(fit, mtcars[3:4, ]), predict(fit, mtcars)[3:4, ], tolerance = 1e-6)
  odd <- stats::setNames(mtcars[1:3], c("y", "..1", "a + b"))
  expect_identical(nrow(predict(quick(odd[-1], odd$y), odd)), 32L)
  several <- ag_mlp(cbind(mpg, hp) ~ ., mtcars)
  expect_gt(min(diag(stats::cor(predict(several, mtcars), mtcars[c("mpg", "hp")]))), 0.95)
})

test_that("a large table stops early on held-out rows", {
  fit <- withr::with_seed(1, ag_mlp(mag ~ ., quakes, hidden = 16))
  expect_identical(attr(fit$history, "restored_epoch"), nrow(fit$history) - 20L)
  expect_gt(stats::cor(predict(fit, quakes)$.pred, quakes$mag), 0.85)
})

test_that("unseen levels warn, and what is missing or of another type is named", {
  withr::local_seed(1)
  fit <- ag_mlp(Sepal.Length ~ ., iris, epochs = 2)
  new <- transform(iris[1:2, ], Species = c("setosa", "rosa"))
  expect_warning(predicted <- predict(fit, new), "`Species`.*rosa")
  expect_true(all(is.finite(predicted$.pred)))
  expect_refusal(predict(fit, iris[-2]), "value", "lacks the column `Sepal.Width`")
  expect_refusal(predict(fit, transform(iris, Petal.Width = "wide")), "type", "`Petal.Width`")
  expect_refusal(ag_mlp(Sepal.Length ~ height, iris), "value", "`height`")
  expect_refusal(ag_mlp(Sepal.Length ~ 1, iris), "value", "no predictor")
  expect_refusal(ag_mlp(Species ~ ., droplevels(iris[1:9, ])), "value", "one class")
  expect_refusal(ag_mlp(iris[1:4], 1:3), "shape", "150 rows")
  expect_refusal(ag_mlp(Species ~ ., iris, epoch_count = 2), "value", "ag_fit")
  expect_refusal(ag_mlp(list2DF(list(a = list(1, 2))), 1:2), "type", "`a`")
})

test_devices("a fit opens in another process, without the caller's data", {
  make <- function(bulk) ag_mlp(Species ~ ., iris, hidden = 4, epochs = 2)
  fit <- make(numeric(1e6))
  path <- withr::local_tempfile()
  saveRDS(fit, path, compress = FALSE)
  expect_lt(file.size(path), 1e6)
  found <- in_new_process(
    bquote(stats::predict(readRDS(.(path)), datasets::iris, "prob")),
    no_driver
  )
  expect_equal(found, predict(fit, iris, "prob"), tolerance = 1e-5)
})

test_that("a fit and an engine of each format open whole", {
  for (version in 1:2) {
    saved <- readRDS(test_path("fixtures", sprintf("fitted-%d.rds", version)))
    expect_equal(predict(saved$mlp, iris, "prob")[[1]], saved$chances, tolerance = 1e-5)
    expect_close(predict(saved$engine, 1:3), c(1.2225377, 1.1856513))
    expect_output(print(saved$mlp$history), "2 epochs")
  }
})

test_that("hundreds of levels are embedded, and outliers and weekdays are read", {
  withr::local_seed(1)
  shop <- sample(300, 1500, TRUE)
  table <- data.frame(
    shop = sprintf("shop %d", shop),
    day = as.Date("2020-01-01") + sample(2000, 1500, TRUE),
    u = stats::rnorm(1500)
  )
  y <- shop %% 2 + as.POSIXlt(table$day)$wday %in% c(0, 6) + table$u
  table$u[[1]] <- 1e300
  fit <- ag_mlp(table[1:1300, ], y[1:1300], 16, epochs = 20, batch_size = 100, learn_rate = 0.03)
  expect_lt(mean(abs(predict(fit, table[-(1:1300), ])$.pred - y[-(1:1300)])), 0.3)
  expect_identical(nrow(predict(fit, table[0, ])), 0L)
})

test_that("a small table of noise stops early, at about the base rate", {
  withr::local_seed(1)
  x <- matrix(stats::rnorm(1200 * 10), 1200)
  fit <- ag_mlp(x[1:200, ], rep(c("a", "b"), 100))
  expect_lt(nrow(fit$history), 50)
  expect_lt(-mean(log(as.matrix(predict(fit, x[-(1:200), ], "prob")))), 0.73)
})
