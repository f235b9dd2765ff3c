with_statistics <- function(model, x) {
  for (parameter in model$parameters()) {
    parameter$data <- parameter$data + between(0, 0.3, dim(parameter))
  }
  model$forward(x)
  model
}

test_devices("predict() evaluates in any batches, and restores each mode", {
  model <- small_net(ag_dropout(0.5), ag_batch_norm(5))
  x <- normal(3, 11)
  expected <- ag_eval(model)$forward(x)$data
  ag_train(model)
  ag_eval(model$layers[[3]])
  expect_close(with_grad_tape(predict(model, x, batch_size = 4)), expected)
  expect_close(predict(model, ag_tensor(x), batch_size = 5), expected)
  expect_identical(vapply(model$layers, `[[`, NA, "training"), c(TRUE, TRUE, FALSE, TRUE))
  expect_identical(dim(predict(model, x[, 0])), c(2L, 0L))
  both <- ag_module(function(self, x) list(same = x, total = ag_sum(x, along = 1)))
  expect_equal(
    predict(both, x, batch_size = 4),
    list(same = x, total = t(colSums(x))),
    tolerance = 1e-6
  )
  expect_refusal(predict(model, iris), "type", "data frame")
})

test_devices("predict() does not cut one sequence into batches, nor round ids", {
  layer <- ag_gru(2, 3)
  x <- normal(2, 7)
  expect_close(predict(layer, x, batch_size = 2), layer$forward(x))
  ag_dtype("bf16")
  table <- ag_embedding(600, 2)
  expect_close(predict(table, c(257, 599)), table$weight$data[, c(258, 600)], 0.01)
})

test_devices("large arrays are converted on their way to the device, ids and NA included", {
  x <- matrix(seq_len(1.2e6) %% 7, 1200)
  expect_identical(
    predict(ag_activation("none"), replace(x, 5, NA), batch_size = 950),
    replace(x, 5, NaN)
  )
  ag_perf_stats(reset = TRUE)
  ag_embedding(7, 1)$forward(ag_tensor(x))
  expect_identical(ag_perf_stats()$bytes_from_device, 0)
  expect_refusal(ag_embedding(6, 1)$forward(ag_tensor(x)), "index", "holds 6")
})

test_devices("an engine folds what it can, and gives the model's outputs", {
  x <- normal(6, 6, 2, 7)
  model <- with_statistics(
    x = x,
    ag_sequential(
      ag_sequential(
        ag_conv(2, 4, 3, padding = 1, bias = FALSE),
        ag_batch_norm(4),
        ag_activation("relu")
      ),
      ag_batch_norm(4),
      ag_pool(),
      ag_flatten(),
      ag_dropout(0.5),
      ag_linear(36, 5),
      ag_batch_norm(5),
      ag_activation("gelu"),
      ag_batch_norm(5),
      ag_linear(5, 3),
      ag_softmax
    )
  )
  expected <- predict(model, x)
  engine <- ag_inference(model, c(6, 6, 2), batch_size = 3, name = "net")
  expect_identical(
    vapply(engine$model$layers, function(layer) class(layer)[[1]], ""),
    c("ag_conv", "ag_batch_norm", "ag_pool", "ag_flatten", "ag_linear", "ag_linear", "function")
  )
  ag_load_state(model, lapply(ag_state(model), `*`, 0))
  for (turn in 1:3) {
    expect_close(predict(engine, x), expected)
  }
  for (i in 1:4) {
    expect_close(predict(engine, x[, , , i + 0:1]), expected[, i + 0:1])
  }
  expect_identical(ag_inference_stats(engine)$total_inferences, 29)
  expect_close(predict(engine, x[, , , 2]), expected[, 2])
  expect_true(model$training)
  expect_output(print(summary(engine)), "\"net\".*input 6 x 6 x 2.*3 x 3 x 4.*bytes")
})

test_devices("an engine in halves holds half the bytes", {
  model <- small_net(ag_batch_norm(5))
  x <- normal(3, 4)
  bytes <- function(engine) attr(summary(engine), "bytes")
  for (half in c("f16", "bf16")) {
    engine <- ag_inference(model, dtype = half)
    expect_close(predict(engine, x), predict(model, x), precisions[[half]])
    expect_identical(bytes(engine), bytes(ag_inference(model)) / 2)
  }
  expect_close(predict(ag_inference(model, device = "cpu"), x), predict(model, x))
})

test_devices("a batch norm is not folded into a dense layer that works on another dimension", {
  x <- normal(3, 2, 3, 4)
  model <- with_statistics(ag_sequential(ag_linear(3, 3), ag_batch_norm(3)), x)
  expect_close(predict(ag_inference(model, c(3, 2, 3)), x), predict(model, x))
  expect_refusal(predict(ag_inference(model), x), "shape", "input_shape")
})

test_devices("samples of differing shapes are grouped, and come back in order", {
  model <- ag_sequential(ag_gru(2, 3), ag_linear(3, 1))
  samples <- lapply(c(a = 4, b = 2, c = 4, d = 4, e = 2), function(time) normal(2, time))
  engine <- ag_inference(model, c(2, NA), batch_size = 2)
  expect_equal(predict(engine, samples), lapply(samples, predict, object = model), tolerance = 1e-5)
  stats <- ag_inference_stats(engine)
  expect_identical(unlist(stats[1:3], use.names = FALSE), c(5, 3, 5 / 3))
  expect_gt(stats$total_time_us, 0)
  expect_equal(stats$avg_time_per_sample_us, stats$total_time_us / 5)
  expect_output(print(stats), "total_batches +3")
  expect_identical(predict(engine, list()), list())
})

