test_devices("ag_grad() gives tensors, and leaves `$grad` and the tape as they were", {
  w <- ag_param(matrix(1:6, 2, dimnames = list(c("a", "b"), NULL)))
  b <- ag_param(c(1, -1))
  unused <- ag_param(matrix(1, 3, 2))
  loss <- with_grad_tape({
    hidden <- w * b
    sum(hidden^2)
  })
  found <- ag_grad(loss, list(w = w, hidden = hidden, again = w, unused = unused))
  expect_named(found, c("w", "hidden", "again", "unused"))
  expect_close(found$w, 2 * w$data)
  expect_identical(dimnames(found$w), dimnames(w))
  expect_close(found$hidden, 2 * hidden$data)
  expect_close(found$again, found$w$data)
  expect_identical(found$unused$data, matrix(0, 3, 2))
  expect_false(found$w$requires_grad)
  expect_identical(found$w$device, device)
  expect_close(ag_grad(loss, loss), matrix(1))
  expect_null(w$grad)
  backward(loss)
  expect_close(w$grad, found$w$data)
  expect_refusal(ag_grad(loss, w), "value", "spent")
})

test_devices("`grad_output` weighs the output, and is spared", {
  x <- ag_param(matrix(1:6, 2))
  weights <- ag_tensor(matrix(6:1, 3))
  y <- with_grad_tape(ag_reshape(x^2, 3, 2))
  for (create_graph in c(FALSE, TRUE)) {
    for (given in list(weights, weights$data, 6:1)) {
      expect_close(ag_grad(y, x, create_graph, given), 2 * x$data * 6:1)
    }
  }
  expect_close(weights, matrix(6:1, 3))
})

test_devices("derivatives go to any order, and end in zeros", {
  x <- ag_param(c(0.5, -2))
  with_grad_tape({
    y <- x^4
    for (order in 1:6) {
      y <- ag_grad(sum(y), x, create_graph = TRUE)
      expect_close(y, choose(4, order) * factorial(order) * x$data^max(4 - order, 0), floor = 1)
    }
  })
})

test_devices("a recorded gradient is continued by other tapes", {
  x <- ag_param(c(1, 2))
  expected <- 3 * x$data^2 + 36 * x$data^3
  y <- with_grad_tape(sum(x^3))
  slope <- ag_grad(y, x, create_graph = TRUE)
  for (turn in 1:2) {
    x$grad <- NULL
    backward(with_grad_tape(y + sum(slope^2)))
    expect_close(x$grad, expected)
  }
  x$grad <- NULL
  backward(with_grad_tape({
    y <- with_grad_tape(sum(x^3))
    slope <- ag_grad(y, x, create_graph = TRUE)
    y + sum(slope^2)
  }))
  expect_close(x$grad, expected)
})

test_devices("a derivative is that of the values that were recorded", {
  x <- ag_param(c(1, 2))
  y <- with_grad_tape(sum(x^3))
  x$data <- c(10, 10)
  slope <- ag_grad(y, x, create_graph = TRUE)
  expect_close(ag_grad(slope, x, grad_output = c(1, 1)), matrix(c(6, 12)))
})

test_devices("a parameter that an inner tape used in between has its whole gradient", {
  x <- ag_param(3)
  y <- with_grad_tape({
    before <- x^2
    with_grad_tape(ag_param(1) * ag_param(2) * x)
    before * x
  })
  expect_close(ag_grad(y, x), matrix(27))
  expect_close(ag_grad(ag_grad(y, x, TRUE), x), matrix(18))
})

test_devices("a step with a penalty on a gradient compiles to the same bits", {
  net <- ag_sequential(ag_linear(3, 5, "tanh"), ag_layer_norm(5), ag_linear(5, 1))
  step <- function(x) {
    loss <- with_grad_tape({
      x <- ag_param(x)
      mean((ag_sum(ag_grad(sum(net$forward(x)), x, create_graph = TRUE)^2, along = 1) - 1)^2)
    })
    ag_grad(loss, net$parameters())
  }
  compiled <- ag_compile(step)
  for (turn in 1:3) {
    x <- normal(3, 7)
    expect_identical(lapply(compiled(x), `[[`, "data"), lapply(step(x), `[[`, "data"))
  }
})

