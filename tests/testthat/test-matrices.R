everywhere <- c(cpu = "f32", cpu = "f64", gpu = "f32")

expect_singular <- function(code, pattern) {
  error <- testthat::expect_error(code, pattern, fixed = TRUE, class = "vulkgrad_singular_error")
  testthat::expect_s3_class(error, "vulkgrad_value_error")
}

expect_factors_match <- function(size) {
  tolerance <- if (ag_default_dtype() == "f64") 1e-12 else 2e-5
  check <- function(actual, expected) {
    expect_close(actual, expected, tolerance, max(abs(expected)), paste("size", size))
  }
  a <- shuffled(size)
  s <- dominant(size)
  b <- normal(size, 1 + size %% 19)
  check(chol(ag_tensor(s)), chol(s))
  check(solve(ag_tensor(a)), solve(a))
  check(solve(t(ag_tensor(a)), b), solve(t(a), b))
  found <- determinant(ag_tensor(a))
  check(found$modulus, c(determinant(a)$modulus))
  check(found$sign, determinant(a)$sign)
  for (upper in c(TRUE, FALSE)) {
    check(ag_triangular_solve(s, b, upper), backsolve(s, b, size, upper))
    check(ag_triangular_solve(s, b, upper, TRUE), backsolve(s, b, size, upper, TRUE))
  }
}

test_devices("sizes on either side of a block match base R", placements = everywhere, {
  for (size in c(1, 15, 16, 17, 33, 50, 270)) {
    expect_factors_match(size)
  }
})

test_that("each instruction set factors as base R does", {
  withr::local_seed(1)
  for (name in c("base", "avx2")) {
    for (dtype in c("f32", "f64")) {
      local({
        local_defaults("cpu", dtype)
        local_instruction_set(name)
        lapply(c(17, 43), expect_factors_match)
      })
    }
  }
})

test_that("threads change no bit", {
  withr::local_seed(1)
  local_defaults("cpu", "f64")
  before <- ag_threads()
  withr::defer(ag_threads(before))
  inputs <- list(ag_tensor(dominant(330)), ag_tensor(dominant(20, 50)))
  results <- lapply(c(1, 3), function(count) {
    ag_threads(count)
    lapply(inputs, function(x) list(chol(x)$data, solve(x)$data))
  })
  expect_identical(results[[1]], results[[2]])
})

test_devices("many small systems are solved together", {
  a <- dominant(3, 3000)[c(2, 3, 1), , ]
  x <- normal(3, 1, 3000)
  expect_close(solve(ag_tensor(a), ag_matmul(a, x)), x, floor = 1)
})

test_devices("the triangle that is not read may hold anything", {
  s <- dominant(20)
  spoiled <- ag_param(replace(s, lower.tri(s), NaN))
  expect_close(chol(spoiled), chol(s), floor = 1)
  backward(with_grad_tape(sum(ag_triangular_solve(spoiled, 1:20)) + sum(chol(spoiled))))
  expect_true(all(is.finite(spoiled$grad)) && all(spoiled$grad[lower.tri(s)] == 0))
})

test_devices("a singular or indefinite matrix is an error that names it", placements = everywhere, {
  batch <- array(diag(2), c(2, 2, 2, 3))
  batch[, , 1, 2] <- c(4, 2, 2, 1)
  expect_singular(chol(ag_tensor(batch)), "Matrix 3 of the batch, `x[, , 1, 2]`, is not positive")
  expect_singular(solve(ag_tensor(batch), 1:2), "`a[, , 1, 2]`, is singular")
  expect_singular(chol(ag_tensor(diag(c(rep(1, 20), -1, 1)))), "minor of order 21")
  expect_singular(ag_triangular_solve(diag(c(1, 0, 1)), 1:3), "element 2 of its diagonal")
  expect_singular(solve(ag_tensor(matrix(1:9, 3))), "singular")
  expect_singular(solve(ag_tensor(tcrossprod(normal(40, 39)))), "singular")
  expect_singular(solve(ag_tensor(matrix(c(1, 1, 1, 1.01), 2)), tol = 0.1), "`tol` is 0.1")
  for (size in c(2, 20)) {
    missing_one <- ag_tensor(replace(diag(size), size + 1, NaN))
    expect_singular(solve(missing_one), "missing values")
    expect_singular(chol(missing_one), "order 2")
    expect_close(determinant(missing_one)$modulus, NaN)
  }
  expect_close(solve(ag_tensor(diag(c(1e6, 1e-6))), c(1e6, 1e-6)), matrix(1, 2))
})

test_devices("a singular matrix has the determinant of base R", placements = everywhere, {
  for (x in list(matrix(c(1, 2, 2, 4), 2), matrix(0, 20, 20), diag(c(-1, 0, 1)))) {
    expect_identical(lapply(determinant(ag_tensor(x)), as.double), list(modulus = -Inf, sign = 1))
    expect_identical(as.double(determinant(ag_tensor(x), logarithm = FALSE)$modulus), 0)
    expect_identical(as.double(det(ag_tensor(x))), 0)
  }
  expect_close(gradient_of(det, matrix(c(1, 2, 2, 4), 2)), matrix(c(4, -2, -2, 1), 2))
  expect_close(gradient_of(det, diag(c(-1, 0, 3))), diag(c(0, -3, 0)), floor = 1)
})

