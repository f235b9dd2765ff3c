# Always from one seed, so fits of the same numbers are the same.
quick_tabular <- function(..., effort = 0.02, folds = 2) {
  withr::with_seed(1, ag_tabular(..., effort = effort, folds = folds))
}

rmse_between <- function(a, b) sqrt(mean((a - b)^2))

# Predictors, and the `eta` of a linear model in them.
linear_table <- function(count) {
  table <- data.frame(
    u = stats::rnorm(count),
    z = stats::runif(count),
    g = sample(c("a", "b", "c"), count, TRUE),
    exposure = stats::runif(count, 0.2, 5)
  )
  table$eta <- 0.5 * table$u - 0.8 * table$z + 0.6 * (table$g == "b")
  table
}
