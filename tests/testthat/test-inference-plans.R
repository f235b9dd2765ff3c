# A module, so that the engine folds nothing before it records.
normed_module <- function() {
  model <- ag_module(
    function(self, x) {
      x <- ag_relu(self$first_norm$forward(self$first$forward(x)))
      ag_silu(self$second_norm$forward(self$second$forward(x)))
    },
    first = ag_conv(17, 19, 3, padding = 1),
    first_norm = ag_batch_norm(19),
    second = ag_conv(19, 19, 3, padding = 1, groups = 19, bias = FALSE),
    second_norm = ag_batch_norm(19)
  )
  model$forward(normal(7, 5, 17, 4) + 1)
  model
}

engine_plans <- function(engine) ag_plans(runner_of(engine)$compiled)

test_devices("an engine's plan works on its weights once, and again when they change", {
  model <- normed_module()
  engine <- ag_inference(model)
  x <- normal(7, 5, 17, 2)
  expect_served <- function() {
    expected <- predict(engine$model, x)
    for (i in 1:6) expect_identical(predict(engine, x), expected)
    expected
  }
  first <- expect_served()
  expect_identical(engine_plans(engine)$kernels, if (device == "cpu") 2 else 4)
  for (weight in engine$model$parameters()[c("first_W", "second_norm_gamma")]) {
    weight$data <- 2 * weight$data
    expect_false(identical(expect_served(), first))
    weight$data <- weight$data / 2
  }
  expect_identical(expect_served(), first)
})

test_devices("a convolution takes over only what varies by its channels", {
  layer <- ag_conv(2, 3, 2)
  x <- ag_tensor(normal(4, 4, 2, 3))
  shapes <- list(c(1, 1, 3), c(3, 1), c(1, 3), c(1, 1, 1, 3), c(1, 1, 3, 3), c(1, 1))
  for (extents in shapes) {
    weight <- ag_tensor(normal(extents))
    expect_equals_eager(function(prepare) {
      scaled <- prepare(function(x) ag_relu(layer$forward(x) * weight))
      lapply(1:3, function(i) scaled(x + i))
    })
  }
})

test_devices("a call like the last is counted, and may have integers or be a vector", {
  model <- small_net()
  engine <- ag_inference(model, 3)
  x <- matrix(c(1, 0, 3))
  expected <- predict(model, x)
  for (i in 1:4) predict(engine, x)
  totals <- engine$.totals
  for (same in list(x, c(x), matrix(c(1L, 0L, 3L)), c(1L, 0L, 3L))) {
    expect_identical(predict(engine, same), expected)
  }
  expect_identical(totals[["samples"]], 4)
  expect_identical(ag_inference_stats(engine)$total_inferences, 8)
  expect_identical(is.nan(predict(engine, c(1L, NA, 3L))), matrix(TRUE, 2))
  expect_refusal(predict(engine, 1:4), "shape", "input_shape")
  local_defaults("cpu", "f64")
  expect_identical(predict(engine, x), expected)
})

test_devices("results that are read in several parts are joined in order", {
  x <- matrix(as.numeric(seq_len(5e6)), 5)
  expect_identical(predict(ag_module(function(self, x) -x), x, batch_size = 3e5), -x)
})

test_that("an engine on a GPU packs weights of halves once, and again when they change", {
  skip_without_gpu()
  local_defaults("gpu", "bf16")
  engine <- ag_inference(ag_conv(9, 11, 3, padding = 1))
  x <- normal(7, 5, 9, 2)
  launches <- function(code) {
    ag_perf_stats(reset = TRUE)
    force(code)
    ag_perf_stats()$kernel_launches
  }
  for (turn in 1:2) {
    expected <- predict(engine$model, x)
    for (i in 1:4) expect_identical(predict(engine, x), expected)
    ag_profile(expect_identical(predict(engine, x), expected))
    engine$model$W$data <- -engine$model$W$data
  }
  plain <- ag_compile(engine$model$forward)
  for (i in 1:5) {
    saved <- launches(plain(ag_tensor(x))) - launches(predict(engine, x))
  }
  paths <- ag_device_info()$fast_paths
  expect_identical(saved, as.numeric(paths$on[paths$name == "tensor_cores_bf16"]))
})

test_devices("a group norm and its activation are served by one map", {
  model <- ag_sequential(ag_group_norm(2, 6), ag_activation("silu"))
  model$layers[[1]]$gamma$data <- normal(6, 1)
  x <- normal(5, 3, 6, 2)
  engine <- ag_inference(model)
  for (i in 1:4) expect_identical(predict(engine, x), predict(engine$model, x))
  expect_identical(engine_plans(engine)$kernels, 2)
  others <- list(normal(5, 3, 6, 2), normal(1, 3, 6), normal(1, 1), normal(5, 1))
  for (other in lapply(others, ag_tensor)) {
    expect_equals_eager(function(prepare) {
      scaled <- prepare(function(x) model$layers[[1]]$forward(x) * other)
      lapply(1:3, function(i) scaled(ag_tensor(x^i)))
    })
  }
})
