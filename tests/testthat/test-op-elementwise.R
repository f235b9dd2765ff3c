test_devices("functions that overflow inside stay finite", {
  expect_close(tanh(ag_tensor(c(-200, 90))), c(-1, 1), 0)
  expect_close(ag_softplus(c(100, -200)), c(100, 0))
  expect_close(ag_sigmoid(c(-1e4, 1e4)), c(0, 1), 0)
  for (approximate in c(FALSE, TRUE)) {
    expect_close(ag_gelu(c(-14, 21), approximate), c(0, 21))
  }
  gelu_tanh <- function(x) ag_gelu(x, TRUE)
  for (fn in list(ag_gelu, gelu_tanh, ag_softplus, ag_silu)) {
    expect_close(gradient_of(fn, c(-1e30, -200, 90, 1e30)), c(0, 0, 1, 1))
  }
  expect_close(gradient_of(ag_tanh, c(-200, 90)), c(0, 0))
})

test_devices("results at the edges are R's", placements = full_placements, {
  edges <- c(-Inf, -2, -1, -0.5, 0, 0.5, 1, 2, 3, Inf, NaN)
  for (name in c(
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "abs",
    "sign",
    "tanh",
    "sin",
    "cos",
    "lgamma"
  )) {
    fn <- match.fun(name)
    expect_close(fn(ag_tensor(edges)), suppressWarnings(fn(edges)), label = name)
  }
  for (name in c("+", "-", "*", "/", "^", "==", "!=", "<", "<=", ">", ">=")) {
    fn <- match.fun(name)
    expect_close(fn(ag_tensor(edges), t(edges)), outer(edges, edges, fn) + 0, label = name)
  }
  expect_identical(as.numeric(ag_tensor(c(-2, 0))^c(3, 0)), c(-8, 1))
  expect_identical(as.numeric(ag_tensor(7 * 1:200) / 7), as.numeric(1:200))
})

test_devices("NaN is never swallowed", {
  expect_close(ag_relu(c(NaN, -1)), c(NaN, 0))
  expect_close(ag_leaky_relu(NaN), NaN)
  expect_close(ag_clamp(NaN, 0, 1), NaN)
  expect_close(ag_maximum(c(NaN, 1), c(1, NaN)), c(NaN, NaN))
  expect_close(ag_minimum(c(NaN, 1), c(1, NaN)), c(NaN, NaN))
  expect_close(ag_where(c(NA, TRUE), 1, NaN), c(NaN, 1))
  for (position in c(1, 17, 300)) {
    x <- ag_tensor(replace(as.numeric(1:300), position, NaN))
    expect_close(c(max(x)$data, min(x)$data, sum(x)$data), rep(NaN, 3))
    expect_close(ag_max(rbind(t(x), 1), dim = 1), c(NaN, 1))
    expect_close(ag_softmax(x), rep(NaN, 300))
    expect_close(ag_argmax(x), position)
  }
})

test_devices("f32 functions are accurate in relative terms over their whole range", {
  sizes <- rounded(10^seq(-30, 30, length.out = 601))
  small <- c(-1, 1) %o% sizes[sizes < 80]
  relative <- function(fn, x, reference = fn, tolerance = 2e-6) {
    expect_close(
      fn(ag_tensor(x)),
      array(reference(x), dim(ag_tensor(x))),
      tolerance,
      floor = 0,
      label = deparse1(substitute(fn))
    )
  }
  relative(log, c(sizes, rounded(1 + (-50:50) / 1e4)))
  relative(log1p, c(sizes, -sizes[sizes < 1]))
  relative(sqrt, sizes)
  relative(tanh, small)
  relative(exp, small, tolerance = 1e-5)
  relative(expm1, small, tolerance = 1e-5)
  relative(sin, c(sizes, -sizes))
  relative(cos, c(sizes, -sizes))
  relative(lgamma, sizes[sizes < 0.1 | sizes > 4], tolerance = 5e-6)
  relative(ag_gelu, rounded(seq(-12, 12, by = 0.07)), function(x) x * pnorm(x), 2e-5)
})

test_devices("gradients at kinks and ties follow PyTorch", {
  expect_close(gradient_of(ag_relu, 0), 0)
  expect_close(gradient_of(ag_abs, 0), 0)
  expect_close(gradient_of(function(x) ag_clamp(x, 0, 1), c(0, 1, 2)), c(1, 1, 0))
  expect_close(gradient_of(function(x) ag_maximum(x, 1), 1), 0.5)
  expect_close(gradient_of(max, c(3, 1, 3)), c(0.5, 0, 0.5))
  expect_close(gradient_of(function(x) x^0, 0), 0)
  expect_close(gradient_of(function(x) 0^x, 2), 0)
})

