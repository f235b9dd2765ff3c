# Each element to its own size, with R's infinities and NaN.
expect_like_r <- function(fn, ..., tolerance = if (ag_default_dtype() == "f64") 1e-13 else 1e-5) {
  tensors <- lapply(list(...), ag_tensor)
  expected <- suppressWarnings(do.call(fn, lapply(tensors, function(x) c(x$data))))
  expected <- c(ag_tensor(as.numeric(expected), "cpu")$data)
  size <- ifelse(is.finite(expected) & expected != 0, abs(expected), 1)
  label <- deparse1(substitute(fn))
  expect_close(c(do.call(fn, tensors)$data) / size, expected / size, tolerance, 1e-30, label)
}

test_devices("the Math group gives R's results at the edges", placements = full_placements, {
  x <- c(1e-20, 1e-4, 0.25, 0.5, 0.999, 1, 1.5, 2.5, 3, 10.25, 25, 89, 1e10, 1e30, Inf)
  x <- c(0, x, -x, NaN)
  names <- c("floor", "ceiling", "trunc", "round", "tan", "asin", "acos", "atan", "sinh", "cosh")
  for (name in c(names, "asinh", "acosh", "atanh")) {
    eval(bquote(expect_like_r(.(as.name(name)), x)))
  }
  angles <- c(seq(-2.5, 2.5, 0.25), 1e-20, 1e6 + 0.25, 1e30, Inf, NaN)
  expect_like_r(sinpi, angles)
  expect_like_r(cospi, angles)
  expect_like_r(tanpi, angles)
  poles <- c(-20.5, -3, -2.25, -0.5, 0, 1e-9, 0.5, 1, 2.75, 30.5, 200, Inf, NaN)
  expect_like_r(gamma, poles)
  expect_like_r(trigamma, poles)
  expect_identical(c(gamma(ag_tensor(1:11))$data), gamma(1:11))
  expect_identical(c(floor(log10(ag_tensor(10^(0:9))))$data), as.numeric(0:9))
  pairs <- expand.grid(c(-Inf, -3, 0, 1e-9, 2, Inf, NaN), c(-Inf, -3, 0, 1e-9, 2, Inf, NaN))
  expect_close(do.call(ag_atan2, lapply(unname(pairs), ag_tensor)), atan2(pairs[[1]], pairs[[2]]))
  expect_close(ag_erf(ag_tensor(1e-20)) * 1e20, 2 / sqrt(pi))
  expect_close(ag_erfc(ag_tensor(5)) / pnorm(-5 * sqrt(2)), 2)
})

test_devices("round() and signif() take digits", placements = full_placements, {
  x <- c(0, 0.126, 0.374, 2.5, -1234.5678, 1e-30, 3e30, 250, 350, 1000, Inf, NaN)
  for (digits in c(-2, 1, 2, 25, 400)) {
    expect_like_r(function(x) round(x, digits), x)
    expect_like_r(function(x) signif(x, digits), x)
  }
})

test_that("in f64, round() picks R's side of a tie", {
  x <- seq(-2.005, 2.005, 0.005)
  for (digits in 1:2) {
    expect_identical(c(round(ag_tensor(x, "cpu", "f64"), digits)$data), round(x, digits))
  }
})

test_devices("%% and %/% have R's signs", placements = full_placements, {
  pairs <- expand.grid(c(-Inf, -7, -0.5, 0, 1, 6, 1e6, NaN), c(-Inf, -3, 0, 0.125, 2, Inf, NaN))
  expect_like_r(`%%`, pairs[[1]], pairs[[2]])
  expect_like_r(`%/%`, pairs[[1]], pairs[[2]])
  expect_like_r(function(x, y) x %/% y * y + x %% y, 1, 0.1)
  expect_identical(c((ag_tensor(2^100) %% 7)$data), 2)
})

