test_that("a layer shows the settings that are not its defaults", {
  shown <- function(layer) format(layer, brief = TRUE)
  expect_identical(shown(ag_conv(1, 2, 3)), "ag_conv(1, 2, 3)")
  expect_identical(shown(ag_conv(1, 2, 3, 2:1, 1)), "ag_conv(1, 2, 3, stride = 2 x 1, padding = 1)")
  expect_identical(shown(ag_embedding(5, 2, base = 1)), "ag_embedding(5, 2, base = 1)")
  expect_identical(format(ag_flatten()), "ag_flatten()")
  expect_identical(
    format(ag_activation("leaky_relu", alpha = 0.2)),
    "ag_activation(name = leaky_relu, alpha = 0.2)"
  )
  expect_output(print(ag_sequential(ag_relu, exp)), "layer1: ag_relu\n  layer2: a function")
})

test_that("counts of one are singular", {
  expect_output(print(optimizer_sgd(ag_param(1))), "of 1 tensor:")
  expect_output(print(ag_dataloader(1:40)), "1 batch,")
  expect_output(print(ag_dataloader(1:64)), "2 batches,")
})

test_that("a tensor says which slice it shows, and has a summary", {
  x <- ag_tensor(array(1:16, c(2, 2, 2, 2)))
  expect_output(print(x), "[, , 1, 1]", fixed = TRUE)
  expect_identical(summary(x), summary(as.double(1:16)))
})

test_that("a part of a model's summary is a plain data frame", {
  rows <- summary(ag_sequential(ag_linear(2, 3)))
  expect_identical(rows[c("name", "parameters")], data.frame(name = "layer1", parameters = 9))
})

test_devices("a device's facts take a line each", {
  info <- ag_device_info()
  lines <- capture.output(info)
  expect_length(lines, 3 + length(info$limits) + nrow(info$fast_paths))
  expect_match(lines[[1]], info$name, fixed = TRUE)
  expect_identical(grepl(" on$", tail(lines, nrow(info$fast_paths))), info$fast_paths$on)
})

test_that("a newcomer's slips get advice", {
  x <- ag_ones(c(2, 2))
  expect_refusal(ag_zeros(2, 3), "type", "one vector")
  expect_refusal(ag_randn(2, 3), "type", "one vector")
  expect_refusal(ag_sequential(ag_flatten), "value", "Call it")
  expect_refusal(ag_dataloader(matrix(0, 9, 2), 1:9), "shape", "9 x 2.*a vector.*t\\(x\\)")
  expect_refusal(ag_dataloader(matrix(0, 9, 2), 1:8), "shape", "dimension.$")
  expect_refusal(colnames(x) <- c("a", "b"), "type", "dimnames\\(x\\$data\\)")
  expect_refusal(ag_tensor(NA_character_), "type", "not NA_character_")
})
