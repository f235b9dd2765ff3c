in_doubles <- function(x) ag_tensor(x, "cpu", "f64")

expect_same_bits <- function(fn, inputs) {
  compiled <- ag_compile(fn)
  for (i in 1:3) compiled(in_doubles(inputs[[1]]))
  for (x in lapply(inputs, in_doubles)) {
    expect_true(identical(values_of(compiled(x)), values_of(fn(x)), num.eq = FALSE))
  }
  ag_plans(compiled)
}

test_that("a chain of scalar ops and its gradient are one kernel, with the same bits", {
  p <- ag_param(c(0.3, -0.2, 1.1), "cpu", "f64")
  chain <- function(x) {
    p$grad <- NULL
    loss <- with_grad_tape({
      level <- p[1]
      for (i in 1:20) level <- tanh(level * p[2] + x[i %% 4 + 1]^2) / (1 + exp(p[3])) - level
      level
    })
    list(loss, gradients_in(backward(loss), list(p)))
  }
  plans <- expect_same_bits(chain, list(normal(4, 1), normal(4, 1), c(0, -0, Inf, 1)))
  expect_gt(plans$recorded, 200)
  expect_identical(plans$kernels, 1)
})

test_that("every kind of tiny node keeps its bits in register code", {
  tiny <- function(x) {
    square <- ag_matmul(x, t(x)) + 1
    joined <- rbind(square, t(x[, 2]), -square[c(2, 2, 1), ])
    list(
      sum(joined), mean(joined), max(x), min(x[1:2]), sum(x[1:2]), ag_sum(joined, along = 1),
      ag_sum(joined, along = 2), ag_max(x, along = 2), joined[c(20, 3, 3)], x[2, 1]^1,
      lgamma(x[1]), ag_where(x[1:2] > 0, log1p(x[3]), sqrt(x[4])), ag_matmul(t(x[, 1]), x)
    )
  }
  scattered <- function(x) {
    p$grad <- NULL
    gradients_in(backward(with_grad_tape(sum(p[c(3, 1, 3, 3), ] * x[c(1, 2, 2, 3), ]))), list(p))
  }
  p <- ag_param(normal(3, 2), "cpu", "f64")
  inputs <- list(normal(3, 2), normal(3, 2) * 1e9, matrix(c(-0, -0, 0, 1, 1e-310, 3), 3))
  plans <- expect_same_bits(tiny, inputs)
  expect_lt(plans$kernels, plans$recorded / 3)
  expect_same_bits(scattered, inputs)
})

test_that("register code shares buffers with large kernels", {
  mixed <- function(x) {
    scale <- exp(x[1]) + x[2]
    wide <- rbind(x * scale, scale * 2, scale * 3)
    list(wide, sum(wide) * scale + wide[301], scale)
  }
  expect_same_bits(mixed, list(normal(300, 1), normal(300, 1)))
})

test_that("f64 exponentials and logarithms are within a unit in the last place", {
  set.seed(1)
  sizes <- c(10^runif(4000, -323, 308), 2^runif(4000, -60, 10), 1 + runif(2000, -0.5, 0.5))
  edges <- c(0, 5e-324, 2^-1022, 1, 709.78, 709.79, 745.13, 745.14, .Machine$double.xmax, Inf, NaN)
  x <- c(sizes, -sizes, edges, -edges, runif(2000, -746, -700))
  for (fn in c(exp, expm1, log, log1p)) {
    expected <- suppressWarnings(fn(x))
    # A zero keeps its sign, which R 4.6 drops.
    zeros <- which(x == 0 & expected == 0)
    expected[zeros] <- x[zeros]
    found <- c(fn(in_doubles(x))$data)
    is_usual <- is.finite(expected) & expected != 0
    expect_identical(1 / found[!is_usual], 1 / expected[!is_usual])
    unit <- pmax(2^(floor(log2(abs(expected))) - 52), 2^-1074)
    expect_lte(max((abs(found - expected) / unit)[is_usual]), 1)
  }
})

test_that("f64 products with one column or row are right in every layout", {
  for (extents in list(c(1, 65), c(8, 1), c(13, 11), c(75, 67), c(4099, 19), c(3, 4101))) {
    a <- normal(extents[[1]], extents[[2]])
    x <- normal(extents[[2]], 2)
    for (left in list(in_doubles(a), t(in_doubles(t(a))))) {
      for (right in list(in_doubles(x)[, 2], t(in_doubles(t(x))[2, ]))) {
        expect_close(ag_matmul(left, right), a %*% x[, 2], 1e-12)
        expect_close(ag_matmul(t(right), t(left)), t(a %*% x[, 2]), 1e-12)
      }
    }
  }
  weights <- in_doubles(normal(70, 90))
  bias <- in_doubles(normal(70, 1))
  layer <- function(x) list(tanh(ag_matmul(weights, x) + bias), ag_matmul(t(bias), weights) * t(x))
  expect_same_bits(layer, list(normal(90, 1), normal(90, 1)))
})

test_that("a large linear predictor and its gradient share one pass over one copy of the data", {
  for (extents in list(c(9001, 31), c(700, 401))) {
    design <- normal(extents[[1]], extents[[2]])
    y <- normal(extents[[1]], 1)
    score <- function(x) ag_matmul(t(in_doubles(design)), tanh(ag_matmul(design, x)) - y)
    inputs <- replicate(2, normal(extents[[2]], 1), simplify = FALSE)
    expect_identical(expect_same_bits(score, inputs)$kernels, 1)
  }
})