test_devices("shapes that do not broadcast are shown", {
  expect_refusal(ag_mul(normal(3, 4), normal(2, 4)), "shape", "`A` is 3 x 4 and `B` is 2 x 4")
  expect_refusal(ag_tensor(1:4) + 1:2, "shape", "4 x 1.*2 x 1")
  expect_refusal(
    ag_where(normal(1, 3), normal(2, 1), normal(3, 1)),
    "shape",
    "`A` is 2 x 1 and `B` is 3 x 1"
  )
  expect_refusal(ag_add("a", 1), "type", "`A`")
  expect_refusal(ag_clamp(1, 2, 1), "value")
  expect_close(ag_add(1, 2), 3)
})

test_devices("a misaligned view is read rightly", {
  expect_close(ag_tensor(1:5)[2:4] * 2, c(4, 6, 8))
  x <- normal(41, 9)
  expect_close(ag_tensor(x)[2:41, 2:9] + ag_tensor(x)[1:40, 1:8], x[2:41, 2:9] + x[1:40, 1:8])
  expect_close(sum(ag_tensor(1:41)[2:41]), sum(2:41))
})

test_devices("work past 65,535 groups is all done", {
  skip_on_cran()
  x <- ag_ones(67107841) + 1
  expect_close(c(min(x)$data, max(x)$data), c(2, 2), 0)
})

test_that("operands are promoted", {
  single <- ag_tensor(1)
  double <- ag_tensor(1, dtype = "f64")
  whole <- ag_tensor(1, dtype = "i32")
  expect_identical((single + double)$dtype, "f64")
  expect_identical((whole / whole)$dtype, "f32")
  expect_identical((whole + double)$dtype, "f64")
  expect_identical(as.numeric(double * c(pi, 0.1)), c(pi, 0.1))
  local_defaults("cpu", "f64")
  expect_identical((single + 1:2)$dtype, "f32")
  expect_identical(ag_add(1, 2)$dtype, "f64")
})

test_that("an op with one operand on the GPU runs there, and gradients go home", {
  skip_without_gpu()
  home <- ag_param(c(1, 2))
  away <- ag_param(c(3, 4), "gpu")
  out <- with_grad_tape(sum(home * away))
  expect_identical(out$device, "gpu")
  backward(out)
  expect_close(home$grad, c(3, 4))
  expect_identical(gradient_cell(home)$device, "cpu")
  expect_refusal(away + ag_tensor(1, dtype = "f64"), "type", "no f64")
})

test_that("a result too large for the cache is right, wherever its columns start", {
  skip_on_cran()
  withr::local_seed(1)
  for (rows in c(2048, 2047)) {
    a <- matrix(sample(1000, rows * 1100, TRUE), rows)
    for (dtype in c("f32", "f64")) {
      x <- ag_tensor(cbind(a, a), dtype = dtype)
      expect_identical((x + x)$data, cbind(a, a) * 2)
      expect_identical((x - x[, 1])$data, cbind(a, a) - as.double(a[, 1]))
    }
    small <- cbind(a, a, a) %% 128
    x <- ag_tensor(small)
    for (dtype in c("f64", "f16", "bf16", "i32")) {
      expect_true(all(ag_cast(x, dtype)$data == small))
    }
    x <- ag_cast(x, "bf16")
    expect_identical((x + x)$data, small * 2)
  }
})

test_that("chains of arithmetic give the bits of their steps, for any layout of the operands", {
  withr::local_seed(1)
  chains <- function(x, g, v, u) {
    centered <- (x - v) * u
    masked <- ag_relu(g - (centered * v + 0.25))
    (2 - masked * centered) * ag_tanh(u) - centered
  }
  for (isa in c("portable", "avx2", "")) {
    local_instruction_set(isa)
    for (rows in c(5, 77, 301, 1100)) {
      local_defaults("cpu", sample(c("f32", "f64"), 1))
      given <- list(normal(rows, 19), normal(19, rows), normal(1, 19), normal(rows, 1))
      inputs <- lapply(given, ag_tensor)
      inputs[[2]] <- if (rows > 100) ag_tensor(t(given[[2]])) else t(inputs[[2]])
      compiled <- ag_compile(chains)
      for (call in 1:3) y <- do.call(compiled, inputs)
      expect_identical(y$data, do.call(chains, inputs)$data)
      v <- given[[3]][rep(1, rows), ]
      centered <- (given[[1]] - v) * c(given[[4]])
      masked <- pmax(t(given[[2]]) - (centered * v + 0.25), 0)
      expect_close(y, (2 - masked * centered) * tanh(c(given[[4]])) - centered)
    }
  }
})
