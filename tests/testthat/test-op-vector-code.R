# The CPU's vector code, under each instruction set.
test_instruction_sets <- function(description, code) {
  code <- substitute(code)
  for (isa in c("portable", "avx2", "")) {
    test_that(paste(description, isa), {
      withr::local_seed(1)
      local_defaults("cpu", "f32")
      local_instruction_set(isa)
      eval(code)
    })
  }
}

held <- function(x) c(ag_tensor(x)$data)

units_off <- function(found, exact) {
  is_usual <- is.finite(held(exact)) & abs(exact) >= 2^-126
  expect_identical(is.na(found), is.na(exact))
  expect_equal(found[!is_usual], held(exact)[!is_usual], tolerance = 1e-40)
  max((abs(found - exact) / 2^(floor(log2(abs(exact))) - 23))[is_usual])
}

test_instruction_sets("f32 sines are within two units in the last place, near zeros too", {
  sizes <- c(runif(5000, 0, 13000), runif(3000, 0, 7), 10^runif(2000, -37, 38), 1:8300 * pi / 2)
  x <- held(sample(c(sizes, -sizes, 0, Inf, NaN)))
  for (fn in c(sin, cos)) {
    found <- c(fn(ag_tensor(x))$data)
    expect_lte(units_off(found, suppressWarnings(fn(x))), 2)
    expect_lte(max(abs(found), na.rm = TRUE), 1)
  }
  expect_identical(1 / c(sin(ag_tensor(c(0, -0)))$data, cos(ag_tensor(0))$data), c(Inf, -Inf, 1))
})

test_instruction_sets("f32 powers are rounded once, and keep R's limits", {
  edges <- c(0, 1, -1, 2, -2, 0.5, 3, -3, 1e-40, 3e38, 2^24 + 2, 2^23 + 1, Inf, -Inf, NaN)
  a <- held(c(10^runif(4000, -38, 38), runif(4000, -3, 3), runif(2000, 0.99, 1.01)))
  b <- held(c(runif(4000, -2, 2), sample(-90:90, 4000, TRUE), runif(2000, -9000, 9000)))
  a <- c(a, rep(held(edges), length(edges)))
  b <- c(b, rep(held(edges), each = length(edges)))
  found <- c((ag_tensor(a)^ag_tensor(b))$data)
  expect_lte(units_off(found, suppressWarnings(a^b)), 0.51)
  expect_identical(c((ag_tensor(-12:12)^5)$data), (-12:12)^5)
  expect_identical(c((ag_tensor((1:99)^2)^0.5)$data), as.double(1:99))
})

test_instruction_sets("rounding and floors are R's, to the sign of zero", {
  sizes <- c(0, 0.49999997, 0:2 + 0.5, 2^c(22:24, 51, 52) - 0.5, 2^52 + 1, 1e30, Inf, NaN)
  for (dtype in c("f32", "f64")) {
    x <- ag_tensor(c(sizes, -sizes, runif(99, -9, 9)), dtype = dtype)
    expect_identical(1 / floor(x)$data, 1 / floor(x$data))
    expect_identical(round(x)$data, round(x$data))
  }
})

test_instruction_sets("each of many lines is reduced as it is alone", {
  for (length in c(1, 3, 16, 19, 70)) {
    x <- ag_tensor(normal(length, 37))
    alone <- vapply(1:37, function(i) as.numeric(sum(x[, i])), 0)
    expect_identical(c(ag_sum(x, along = 1)$data), alone)
    expect_close(alone, colSums(x$data))
    expect_identical(c(ag_max(x, along = 1)$data), apply(x$data, 2, max))
    expect_identical(c(ag_min(x, along = 1)$data), apply(x$data, 2, min))
  }
})

test_instruction_sets("gathers and their gradients are right where threads share a line", {
  previous <- ag_threads(several_threads)
  withr::defer(ag_threads(previous))
  for (extents in list(c(1, 301, 223), c(2, 30001, 1), c(19, 101, 29))) {
    x <- ag_param(array(sample(9, prod(extents), TRUE), extents))
    ids <- sample(extents[[2]], 2 * extents[[2]] + 1, TRUE)
    backward(with_grad_tape(sum((picked <- x[, ids, ])^2)))
    expect_identical(c(picked$data), c(x$data[, ids, ]))
    uses <- tabulate(ids, extents[[2]])[slice.index(x$data, 2)]
    expect_identical(c(x$grad), c(2 * uses * x$data))
  }
})

test_instruction_sets("pooling of random geometry is right, with its gradient", {
  for (trial in 1:12) {
    type <- c("avg", "max")[[trial %% 2 + 1]]
    size <- sample(c(1:5, 13, 35), 2, TRUE)
    stride <- sample(c(1, 1, 1, 2, 3), 2, TRUE)
    padding <- floor(runif(2) * (size %/% 2 + 1))
    extents <- c(size + sample(0:30, 2), 3, 1)
    x <- ag_param(array(sample(prod(extents)), extents))
    pool <- list(avg = ag_avg_pool2d, max = ag_max_pool2d)[[type]]
    expected <- reference_pool(x$data, type, size, stride, padding)
    weights <- array(runif(length(expected)), dim(expected))
    backward(with_grad_tape(sum((found <- pool(x, size, stride, padding)) * weights)))
    expect_close(found, expected)
    # A step this small changes no maximum's place.
    step <- array(runif(length(x), 0, 0.25), extents)
    change <- reference_pool(x$data + step, type, size, stride, padding) - expected
    expect_close(sum(x$grad * step), sum(change * weights))
  }
})
