skip_if_not_installed("hardhat")

saved_fits <- function(format) readRDS(test_path("fixtures", sprintf("mlp-%d.rds", format)))

test_that("fits of every format open and predict as they did", {
  for (format in seq_len(mlp_format)) {
    for (case in saved_fits(format)) {
      expect_identical(case$fit$format, format)
      found <- expect_silent(predict(case$fit, case$new, case$type))
      expect_equal(as.matrix(found), case$predicted, tolerance = 1e-5)
      expect_output(print(case$fit), "20 rows")
    }
  }
})

test_that("a fit in format 1 refuses a number for a date, and a date for a number", {
  case <- saved_fits(1)$formula
  expect_refusal(predict(case$fit, replace(case$new, "day", 18000)), "type", "`day`")
  expect_refusal(predict(case$fit, replace(case$new, "z", case$new["day"])), "type", "`z`")
})

test_that("a fit in a later format is an error", {
  case <- saved_fits(2)$formula
  case$fit$format <- 99L
  expect_refusal(predict(case$fit, case$new), "file", "newer version")
  expect_refusal(print(case$fit), "file", "newer version")
})

test_that("a fit holds no training rows and no functions", {
  withr::local_seed(1)
  own_part <- function(count) {
    table <- small_table(count)
    fit <- quick_mlp(y ~ poly(u, 2) + g + scale(z) + offset(k), table)
    unclass(fit)[setdiff(names(fit), "model")]
  }
  small <- own_part(20)
  expect_identical(length(serialize(own_part(900), NULL)), length(serialize(small, NULL)))
  expect_false(any(rapply(small, is.function)))
})

test_that("a fit in format 2 names the rows that it cannot compute", {
  fit <- saved_fits(2)$matrix$fit
  new <- rbind(c(1e300, 1e300), c(1e300, -1e300))
  warned_once(predict(fit, new), "too large")
})
