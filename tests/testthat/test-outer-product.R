test_devices("a plain vector that stretches a row says so, and a dim silences it", {
  row <- ag_tensor(t(1:4))
  v <- c(1, 0, 0, 0)
  expect_close(expect_one_warning(row * v, "shape", "4 x 4"), outer(v, 1:4))
  expect_identical(conditionCall(caught_warnings(row * v)[[1]]), quote(row * v))
  binary <- c(
    `+`, `-`, `*`, `/`, `^`, `==`, `<`, `&`, ag_add, ag_sub, ag_mul, ag_div, ag_maximum,
    ag_minimum, ag_scale, ag_pow, ag_clamp, function(a, b) ag_where(a, b, 0)
  )
  for (fn in binary) {
    expect_one_warning(fn(row, v), "shape", "`dim`")
    expect_one_warning(fn(v, row), "shape", "`dim`")
    expect_no_warning(list(fn(row, matrix(v)), fn(row, array(v)), fn(row, t(v)), fn(row, 2)))
    expect_no_warning(list(fn(row, ag_tensor(v)), fn(t(row), v), fn(sum(row), v)))
  }
  expect_no_warning(ag_where(ag_ones(c(4, 4)), row, v))
  expect_no_warning(backward(with_grad_tape(ag_mse_loss(ag_linear(1, 1)$forward(row), v))))
})

test_devices("so does one that a compiled function or a fit's loss gets", {
  model <- ag_linear(2, 1)
  x <- normal(2, 4)
  y <- c(1, 2, 3, 4)
  errors <- c(function(x, y) model$forward(x) - y, function(x, y) model$forward(x) - log(y + 1))
  for (error in errors) {
    compiled <- ag_compile(error)
    expected <- expect_no_warning(error(x, matrix(y)))
    expect_close(expect_one_warning(compiled(x, y), "shape", "4 x 4"), expected)
    expect_no_warning(list(compiled(x, matrix(y)), compiled(x, array(y)), compiled(x, t(y))))
  }
  expect_no_warning(ag_compile(function(x, y) model$forward(x) - t(y))(x, y))
  fit <- function(loss) ag_fit(model, x, y, loss, epochs = 1, verbose = FALSE)
  expect_no_warning(fit(function(out, target) mean((out - target)^2)))
  expect_one_warning(fit(function(out, target) mean(y * (out - target)^2)), "shape", "4 x 4")
})

test_that("a vector beside a row is told to turn only if it would then fit", {
  row <- ag_ones(c(1, 3))
  expect_warning(row - 1:3, "3 x 3 result. Use `t()`", fixed = TRUE)
  expect_warning(row - 1:4, "4 x 3 result. Give it a `dim`", fixed = TRUE)
})
