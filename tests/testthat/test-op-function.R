scaled_product <- ag_function(
  function(a, b, scale = 1) scale * a * b,
  function(grad, output, a, b, scale = 1) list(scale * grad * b, scale * grad * a)
)

test_devices(placements = every_placement, "a user's op has its value and its own gradient", {
  a <- ag_param(c(1, 2, 3))
  b <- ag_param(c(4, 5, 6))
  out <- with_grad_tape(sum(
    scaled_product(scale = 2, b = b, a = a) + scaled_product(a, c(1, 1, 2))
  ))
  backward(out)
  expect_identical(as.numeric(out), 73)
  expect_identical(c(a$grad, b$grad), c(9, 11, 14, 2, 4, 6))
})

test_devices("gradients may come by name, bare, as arrays or as NULL", {
  gradients <- function(rule) {
    inputs <- list(ag_param(1:2), ag_param(3:4))
    op <- ag_function(function(a, b) a + b, rule)
    backward(with_grad_tape(sum(op(inputs[[1]], inputs[[2]]))))
    c(inputs[[1]]$grad, inputs[[2]]$grad)
  }
  expect_identical(gradients(function(grad, ...) list(b = 2 * grad, a = grad)), c(1, 1, 2, 2))
  expect_identical(gradients(function(grad, ...) list(NULL, c(5, 6))), c(0, 0, 5, 6))
  expect_identical(gradients(function(grad, output, a, b) list(output, output)), c(4, 6, 4, 6))
  expect_identical(c(gradient_of(ag_function(identity, function(grad, ...) -grad), 1:2)), c(-1, -1))
})

test_devices("the user's tensors outlive the walk, and the inputs stay as they were", {
  outside <- ag_tensor(c(7, 8))
  kept <- NULL
  op <- ag_function(
    function(x) {
      x$data <- c(0, 0)
      outside
    },
    function(grad, output, x) {
      kept <<- list(grad, output, x)
      list(outside)
    }
  )
  w <- ag_param(c(1, 2))
  backward(with_grad_tape(sum(3 * op(w))))
  gradient_of(function(x) exp(x)^2, 1:2)
  expect_identical(unlist(values_of(c(kept, outside, w))), c(3, 3, 7, 8, 1, 2, 7, 8, 1, 2))
  expect_false(outside$requires_grad)
})

test_devices("ag_gradcheck() tells a right gradient from a wrong one", {
  inputs <- list(a = ag_param(normal(3, 2)), b = ag_param(normal(3, 2)))
  check <- function(op) ag_gradcheck(function(p) sum(op(p$a, p$b)^2), inputs, quiet = TRUE)
  expect_true(check(scaled_product))
  expect_false(check(ag_function(`*`, function(grad, output, a, b) list(grad * a, grad * b))))
})

test_devices("a user's op replays, and follows the variables that it names", {
  plans <- expect_equals_eager(function(prepare) {
    leak <- 0.1
    op <- ag_function(ag_relu, function(grad, output, x) grad * ((x > 0) + leak))
    model <- small_net(ag_module(function(self, x) op(x)))
    step <- prepare(stepper(model, optimizer_sgd(model)))
    first <- steps(step)
    leak <- 0.5
    list(first, steps(step), weights_of(model))
  })
  expect_identical(plans$replays, c(2, 2))
})

test_that("wrong results of either function are named", {
  run <- function(rule, forward = function(left, right) left + right) {
    op <- ag_function(forward, rule)
    backward(with_grad_tape(sum(op(ag_param(matrix(1, 2, 3)), ag_param(1:2)))))
  }
  expect_refusal(
    run(function(grad, ...) list(grad, grad)),
    "shape",
    "2 x 3 gradient for `right`, which is 2 x 1"
  )
  expect_refusal(
    run(function(grad, ...) grad),
    "value",
    "each of `left`, `right`, but it returned 1"
  )
  expect_refusal(run(function(grad, ...) list(grad, "a")), "type", "gradient of `right`")
  expect_refusal(run(identity, function(a, b) 1), "type", "must return a tensor")
  hidden <- ag_param(2)
  expect_refusal(run(identity, function(a, b) a * hidden), "value", "not one of its arguments")
  expect_refusal(scaled_product(c = 1), "value", "do not fit")
  expect_refusal(ag_function(identity, NULL), "type", "`backward`")
  expect_identical(c(gradient_of(exp, 0)), 1)
})

kernel_activation <- function(value, slope) {
  kernels <- lapply(c(value, slope), function(formula) {
    ag_kernel(glsl(
      buffers("xs", "ys"),
      sprintf("if (i < xs.length()) { float x = xs[i]; ys[i] = %s; }", formula)
    ))
  })
  apply_kernel <- function(kernel, x) {
    y <- ag_zeros(dim(x), x$device, x$dtype)
    ag_launch(kernel, ceiling(length(x) / 32), x, y)
    y
  }
  ag_function(function(x) apply_kernel(kernels[[1]], x), function(grad, output, x) {
    grad * apply_kernel(kernels[[2]], x)
  })
}

test_kernels("an op made of kernels is checked, even beside a kink", {
  inputs <- list(x = ag_param(c(normal(20), 0.002, -0.003)))
  check <- function(...) {
    op <- kernel_activation(...)
    ag_gradcheck(function(p) sum(op(p$x)), inputs, quiet = TRUE)
  }
  expect_true(check("x + sin(x) * sin(x)", "1 + sin(2 * x)"))
  expect_true(check("abs(x)", "sign(x)"))
  expect_false(check("x + sin(x) * sin(x)", "1 + 1.01 * sin(2 * x)"))
  expect_identical(c(inputs$x$device, inputs$x$dtype), c("gpu", "f32"))
})

test_kernels("an op made of kernels trains like its composed twin, compiled or not", {
  scenario <- function(op) {
    function(prepare) {
      model <- small_net(ag_module(function(self, x) op(x)))
      list(steps(prepare(stepper(model, optimizer_sgd(model, 0.1))), 4), weights_of(model))
    }
  }
  own <- scenario(kernel_activation("x / (1 + x * x)", "(1 - x * x) / pow(1 + x * x, 2)"))
  expect_identical(expect_equals_eager(own)$replays, 3)
  outcome <- function(run) unlist(values_of(withr::with_seed(1, run(identity))))
  expect_close(outcome(own), outcome(scenario(function(x) x / (1 + x^2))))
})
