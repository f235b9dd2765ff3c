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
