# With a gradient that never changes, each of Adam's steps moves a parameter by the rate.
step_on <- function(optimizer, params, slope = 1) {
  optimizer$step(backward(with_grad_tape(Reduce(`+`, lapply(params, sum)) * slope)))
  optimizer$zero_grad()
}

test_devices("Adam counts steps for each parameter", placements = every_placement, {
  early <- ag_param(0)
  late <- ag_param(c(0, 0))
  optimizer <- optimizer_adam(list(early, late))
  for (i in 1:50) step_on(optimizer, list(early))
  for (i in 1:20) step_on(optimizer, list(early, late))
  expect_close(late, c(-0.02, -0.02), 1e-4)
  expect_close(early, -0.07, 1e-4)
  expect_identical(optimizer$t, 70L)
  added <- ag_param(0)
  optimizer$params <- list(added, late)
  step_on(optimizer, list(added, late))
  expect_close(c(added$data, late$data), c(-0.001, -0.021, -0.021), 1e-4, floor = 0)
  expect_identical(optimizer_counts(optimizer)$steps, c(1L, 21L))
  restore_optimizer_counts(optimizer, optimizer_counts(optimizer, c("a", "b")), c("b", "a"))
  expect_identical(optimizer_counts(optimizer)$steps, c(21L, 1L))
})

test_devices("assigning `$t` sets every count", {
  params <- list(ag_param(0), ag_param(0))
  optimizer <- optimizer_adam(params, lr = 1)
  step_on(optimizer, params[1])
  optimizer$t <- 99
  step_on(optimizer, params[2])
  expect_close(params[[2]], -0.1 / (1 - 0.9^100) / sqrt(0.001 / (1 - 0.999^100)))
  expect_identical(optimizer_counts(optimizer)$steps, c(99L, 100L))
})

test_devices("a skipped step is not counted", placements = c(cpu = "f16", gpu = "f16"), {
  scenario <- function(prepare) {
    wide <- ag_param(0, "cpu", if (device == "cpu") "f64" else "f32")
    params <- list(ag_param(0), ag_param(0), wide)
    optimizer <- optimizer_adam(params)
    step <- prepare(function(slope, first) {
      step_on(optimizer, if (first) params[1] else params, slope)
    })
    slope <- function(value) ag_tensor(value, dtype = "f32")
    ag_perf_stats(reset = TRUE)
    for (i in 1:2) step(slope(Inf), TRUE)
    expect_identical(ag_perf_stats()$bytes_from_device, 0)
    for (value in c(Inf, 1, 1, Inf, 1, 1, 1)) step(slope(value), FALSE)
    expect_close(sapply(params, as.numeric), rep(-0.005, 3), 1e-4)
    expect_identical(optimizer$t, 9L)
    counts <- optimizer_counts(optimizer)
    expect_identical(counts, list(steps = c(9L, 7L, 7L), skipped = c(4L, 2L, 2L)))
    optimizer$t <- 5L
    step(slope(1), TRUE)
    expect_identical(optimizer_counts(optimizer), list(steps = c(6L, 5L, 5L), skipped = integer(3)))
    optimizer$t <- 9L
    restore_optimizer_counts(optimizer, counts)
    expect_identical(optimizer_counts(unserialize(serialize(optimizer, NULL))), counts)
    step(slope(1), FALSE)
    optimizer$step()
    expect_identical(optimizer_counts(optimizer)$skipped, counts$skipped)
    restore_optimizer_counts(optimizer, NULL)
    expect_identical(optimizer_counts(optimizer), list(steps = rep(11L, 3), skipped = integer(3)))
    params
  }
  expect_equals_eager(scenario)
})

test_devices("plans that reach different parameters take turns", {
  plans <- expect_equals_eager(function(prepare) {
    heads <- list(ag_linear(3, 2), ag_linear(3, 2))
    optimizer <- optimizer_adamw(heads, lr = 0.1)
    step <- prepare(function(x, y, head) train_step(heads[[head]], optimizer, x, y))
    for (head in c(1, 1, 1, 2, 1, 2, 2, 1, 1, 2, 2, 1)) step(normal(3, 4), normal(2, 4), head)
    list(lapply(heads, weights_of), optimizer$t, optimizer_counts(optimizer))
  })
  expect_setequal(plans$replays, c(6, 4))
})

test_devices("a step that fails while it is recorded is not counted", {
  w <- ag_param(1)
  optimizer <- optimizer_adam(list(w))
  w$data <- 1:2
  expect_refusal(ag_compile(function() step_on(optimizer, list(w)))(), "shape")
  expect_identical(list(optimizer$t, optimizer_counts(optimizer)$steps), list(0L, 0L))
})

test_devices("a checkpoint keeps each parameter's count", {
  x <- normal(3, 8)
  y <- normal(2, 8)
  trained <- function(stops, checkpoint = NULL) {
    for (epochs in stops) {
      withr::local_seed(2)
      model <- small_net()
      optimizer <- optimizer_adam(model$parameters(), 0.1)
      for (i in 1:5) step_on(optimizer, model$parameters()[1])
      suppressMessages(ag_fit(model, x, y, ag_mse_loss, optimizer, epochs, checkpoint = checkpoint))
    }
    weights_of(model)
  }
  expect_identical(trained(c(2, 4), withr::local_tempfile()), trained(4))
})