test_devices("logic and summaries treat NaN as R treats NA", {
  values <- c(0, 2, NA)
  pairs <- expand.grid(values, values)
  for (fn in list(`&`, `|`, xor)) {
    expect_like_r(fn, pairs[[1]], pairs[[2]])
  }
  for (x in list(numeric(), c(0, 0), c(1, 1), c(0, NA), c(1, NA), c(0, 1, NA))) {
    for (na.rm in c(FALSE, TRUE)) {
      expect_like_r(function(x) any(x > 0, na.rm = na.rm), x)
      expect_like_r(function(x) all(x > 0, TRUE, na.rm = na.rm), x)
      expect_like_r(function(x) prod(x + 2, c(3, NA), na.rm = na.rm), x)
    }
    expect_identical(anyNA(ag_tensor(x)), anyNA(x))
  }
  x <- c(3, NA, -Inf, 1)
  expect_like_r(function(x) range(x, 7, na.rm = TRUE), x)
  expect_like_r(function(x) range(x, finite = TRUE), x)
  expect_like_r(is.nan, c(1, NaN))
})

test_devices("cumulative functions run through all the elements", {
  x <- matrix(c(2, -1, 3, 0.5, 4, 1), 2)
  for (fn in list(cumsum, cumprod, cummax, cummin)) {
    expect_close(fn(ag_tensor(x)), matrix(fn(x)))
  }
})

test_devices("a mask selects and replaces, with gradients", {
  m <- matrix(c(2, -1, 3, -4, 5, 6), 2)
  x <- ag_param(m)
  expect_close(x[x > 0 & x < 6], matrix(c(2, 3, 5)))
  expect_close(x[x[, 1] > 0, ], m[1, , drop = FALSE])
  expect_close(x[, t(!(x > 0))[, 2]], m[, 1:2])
  expect_close(x[ag_tensor(m > 2)], matrix(c(3, 5, 6)))
  expect_identical(dim(x[x > 9]), c(0L, 1L))
  backward(with_grad_tape({
    y <- x
    y[y < 0] <- x[1:2]
    y[y > 4] <- 0
    sum(y[y != 3]^2)
  }))
  expect_close(x$grad, matrix(c(8, -2, 0, 0, 0, 0), 2))
  z <- ag_tensor(c(1, NA, -1))
  expect_refusal(z[z > 0], "index", "NA")
  z[z > 0] <- 7
  expect_close(z, c(7, NA, -1))
})

test_devices("a tensor that may hold other numbers is not a mask", {
  x <- ag_tensor(c(5, 6))
  changed <- assigned <- x > 0
  changed[1] <- 1
  expect_refusal(x[changed], "type", "i32")
  assigned$data <- c(1, 1)
  expect_refusal(x[assigned], "type", "i32")
  expect_refusal(x[(x > 0) + 0], "type", "i32")
  expect_close(x[ag_cast(x > 0, "i32")], c(5, 5))
})

test_devices("replacing by a mask compiles, and selecting by one is never frozen", {
  clipped <- ag_compile(function(x, keep) {
    x[x < 0] <- 0
    x[!keep] <- 9
    x
  })
  selected <- ag_compile(function(x) sum(x[x > 0]))
  for (x in list(c(1, -2, 3), c(-1, 2, 4), c(5, 6, -7))) {
    expected <- replace(pmax(x, 0), x > 3, 9)
    expect_close(expect_no_warning(clipped(ag_tensor(x), x <= 3)), expected)
  }
  expect_refusal(selected(ag_tensor(1:3)), "compile", "read")
})

test_devices("a factor tensor is compared by label", {
  f <- factor(c("b", "a", "c", "b"))
  other <- factor(c("b", "c", "c", "z"), c("z", "c", "b"))
  x <- ag_tensor(f)
  expect_close(x == "b", f == "b")
  expect_close("q" != x, f != "q")
  expect_close(x == c("b", NA, "a", "b"), c(1, NA, 0, 1))
  expect_close(x == ag_tensor(other), c(1, 0, 1, 0))
  expect_close(expect_no_warning(x == 2), c(1, 0, 0, 1))
  digits <- ag_tensor(factor(c(0, 1, 1)))
  expect_warning(found <- digits == 1, "level \"0\" is 1", class = "vulkgrad_value_warning")
  expect_close(found, c(1, 0, 0))
  expect_no_warning(digits == c(1, 2, 1))
  expect_no_warning(ag_tensor(factor(1:3)) == 1)
  skip_if(getRversion() < "4.3.0")
  expect_close(x == other, c(1, 0, 1, 0))
})
