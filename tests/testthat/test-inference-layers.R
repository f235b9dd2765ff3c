test_that("an engine folds layers that have no bias or no parameters", {
  withr::local_seed(1)
  x <- normal(3, 9)
  model <- ag_sequential(
    ag_batch_norm(3, affine = FALSE), ag_linear(3, 4, bias = FALSE), ag_activation("elu"),
    ag_linear(4, 2, bias = FALSE), ag_batch_norm(2, bias = FALSE)
  )
  model$forward(x + 1)
  expect_close(predict(ag_inference(model), x), predict(model, x))
})

test_that("predict() does not cut one sequence into batches for a convolution in time", {
  layer <- ag_temporal_conv(3, 2, 3)
  x <- normal(3, 9)
  expect_close(predict(layer, x, batch_size = 4), layer$forward(x))
})

test_that("a chain whose `$forward` was replaced is served as it is", {
  withr::local_seed(1)
  x <- normal(3, 9)
  inner <- ag_sequential(ag_linear(3, 3), ag_activation("relu"))
  inner$forward <- local({
    first <- inner$layers[[1]]
    function(x) -first$forward(x)
  })
  for (model in list(inner, ag_sequential(inner, ag_linear(3, 2)))) {
    expect_close(predict(ag_inference(model), x), model$forward(x))
    expect_close(predict(model, x, batch_size = 2), model$forward(x))
  }
})

test_devices("predict() frees what passes between layers, but not what a function may keep", {
  seen <- list()
  keep <- function(x) {
    seen[[length(seen) + 1L]] <<- x
    x
  }
  first <- ag_linear(3, 400)
  rest <- list(ag_dropout(0.5), ag_activation("relu"), ag_batch_norm(400), ag_linear(400, 1))
  x <- normal(3, 800)
  predict(ag_sequential(c(list(first, keep), rest)), x, batch_size = 400)
  expect_close(do.call(cbind, lapply(seen, as.array)), first$forward(x))
  ag_empty_cache()
  before <- ag_memory_stats()$used
  predict(ag_sequential(c(list(first), rest)), x, batch_size = 100)
  expect_lt(ag_memory_stats()$peak - before, 4 * 4 * 400 * 100)
})

test_that("batch norm in evaluation gives the same bits with a tape and without", {
  withr::local_seed(1)
  for (device in c("cpu", if (ag_gpu_available()) "gpu")) {
    for (dtype in c("f32", "bf16", if (device == "cpu") "f64")) {
      local_defaults(device, dtype)
      for (layer in list(ag_batch_norm(3), ag_batch_norm(3, affine = FALSE))) {
        layer$forward(normal(3, 5) + 1)
        ag_eval(layer)
        for (given in unique(c(dtype, "f32", "bf16"))) {
          x <- ag_tensor(normal(4, 2, 3, 2), dtype = given)
          taped <- with_grad_tape(layer$forward(x))
          plain <- layer$forward(x)
          expect_identical(list(plain$dtype, plain$data), list(taped$dtype, taped$data))
        }
      }
    }
  }
})