test_devices("a sample of the wrong size is named by its position", {
  samples <- list(1:3, 1:3, 1:4)
  expect_refusal(
    predict(ag_inference(small_net(), 3), samples),
    "shape",
    "Sample 3 has the shape 4, but `input_shape` is 3"
  )
  expect_refusal(predict(ag_inference(small_net()), samples), "shape", "Sample 3 has the shape 4")
  expect_refusal(predict(ag_inference(small_net()), list(1:3, "a")), "type", "Sample 2")
  expect_refusal(predict(ag_inference(small_net(), 3), normal(4, 2)), "shape", "Each sample")
  expect_refusal(ag_inference(small_net(), 0), "value", "`input_shape`")
})

test_devices("an engine serves a model that cannot be compiled, and any number of shapes", {
  reading <- ag_inference(ag_module(function(self, x) x * as.numeric(sum(x))))
  for (size in 1:3) {
    expect_close(predict(reading, c(size, 1)), c(size, 1) * (size + 1))
  }
  engine <- ag_inference(ag_activation("relu"))
  for (count in rep(1:20, each = 2)) {
    expect_identical(predict(engine, matrix(-1, 2, count)), matrix(0, 2, count))
  }
  expect_identical(nrow(ag_plans(engine$.runner$compiled)), 16L)
})

test_devices("a shape that recurs gives the same kind of result, under any defaults", {
  model <- ag_module(function(self, x) list(twice = 2 * x, more = list(x, ag_argmax(x), "label")))
  engine <- ag_inference(model, batch_size = 1000)
  for (call in 1:6) {
    x <- matrix(sample(100, 5 * 900, TRUE) + 0:4 / 8, 5)
    if (call == 5) {
      local_defaults("cpu", "f64")
    }
    expected <- list(twice = 2 * x, more = list(x, t(max.col(t(x))), "label"))
    expect_identical(predict(engine, x), expected)
  }
  expect_identical(ag_inference_stats(engine)$total_inferences, 6 * 900)
  expect_identical(ag_plans(engine$.runner$compiled)$replays, 4)
})

test_devices("a shape that recurs takes one submission", placements = c(gpu = "f32"), {
  skip_if(nzchar(Sys.getenv("VULKGRAD_GUARD")), "guards are read back")
  engine <- ag_inference(small_net())
  x <- normal(3, 1)
  for (call in 1:3) {
    ag_perf_stats(reset = TRUE)
    predict(engine, x)
  }
  expect_identical(ag_perf_stats()$submissions, 1)
})

test_devices("an engine refuses a bad id in a shape that recurs, and goes on", {
  layer <- ag_embedding(4, 2)
  engine <- ag_inference(layer)
  for (call in 1:3) {
    expect_close(predict(engine, t(c(3, call))), predict(layer, t(c(3, call))))
  }
  expect_refusal(predict(engine, t(c(3, 4))), "index", "holds 4")
  expect_close(predict(engine, t(c(0, 1))), predict(layer, t(c(0, 1))))
})

test_devices("an engine's memory does not grow with the number of samples", {
  engine <- ag_inference(ag_sequential(ag_linear(500, 8), ag_linear(8, 1)), batch_size = 64)
  x <- matrix(0.5, 500, 4000)
  ag_empty_cache()
  before <- ag_memory_stats()$used
  predict(engine, x)
  expect_lt(ag_memory_stats()$peak - before, 4 * length(x) / 8)
})

test_devices("a net from given weights computes with them", {
  weights <- list(normal(4, 3), normal(2, 4), normal(1, 2))
  x <- normal(3, 5)
  model <- ag_feedforward(
    c(3, 4, 2, 1),
    weights,
    list(1:4, NULL, 2),
    list("tanh", ag_activation("leaky_relu", 0.5))
  )
  hidden <- weights[[2]] %*% tanh(weights[[1]] %*% x + 1:4)
  expect_close(predict(model, x), weights[[3]] %*% pmax(hidden, hidden / 2) + 2)
  expect_refusal(
    ag_feedforward(c(3, 4, 3, 1), weights),
    "shape",
    "`weights\\[\\[2\\]\\]` is 2 x 4.*3 x 4"
  )
  expect_refusal(ag_feedforward(c(3, 4), weights), "shape", "`weights` has 3")
  expect_refusal(ag_feedforward(c(3, 4), weights[1], list(1:3)), "shape", "biases")
})

test_devices("a summary has each layer's shape and parameters", {
  rows <- summary(
    ag_sequential(ag_conv(1, 8, 3), ag_pool(), ag_flatten(), ag_linear(72, 10)),
    c(8, 8, 1)
  )
  expect_identical(rows$output, c("6 x 6 x 8", "3 x 3 x 8", "72", "10"))
  expect_identical(rows$parameters, c(80, 0, 0, 730))
  expect_output(print(rows), "810 parameters, 3,240 bytes")
  expect_identical(summary(small_net())$output, c("5", "2"))
  expect_identical(summary(small_nets$gpt()$model, 7)$output, c("12 x 7", NA, "11 x 7"))
  expect_identical(summary(ag_lstm(2, 3))$parameters, 84)
})

test_that("layers and norms without a bias or a gain are folded too", {
  model <- ag_sequential(
    ag_linear(3, 4, bias = FALSE), ag_batch_norm(4, bias = FALSE), ag_activation("tanh"),
    ag_batch_norm(4, affine = FALSE), ag_linear(4, 2, bias = FALSE)
  )
  x <- normal(3, 9)
  model$forward(x + 1)
  engine <- ag_inference(model)
  expect_length(engine$model$layers, 2)
  expect_close(predict(engine, x), predict(model, x))
})
