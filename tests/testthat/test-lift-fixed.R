# Holds an objective to R's value and to differences, at each point in turn.
expect_smooth <- function(fn, ...) {
  points <- list(...)
  objective <- ag_objective(ag_lift(fn), points[[1L]])
  slopes <- function(fn, p) {
    sapply(seq_along(p), function(i) {
      step <- replace(numeric(length(p)), i, 1e-5)
      (fn(p + step) - fn(p - step)) / 2e-5
    })
  }
  for (p in points) {
    expect_equal(objective$fn(p), fn(p))
    expect_equal(c(objective$gr(p)), slopes(fn, p), tolerance = 1e-6)
    expect_equal(c(objective$he(p)), c(slopes(objective$gr, p)), tolerance = 1e-6)
  }
}

test_that("zeros and infinities in the data pass no gradient", {
  dose <- c(0, 1, 2, 4, 8)
  response <- c(0, 0.3, 0.5, 0.8, 0.9)
  hill <- function(p) sum((response - p[1] / (1 + (p[2] / dose)^p[3]))^2)
  expect_smooth(hill, c(1, 2, 1.3), c(1, 2, -1.3), c(2, 1, 0.7))
  gaps <- as.matrix(dist(dose))
  expect_smooth(function(p) determinant(exp(-(gaps / p[1])^p[2]))$modulus[[1]], c(2, 0.8))
  expect_smooth(function(p) sum(p[1] / (1 + exp(1 / (dose * p[2])))), c(2, -1), c(2, 1))
  expect_smooth(function(p) sum((dose / p[1])^p[2]), c(2, 0.8), c(2, 1.5))
  expect_smooth(function(p) sum(sapply(dose, function(t) (t / p[1])^p[2])), c(2, 0.8))
  expect_smooth(function(p) sum(log(diff(pnorm((c(-Inf, 1, Inf) - p[1]) / p[2])))), c(0.3, 2))
  expect_smooth(function(p) sum(log(diff(pnorm(c(-Inf, 1, Inf), p[1], p[2])))), c(0.3, 2))
  expect_smooth(function(p) sum(exp(p[1] + p[2] * log(dose))), c(0.3, 0.5))
  expect_smooth(function(p) sum(exp(cbind(1, log(dose)) %*% p)), c(0.3, 0.5))
  expect_smooth(function(p) sum(sqrt(cbind(dose, dose^2) %*% p)), c(0.3, 0.5))
  expect_smooth(function(p) sum(sqrt(rowSums(outer(dose, p)^2))), c(0.3, 0.5))
  expect_smooth(function(p) sum(ifelse(dose < 3, sqrt(dose * p[1]), p[2])^p[2]), c(0.3, 0.5))
})

test_that("missing data passes no gradient", {
  x <- cbind(1, c(1, NA, 3, 4))
  y <- c(1, 2, NA, 5)
  expect_smooth(function(p) sum((y - x %*% p)^2, na.rm = TRUE), c(0.3, 0.5))
  expect_smooth(function(p) sum(dnorm(y, p %*% t(x), p[1], log = TRUE), na.rm = TRUE), c(0.3, 0.5))
  expect_smooth(function(p) sum(pmax(p, c(NA, 1), na.rm = TRUE)^2), 2)
  expect_smooth(function(p) sum(pmax(p * c(NA, 1), p^2, na.rm = TRUE)^2), 2)
  expect_equal(c(as.array(ag_jacobian(function(p) pmax(p, c(NA, 1), na.rm = TRUE), 2))), c(1, 1))
})

test_that("a structural zero passes no gradient in log space", {
  log_sum <- function(x) max(x) + log(sum(exp(x - max(x))))
  forward <- function(p) {
    moves <- log(rbind(c(plogis(p[1]), 1 - plogis(p[1])), c(0, 1)))
    state <- log(c(1, 0))
    for (y in c(0.1, 1.2, 0.9)) {
      state <- apply(state + moves, 2, log_sum) + dnorm(y, p[2:3], log = TRUE)
    }
    log_sum(state)
  }
  expect_smooth(forward, c(0.3, 0, 1))
})

test_that("the distance between equal rows of data passes no gradient", {
  x <- cbind(c(1, 2, 1, 4), c(3, 1, 3, 3))
  expect_smooth(function(p) sum(exp(-dist(x / p[1])^p[2])), c(2, 0.8))
  expect_smooth(function(p) sum(exp(-as.matrix(dist(x %*% diag(p))))), c(2, 0.8))
  expect_smooth(function(p) sum(dist(t(t(x) / p))), c(2, 0.8))
  expect_smooth(function(p) sum(dist(sweep(x, 2, p, "/"))), c(2, 0.8))
  expect_smooth(function(p) sum(dist(cbind(x[, 1] * p[1], x[, 2]^p[2]))), c(2, 0.8))
})

test_devices("fixed elements pass no gradient, eager or compiled", {
  slope <- function(p) {
    ag_grad(with_grad_tape(ag_lift(function(p) sum(sqrt(p * c(0, 4))))(p)), p)
  }
  p <- ag_param(1)
  expect_close(slope(p), 1, 1e-2)
  compiled <- ag_compile(function() slope(p))
  for (i in 1:3) expect_close(compiled(), 1, 1e-2)
})

test_that("a derivative that does not exist stays NaN", {
  slope <- function(fn, p) c(ag_objective(ag_lift(fn), p)$gr(p))
  expect_true(is.nan(slope(function(p) sqrt(p)^2, 0)))
  expect_true(is.nan(slope(function(p) sum(sqrt(p * c(0, 1))^2), 0)))
  expect_false(is.finite(slope(function(p) sum(c(Inf, 2)^p), 0)))
  expect_true(anyNA(slope(function(p) sum(dist(cbind(p, 1))), c(1, 1, 2))))
})
