small_table <- function(count = 40) {
  table <- data.frame(
    u = stats::runif(count),
    z = stats::runif(count, 1, 2),
    k = stats::runif(count, 10, 100),
    g = sample(c("a", "b", "c"), count, TRUE)
  )
  table$y <- 3 + table$u + stats::rnorm(count, sd = 0.1)
  table
}

# Always from one seed, so fits of the same numbers are the same.
quick_mlp <- function(...) {
  list(...)
  withr::with_seed(1, ag_mlp(..., hidden = 4, epochs = 2, activation = "tanh", verbose = FALSE))
}

mlp_values <- function(fit, ...) unname(drop(as.matrix(predict(fit, ...))))

# Returns the value of `code`, which must draw exactly one warning.
warned_once <- function(code, pattern, kind = "data") {
  found <- list()
  value <- withCallingHandlers(code, warning = function(warning) {
    found[[length(found) + 1L]] <<- warning
    invokeRestart("muffleWarning")
  })
  testthat::expect_length(found, 1L)
  for (warning in found) {
    testthat::expect_s3_class(warning, sprintf("vulkgrad_%s_warning", kind))
    testthat::expect_match(conditionMessage(warning), pattern)
  }
  invisible(value)
}
