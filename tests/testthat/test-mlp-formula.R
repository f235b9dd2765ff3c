skip_if_not_installed("hardhat")
withr::local_seed(1)
d <- small_table()
new <- small_table(5)

test_that("a formula uses the variables that terms() finds, in the same order", {
  formulas <- c(
    y ~ ., y ~ . - u, y ~ z + . - (k + g), y ~ .^2 - u, y ~ u * z - u, y ~ u * z - u:z - u,
    y ~ -1 + g / u, y ~ (. - k):g, y ~ log(k) + . - k + 0, y ~ u - u + z + u, y ~ u %in% g + k - k,
    y ~ (u + z + k)^2 - k - z:k - k:u, y ~ . * g - ., y ~ -u + z, y ~ poly(u, 2):g
  )
  for (formula in formulas) {
    uses <- attr(stats::terms(formula, data = d), "factors")
    expect_identical(
      formula_design(formula[[3]], setdiff(names(d), "y"))$variables,
      rownames(uses)[rowSums(uses) > 0],
      label = deparse1(formula)
    )
  }
  warned_once(quick_mlp(y ~ z + (1 | u), d), "not a grouping", "value")
  expect_refusal(quick_mlp(y ~ "u", d), "value", "without quotes")
  expect_refusal(quick_mlp(y ~ u, d, y = d$z), "value", "`formula` and `data`, or")
})

test_that("an offset is subtracted for training and added to predictions", {
  rest <- mlp_values(quick_mlp(I(y - k) ~ u, d), new)
  formulas <- c(
    y ~ u + offset(k), y ~ stats::offset(k) + u, y ~ . - k - z - g + offset(k),
    y ~ (u + offset(k / 4)) + offset(0.75 * k)
  )
  for (formula in formulas) {
    fit <- expect_silent(quick_mlp(formula, d))
    expect_equal(mlp_values(fit, new), rest + new$k, tolerance = 1e-6)
  }
  both <- quick_mlp(cbind(y - k, z - u) ~ g, d)
  fit <- quick_mlp(cbind(y, z) ~ g + offset(cbind(k, u)), d)
  expect_equal(mlp_values(fit, new), mlp_values(both, new) + cbind(new$k, new$u))
})

test_that("an offset that is absent or cannot be used is named", {
  d$k[2] <- new$k[3] <- NA
  expect_message(fit <- quick_mlp(y ~ u + offset(k), d), "1 of 40", class = "vulkgrad_message")
  expect_identical(which(is.na(warned_once(mlp_values(fit, new), "row 3.*offset"))), 3L)
  expect_refusal(predict(fit, new["u"]), "value", "lacks the column `k`")
  expect_refusal(quick_mlp(g ~ u + offset(z), d), "value", "numeric outcome")
  expect_refusal(quick_mlp(y ~ u + offset(g), d), "type", "must be numbers")
  expect_refusal(quick_mlp(y ~ u - offset(z), d), "value", "subtracted")
})

test_that("a fit whose predictors bypass the data refuses new rows, however many", {
  formulas <- c(
    d$y ~ d$u, y ~ z + d[["u"]], y ~ d[, 1], y ~ with(d, u), y ~ I(z * d$u), y ~ z + offset(d$k),
    y ~ ifelse(z > 0, d$u, 0)
  )
  for (formula in formulas) {
    fit <- warned_once(quick_mlp(formula, d), "cannot predict")
    expect_refusal(predict(fit, new), "value", "own names")
    expect_refusal(predict(fit, d[40:1, ]), "value", "own names")
    expect_length(fit$design$scope, 0)
  }
  expect_equal(mlp_values(quick_mlp(d$y ~ u, d), new), mlp_values(quick_mlp(y ~ u, d), new))
})

test_that("a vector from outside the data is a column that new data needs", {
  w <- d$z
  for (pair in list(c(y ~ u + w, y ~ u + z), c(y ~ I(u * w), y ~ I(u * z)))) {
    fit <- expect_silent(quick_mlp(pair[[1]], d))
    expect_refusal(predict(fit, d), "value", "lacks the column `w`")
    expect_equal(mlp_values(fit, transform(new, w = z)), mlp_values(quick_mlp(pair[[2]], d), new))
    expect_length(fit$design$scope, 0)
  }
  one <- 1
  expect_refusal(quick_mlp(y ~ u + one, d), "shape", "`one` has 1 value")
  expect_refusal(quick_mlp(w[-1] ~ u, d), "shape", "39 values")
  prices <- stats::setNames(1:40, c(letters, LETTERS)[1:40])
  fit <- expect_silent(quick_mlp(y ~ prices[g], d))
  expect_length(mlp_values(fit, new), 5)
})

test_that("constants are as they were at the fit, whatever new data calls its columns", {
  assign("mlp_test_power", 2, globalenv())
  formula <- stats::as.formula("y ~ I(u^mlp_test_power)", globalenv())
  fit <- quick_mlp(formula, d)
  rm("mlp_test_power", envir = globalenv())
  expect_equal(
    mlp_values(fit, transform(new, mlp_test_power = 9)),
    mlp_values(quick_mlp(y ~ I(u^2), d), new)
  )
})