test_that("an ag_function() is differentiated again, or refused", {
  x <- ag_param(c(1, 2))
  second <- function(backward) {
    cube <- ag_function(function(x) ag_tensor(x$data^3), backward)
    with_grad_tape(ag_grad(sum(ag_grad(sum(cube(x)), x, create_graph = TRUE)), x))
  }
  square <- ag_function(function(x) ag_tensor(x$data^2), function(g, y, x) 2 * g * x)
  expect_close(second(function(g, y, x) 3 * g * x^2), 6 * x$data)
  expect_close(second(function(g, y, x) 3 * g * square(x)), 6 * x$data)
  leaving <- list(
    function(g, y, x) 3 * g * x$data^2,
    function(g, y, x) 3 * g * as.numeric(x)^2,
    function(g, y, x) 3 * g * ag_detach(x)^2,
    function(g, y, x) 3 * g * ag_tensor(x)^2,
    function(g, y, x) g * ag_no_grad(3 * x^2)
  )
  for (backward in leaving) {
    expect_refusal(second(backward), "derivative", "cannot be differentiated again")
  }
  expect_identical(x$data, matrix(c(1, 2)))
})

test_that("ag_grad() names what is wrong with its arguments", {
  x <- ag_param(c(1, 2))
  y <- with_grad_tape(x^2)
  expect_refusal(ag_grad(y, x), "shape", "grad_output")
  expect_refusal(ag_grad(y, x, grad_output = 1:3), "shape", "`grad_output` is 3 x 1")
  expect_refusal(ag_grad(sum(x), x), "value", "not recorded")
  expect_refusal(ag_grad(y, list(a = x, b = ag_ones(2)), grad_output = 1:2), "value", "`b`")
  expect_refusal(ag_grad(y, 1:2), "type", "inputs")
  expect_refusal(ag_grad(with_grad_tape(sum(x)), y), "value", "another tape")
})

test_that("Jacobians, Hessians and directional derivatives of R functions are exact", {
  rosenbrock <- function(p) 100 * (p[2] - p[1]^2)^2 + (1 - p[1])^2
  labels <- list(c("a", "b"), c("a", "b"))
  expect_identical(
    ag_hessian(rosenbrock, c(a = 1, b = 1)),
    matrix(c(802, -400, -400, 200), 2, dimnames = labels)
  )
  # Few outputs take the walk back, and many the walk forward.
  for (count in c(0, 1, 3, 20)) {
    time <- seq_len(count) / 7
    decay <- function(p) p[1] * exp(-p[2] * time)
    expected <- matrix(c(exp(-0.3 * time), -2 * time * exp(-0.3 * time)), count, 2)
    expect_equal(ag_jacobian(decay, c(2, 0.3)), expected, tolerance = 1e-14)
    expect_equal(ag_jvp(decay, c(2, 0.3), c(1, -2)), c(expected %*% c(1, -2)), tolerance = 1e-14)
  }
  pieces <- list(scale = 2, m = matrix(1:4, 2))
  expect_equal(unname(ag_jacobian(function(p) p$scale * p$m, pieces)), cbind(1:4, diag(2, 4)))
  expect_equal(ag_jvp(function(m) m %*% m, diag(2), matrix(1:4, 2)), matrix(2 * 1:4, 2))
  expect_identical(ag_jacobian(function(p) c(1, 2, 3), 1), matrix(0, 3, 1))
  expect_identical(ag_jacobian(identity, 1:2), diag(2))
  expect_identical(ag_hessian(sum, 1:2), matrix(0, 2, 2))
  expect_refusal(ag_hessian(identity, 1:2), "shape", "one number")
  expect_refusal(ag_jvp(identity, 1:2, 1), "shape", "`v` has 1")
  expect_refusal(ag_jacobian(identity, "a"), "type", "`x`")
  expect_refusal(ag_jacobian(function(p) "a", 1), "type", "fn\\(x\\)")
})

test_devices("at a tensor they are tensors, which a tape can differentiate", {
  x <- ag_param(c(1, 2, 3))
  w <- ag_param(2)
  cubes <- function(x) w * x^3
  expect_close(ag_jacobian(cubes, x), diag(6 * (1:3)^2))
  expect_close(ag_jvp(cubes, x, c(1, 0, 1)), matrix(c(6, 0, 54)))
  expect_false(ag_hessian(function(x) sum(cubes(x)), x)$requires_grad)
  backward(with_grad_tape(sum(ag_hessian(function(x) sum(cubes(x)), x))))
  expect_close(x$grad, matrix(12, 3))
  expect_close(w$grad, matrix(36))
})

test_that("an objective may take gradients itself", {
  objective <- ag_objective(function(p) sum(ag_grad(sum(p^3), p, create_graph = TRUE)^2), c(1, 2))
  for (turn in 1:4) {
    par <- c(turn, 2)
    expect_equal(objective$fn(par), sum(9 * par^4))
    expect_equal(objective$gr(par), 36 * par^3)
    expect_equal(objective$he(par), diag(108 * par^2))
  }
})
