test_devices("a profile counts each kernel's calls, bytes and operations", {
  a <- ag_randn(c(30, 50))
  b <- ag_randn(c(50, 20))
  profile <- ag_profile({
    for (i in 1:3) {
      product <- ag_matmul(a, b)
    }
    total <- sum(exp(a))
  })
  expect_close(total, sum(exp(a$data)))
  rows <- profile[match(c("matmul", "map(exp)", "sum"), profile$kernel), ]
  expect_identical(nrow(profile), 3L)
  expect_identical(rows$calls, c(3, 1, 1))
  expect_identical(unique(rows$device), device)
  expect_true(all(rows$seconds > 0) && !is.unsorted(rev(profile$seconds)))
  expect_equal(1e9 * rows$seconds * rows$gb_per_second, 4 * c(3 * 3100, 3000, 1501))
  expect_equal(1e9 * rows$seconds * rows$gflop_per_second, c(3 * 2 * 30 * 50 * 20, 1500, 1500))
  expect_equal(attr(profile, "busy"), sum(profile$seconds) / attr(profile, "wall_seconds"))
  expect_lte(attr(profile, "busy"), 1)
})

test_devices("a profile by shape tells layers apart", {
  model <- ag_sequential(ag_linear(3, 7), ag_linear(7, 7), ag_linear(7, 7))
  x <- ag_randn(c(3, 5))
  expect_null(ag_profile(model$forward(x))$shapes)
  profile <- ag_profile(model$forward(x), by_shape = TRUE)
  rows <- match(c("7x5 <- 7x3, 3x5", "7x5 <- 7x7, 7x5"), profile$shapes)
  expect_identical(profile$calls[rows], c(1, 2))
  expect_output(print(profile), "7x5 <- 7x3, 3x5")
  expect_refusal(ag_profile(1, by_shape = NA), "value", "by_shape")
})

test_devices("convolutions and attention have their customary counts", {
  operations <- function(profile, kernel) {
    row <- profile[profile$kernel == kernel, ]
    1e9 * row$seconds * row$gflop_per_second
  }
  x <- ag_param(normal(5, 5, 2, 3))
  weight <- ag_param(normal(3, 3, 2, 4))
  profile <- ag_profile(backward(with_grad_tape({
    sum(ag_conv2d(x, weight)) + sum(ag_softmax(ag_attention(x, x, x)))
  })))
  for (kernel in c("conv2d", "conv2d_input_gradient", "conv2d_weight_gradient")) {
    expect_equal(operations(profile, kernel), 2 * (3 * 3 * 4 * 3) * (3 * 3 * 2))
  }
  expect_equal(operations(profile, "attention"), 4 * 5 * 5 * 5 * 6)
  expect_identical(operations(profile, "softmax"), NA_real_)
})

test_devices("a compiled step shows its fused kernels, and computes the same", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    step <- prepare(stepper(model, optimizer_adam(model)))
    losses <- steps(step, 2)
    ag_profile(losses <- c(losses, steps(step)))
    c(losses, steps(step))
  })
  expect_identical(plans$replays, 7)
  chain <- ag_compile(function(x) tanh(exp(x) + 1))
  x <- ag_ones(9)
  chain(x)
  profile <- ag_profile(replicate(5, chain(x)))
  expect_identical(profile$calls[profile$kernel == "map(exp, add, tanh)"], 5)
  expect_identical(setdiff(profile$kernel, "copy"), "map(exp, add, tanh)")
})

test_devices("a profile may have more kernels than the GPU's timer holds at once", {
  x <- ag_ones(2)
  profile <- ag_profile(
    for (i in 1:4500) {
      x <- x + 1
    }
  )
  expect_identical(c(profile$calls, x$data), c(4500, 4501, 4501))
  expect_true(profile$seconds > 0 && profile$share <= 1)
})

test_kernels("a user's kernel has its name, and copies have their own time", {
  kernel <- ag_kernel(axpy_source, "axpy")
  profile <- ag_profile(ag_launch(kernel, 1, ag_tensor(1:5000), ag_tensor(1:5000), 9L, 1))
  expect_identical(profile$kernel, "axpy")
  expect_gt(attr(profile, "transfer_seconds"), 0)
})

test_devices("an error ends the profile, and none can be nested", {
  x <- ag_ones(3)
  expect_error(ag_profile(stop(class(exp(x)))), "ag_tensor")
  expect_refusal(ag_profile(ag_profile(1)), "value", "inside another")
  expect_refusal(ag_compile(function(x) ag_profile(x))(x), "compile", "ag_profile")
  tanh(x)
  expect_identical(ag_profile(sqrt(x))$kernel, "map(sqrt)")
})

test_that("a profile prints and plots, even an empty one", {
  rows <- list(
    kernel = c("sum", "matmul"),
    device = "cpu",
    calls = c(2, 1e5),
    seconds = c(5e-4, 0.5),
    bytes = c(1e6, 1e9),
    operations = c(NA, 1e12)
  )
  profile <- new_profile(rows, 2, 0.01)
  expect_identical(
    capture.output(print(profile, n = 1)),
    c(
      "<ag_profile: 100,002 kernels in 2 s, the device busy for 25% of it; transfers 10 ms>",
      " kernel  calls   time GB/s GFLOP/s share",
      " matmul 100000 500 ms    2    2000 25.0%",
      " and 1 more"
    )
  )
  expect_identical(class(head(profile, 1)), "data.frame")
  withr::local_pdf(NULL)
  for (shown in list(profile, ag_profile(NULL))) {
    expect_output(print(shown), "kernels in")
    expect_identical(plot(shown, n = 1, main = "Title"), shown)
  }
})