test_that("a fit keeps only what its calls read", {
  make <- function(bulk) {
    power <- log <- bulk
    settings <- list(power = 2)
    more <- list(power = 2, bulk = bulk)
    halved <- function(x, times) if (times == 0) x else halved(x / 2, times - 1)
    squared <- function(bulk) halved(bulk^settings$power, 1)
    quick_mlp(y ~ squared(u) + log(z) + I(k^more$power - mean(d$k)), d)
  }
  fit <- make(numeric(1e6))
  expect_named(fit$design$scope, "squared")
  expect_lt(length(serialize(fit$design, NULL)), 1e4)
  same <- quick_mlp(y ~ I(u^2 / 2) + log(z) + I(k^2), d)
  expect_equal(mlp_values(fit, new), mlp_values(same, new), tolerance = 1e-6)
})

test_that("a call that depends on the other rows warns, and one that remembers them does not", {
  formulas <- c(y ~ I(u - mean(u)), y ~ rank(u), y ~ log(z / max(z)), y ~ as.numeric(factor(g)))
  for (formula in formulas) {
    warned_once(quick_mlp(formula, d), "depends on the other rows")
  }
  fit <- expect_silent(quick_mlp(
    y ~ scale(u) + poly(z, k, degree = 2) + splines::ns(k, 3) + relevel(factor(g), "b") +
      cut(u, c(0, 0.5, 1)) + vapply(z, function(value) value^2, 0),
    d
  ))
  expect_equal(mlp_values(fit, d[1:9, ]), mlp_values(fit, d)[1:9], tolerance = 1e-6)
})

test_that("a call that loses a value warns, in training and in prediction", {
  fit <- quick_mlp(y ~ log(z) + sqrt(k) + cut(u, c(0, 0.5, 1)), d)
  warned_once(predict(fit, transform(new, z = c(1, 0, 1, 0, NA))), "`log.z.`.* 2 rows.*row 2")
  warned_once(predict(fit, transform(new, k = -1)), "`sqrt.k.`")
  warned_once(predict(fit, transform(new, u = 2)), "`cut")
  expect_silent(predict(fit, transform(new, z = NA, k = Inf)))
  d$z[4] <- 0
  warned_once(quick_mlp(y ~ I(u / z), d), "row 4")
  warned_once(suppressMessages(quick_mlp(log(z) ~ u, d)), "`log.z.`")
  expect_silent(quick_mlp(y ~ ifelse(z == 0, NA, z), d))
})

test_that("the outcome is dropped from the right side, in any form", {
  right <- mlp_values(quick_mlp(y ~ u, d), new)
  formulas <- c(
    y ~ y + u, y ~ u + log(y), y ~ u * y, y ~ u + I(y > 3), y ~ u + offset(y), d$y ~ u + sqrt(y),
    d[["y"]] ~ . - z - k - g, d[, 5] ~ u + y
  )
  for (formula in formulas) {
    fit <- warned_once(quick_mlp(formula, d), "Dropped `.*y.*` from the predictors")
    expect_equal(mlp_values(fit, new["u"]), right)
  }
  expect_identical(warned_once(quick_mlp(log(y) ~ y + u, d), "`y`")$columns, "u")
  expect_identical(warned_once(quick_mlp(cbind(y, z) ~ z + u, d), "`z`")$columns, "u")
  expect_identical(expect_silent(quick_mlp(I(y - z) ~ z + u, d))$columns, c("u", "z"))
  d$m <- cbind(d$y, d$u)
  expect_silent(quick_mlp(m[, 1] ~ m[, 2], d))
  d$copy <- d$y
  warned_once(quick_mlp(y ~ u + copy, d), "`copy` repeats the outcome")
})

test_that("the outcome is dropped from `x`", {
  fit <- warned_once(quick_mlp(x = d, y = d$y), "Dropped `y`")
  expect_equal(mlp_values(fit, new[1:4]), mlp_values(quick_mlp(y ~ ., d), new))
  expect_false("g" %in% warned_once(quick_mlp(d, factor(d$g)), "Dropped `g`")$columns)
  warned_once(quick_mlp(mtcars, factor(mtcars$am)), "Dropped `am`")
  warned_once(quick_mlp(mtcars, mtcars$am == 1), "Dropped `am`")
  warned_once(quick_mlp(as.matrix(d[-4]), d[c("y", "z")]), "Dropped `z`, `y`")
  warned_once(quick_mlp(mtcars, c("auto", "manual")[mtcars$am + 1]), "`am` repeats")
  warned_once(quick_mlp(d, log(d$y)), "`y` repeats the outcome")
  warned_once(quick_mlp(d, scale(d["y"])), "Dropped `y`")
  expect_silent(quick_mlp(d[1:3], d[1:3]))
  expect_silent(quick_mlp(d[1:4], 2 * d$u))
  expect_silent(quick_mlp(d[1:4], d$u > 0.5))
})

test_that("a fit grows in step with its columns, however they are written", {
  size <- function(count, formula = y ~ .) {
    wide <- data.frame(y = 1:4, matrix(stats::runif(4 * count), 4))
    fit <- quick_mlp(formula, wide)
    expect_length(fit$predictors, count)
    length(serialize(fit, NULL))
  }
  small <- size(200)
  expect_lt(size(2000), 10 * small)
  expect_lt(size(2000, stats::reformulate(paste0("X", 1:2000), "y")), 10 * small)
})