test_devices("a replayed plan fails before its effects, even if it drops the result", {
  weight <- ag_param(1)
  optimizer <- optimizer_sgd(list(weight), lr = 1)
  step <- ag_compile(function(x) {
    chol(x)
    optimizer$step(backward(with_grad_tape(sum(weight))))
    optimizer$zero_grad()
  })
  for (i in 1:4) step(ag_tensor(diag(2)))
  expect_singular(step(ag_tensor(-diag(2))), "`x` is not positive definite")
  expect_identical(as.double(weight), -3)
})

test_devices("a plan has the bits of eager code, from one factorization", {
  b <- ag_tensor(normal(20, 1))
  x <- ag_param(shuffled(20))
  loss <- function() {
    value <- with_grad_tape(determinant(x)$modulus + sum(b * solve(x, b)))
    backward(value)
    value
  }
  outcome <- function(fn) {
    x$data <- withr::with_seed(2, shuffled(20))
    x$grad <- NULL
    list(fn()$data, x$grad)
  }
  compiled <- ag_compile(loss)
  for (i in 1:4) expect_identical(outcome(compiled), outcome(loss))
  kernels <- ag_profile(outcome(compiled))
  expect_equal(kernels$calls[kernels$kernel == "lu"], 1)
})

test_devices("empty matrices and batches work", {
  for (extents in list(c(0L, 0L), c(2L, 2L, 0L), c(0L, 0L, 2L))) {
    x <- ag_param(array(0, extents))
    expect_identical(dim(chol(x)), extents)
    expect_identical(dim(solve(x)), extents)
    expect_identical(as.double(det(x)), rep(1, prod(extents[-(1:2)])))
    backward(with_grad_tape({
      on_cpu <- ag_to_device(x, "cpu")
      sum(chol(x), solve(x, x), det(x), ag_eigen(on_cpu)$values, ag_matrix_exp(on_cpu))
    }))
    expect_identical(dim(x$grad), extents)
  }
  expect_identical(dim(solve(ag_tensor(diag(2)), matrix(0, 2, 0))), c(2L, 0L))
})

test_that("operands are promoted as in arithmetic", {
  local_defaults("cpu", "f32")
  as <- function(dtype) ag_tensor(diag(2, 2), dtype = dtype)
  expect_identical(dtype_of(solve(as("f16"), 1:2)), "f16")
  expect_identical(dtype_of(solve(as("f16"), as("bf16"))), "f32")
  expect_identical(dtype_of(solve(as("f32"), as("f64"))), "f64")
  expect_identical(dtype_of(ag_triangular_solve(diag(2), as("bf16"))), "bf16")
  expect_close(solve(as("i32")), diag(0.5, 2))
})

test_devices("shapes that make no system are errors", {
  expect_refusal(chol(ag_ones(c(2, 3))), "shape", "`x` must be square, not 2 x 3")
  expect_refusal(solve(ag_tensor(diag(2)), 1:3), "shape", "rows must agree")
  expect_refusal(solve(ag_tensor(diag(2)), 1), "shape", "rows must agree")
  expect_refusal(ag_triangular_solve(ag_ones(c(2, 2, 3)), ag_ones(c(2, 1, 2))), "shape")
  expect_refusal(chol(ag_tensor(diag(2)), pivot = TRUE), "value", "cannot pivot")
  if (ag_default_device() == "gpu") {
    expect_refusal(ag_eigen(diag(2)), "device", "only on the CPU")
    expect_refusal(ag_matrix_exp(diag(2)), "device", "only on the CPU")
  }
})

test_that("repeated eigenvalues have finite gradients, as have the other vectors", {
  local_defaults("cpu", "f64")
  x <- diag(c(3, 1, 1))
  expect_close(gradient_of(function(x) sum(ag_eigen(x)$values^2), x), 2 * x)
  leading <- gradient_of(function(x) sum(ag_eigen(x)$vectors[, 1])^2, x)
  expect_close(leading, cbind(c(0, 1, 1), 0, 0))
  expect_singular(ag_eigen(matrix(c(1, NaN, 0, 1), 2)), "missing values")
})

test_that("the exponential is right for large, stiff and far from normal matrices", {
  local_defaults("cpu", "f64")
  turned <- matrix(c(cos(100), sin(100), -sin(100), cos(100)), 2)
  expect_close(ag_matrix_exp(matrix(c(0, 100, -100, 0), 2)), turned, 1e-12)
  expect_close(log(diag(ag_matrix_exp(diag(c(-300, -1e-3, 5)))$data)), c(-300, -1e-3, 5), 1e-12)
  sheared <- ag_matrix_exp(matrix(c(1, 0, 1e12, -1), 2))$data
  expect_close(sheared[-2] / c(exp(1), 1e12 * sinh(1), exp(-1)), rep(1, 3), 1e-13)
  expect_close(ag_matrix_exp(matrix(c(1, Inf, 0, 1), 2)), matrix(NaN, 2, 2))
})

test_that("vectors of eigenvalues that repeat to within rounding have NaN for a gradient", {
  for (size in 3:5) {
    for (offset in c(0, 0.5)) {
      x <- ag_param(diag(size) + offset, "cpu", "f64")
      backward(with_grad_tape({
        found <- ag_eigen(x)
        sum(ag_matmul(t(found$vectors), seq_len(size))^2 / found$values)
      }))
      expect_true(anyNA(x$grad))
    }
  }
})
