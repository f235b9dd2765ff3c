test_devices("convolutions of random geometry match the reference", {
  for (trial in 1:6) {
    pair <- function(most, least = 1) sample(least:most, 2, replace = TRUE)
    kernel <- pair(4)
    dilation <- pair(2)
    groups <- sample(3, 1)
    channels <- pair(5)
    case <- convolution_case(
      c((kernel - 1) * dilation + pair(9), groups * channels[[1]], sample(3, 1)),
      c(kernel, channels * c(1, groups)),
      stride = pair(3),
      padding = pair(2, 0),
      dilation = dilation,
      groups = groups
    )
    check_op_case(case, paste("trial", trial))
  }
})

test_that("a convolution of several blocks of lines and runs of images matches the reference", {
  local_defaults("cpu", "f64")
  withr::local_seed(1)
  check_op_case(convolution_case(c(19, 13, 9, 17), c(3, 3, 9, 3), padding = 1), "blocks")
})

test_devices(
  "convolutions that fill large tiles, and cut their sums, are right",
  placements = half_placements,
  {
    check_large_case(
      convolution_case(c(16, 12, 8, 5), c(3, 3, 8, 40), padding = 1),
      "several tiles"
    )
    if (device == "cpu" || has_real_gpu) {
      check_large_case(convolution_case(c(67, 45, 17, 4), c(3, 3, 17, 70), padding = 1), "odd")
    }
    if (device == "gpu" && has_real_gpu) {
      check_large_case(
        convolution_case(c(32, 32, 72, 40), c(2, 2, 72, 72), padding = 1, dilation = 2),
        "large"
      )
    }
  }
)

test_that("a convolution gives the same bits on any number of threads", {
  inputs <- withr::with_seed(1, list(normal(30, 29, 9, 19), normal(3, 3, 9, 11)))
  results <- lapply(c(1, several_threads), function(threads) {
    previous <- ag_threads(threads)
    withr::defer(ag_threads(previous))
    parameters <- lapply(inputs, ag_param)
    loss <- with_grad_tape(sum(do.call(ag_conv2d, parameters)^2))
    backward(loss)
    c(loss$data, lapply(parameters, `[[`, "grad"))
  })
  expect_identical(results[[1]], results[[2]])
})

test_devices("max pooling passes on NaN and -Inf, and gives ties to the first", {
  image <- array(c(1, NaN, -Inf, -Inf, 2, 3, -Inf, -Inf), c(4, 2, 1, 1))
  expect_close(ag_max_pool2d(image, 2), c(NaN, -Inf))
  expect_close(ag_max_pool2d(array(-5, c(2, 2, 1, 1)), 2, padding = 1), rep(-5, 4))
  expect_close(gradient_of(function(x) ag_max_pool2d(x, 2), array(1, c(2, 2, 1, 1))), c(1, 0, 0, 0))
})

test_devices("an empty batch, or no channels, gives plain images", placements = half_placements, {
  weight <- ag_param(normal(3, 3, 2, 4))
  out <- with_grad_tape(sum(ag_upsample2d(
    ag_max_pool2d(ag_conv2d(array(0, c(6, 6, 2, 0)), weight), 2),
    2
  )))
  backward(out)
  expect_identical(weight$grad, array(0, dim(weight)))
  expect_close(ag_conv2d(array(0, c(3, 3, 0, 1)), array(0, c(3, 3, 0, 2)), c(5, 7)), c(5, 7))
})

test_devices("image ops refuse what does not fit, and show the shapes", {
  x <- ag_tensor(normal(4, 5, 2, 1))
  expect_refusal(ag_conv2d(x, normal(5, 5, 2, 3)), "shape", "5 x 5.*4 x 5 x 2 x 1")
  expect_refusal(ag_conv2d(x, normal(3, 3, 2, 3), dilation = 2), "shape", "covers 5 x 5")
  expect_refusal(ag_conv2d(x, normal(3, 3, 4, 3)), "shape", "4 x 5 x 2 x 1.*3 x 3 x 4 x 3")
  expect_refusal(ag_conv2d(x, normal(3, 3, 1, 3), groups = 2), "shape", "does not divide")
  expect_refusal(ag_conv2d(x, normal(3, 3, 2, 3), 1:2), "shape", "`bias` is 2 x 1")
  expect_refusal(ag_conv2d(x, normal(0, 3, 2, 3)), "shape", "empty")
  expect_refusal(ag_conv2d(normal(4, 5, 2, 1, 2), normal(3, 3, 2, 3)), "shape", "must be")
  expect_refusal(ag_conv2d(x, normal(3, 3, 2, 3), stride = 0), "value", "`stride`")
  expect_refusal(ag_max_pool2d(x, 5), "shape", "window covers 5 x 5")
  expect_refusal(ag_avg_pool2d(x, 2, padding = 2), "value", "half")
  expect_refusal(ag_upsample2d(x, 1.5), "value", "`factor`")
  expect_refusal(ag_upsample2d(x, 32767), "memory", "limit")
  expect_refusal(ag_conv(3, 4, 3, groups = 2), "shape", "must divide")
  expect_refusal(ag_conv(2, 4, 3, dilate = 2), "value", "by name")
  expect_refusal(ag_activation("relu", alpha = 1), "value", "no other argument")
})

test_devices("a convolution layer takes any activation, with or without a bias", {
  x <- normal(5, 4, 2, 3)
  layer <- ag_conv(2, 3, c(3, 2), activation = "softmax", bias = FALSE)
  expect_named(layer$parameters(), "W")
  expect_close(layer$forward(x), exp(log_softmax_along(reference_conv2d(x, layer$W$data), 3)))
  layer$activation <- "relu"
  expect_close(layer$forward(x), pmax(reference_conv2d(x, layer$W$data), 0))
  expect_output(print(layer), "kernel_size = 3 x 2")
})

test_devices("depthwise and narrow groups are right", placements = half_placements, {
  geometries <- list(
    list(c(11, 19, 3, 2), c(3, 3, 1, 3), padding = 1, groups = 3),
    list(c(10, 21, 2, 3), c(5, 4, 1, 4), stride = 2, padding = c(2, 1), groups = 2),
    list(c(7, 23, 4, 1), c(2, 3, 2, 6), stride = c(1, 3), padding = 5, dilation = 2:3, groups = 2),
    list(c(67, 1, 2, 37), c(4, 1, 1, 2), dilation = c(3, 1), groups = 2)
  )
  for (i in seq_along(geometries)) check_large_case(do.call(convolution_case, geometries[[i]]), i)
})

test_devices("wide convolutions are right at any stride", placements = half_placements, {
  geometries <- list(
    list(c(7, 9, 11, 3), c(3, 3, 11, 13), stride = 2, padding = 1),
    list(c(9, 5, 14, 2), c(1, 2, 7, 18), stride = c(2, 3), padding = c(0, 3), groups = 2),
    list(c(9, 7, 17, 3), c(3, 2, 17, 5), padding = c(5, 0), dilation = 2),
    list(c(8, 8, 6, 17), c(2, 2, 6, 43), stride = 2),
    list(c(11, 9, 13, 3), c(1, 1, 13, 21)),
    list(c(1, 2, 9, 7), c(1, 2, 9, 10)),
    list(c(3, 5, 262, 1), c(3, 3, 131, 70), padding = 1, groups = 2)
  )
  # Each number of channels gets another width of tile, once the pixels fill a large GPU.
  for (channels in if (has_real_gpu) c(41, 73, 105, 137)) {
    geometries <- c(geometries, list(list(c(67, 65, 9, 9), c(3, 2, 9, channels))))
  }
  for (i in seq_along(geometries)) check_large_case(do.call(convolution_case, geometries[[i]]), i)
})

test_devices("wide convolutions of random geometry are right", placements = half_placements, {
  pair <- function(values) sample(values, 2, replace = TRUE)
  # Lavapipe and PoCL are slow to compile.
  trials <- if (device == "cpu" || has_mock_gpu) 8 else if (has_real_gpu) 20 else 1
  for (trial in seq_len(trials)) {
    kernel <- pair(c(1:5, 3, 3, 11))
    dilation <- pair(c(1, 1, 1, 2, 9))
    groups <- sample(c(1, 1, 2), 1)
    channels <- pair(if (has_real_gpu) 5:150 else 5:40)
    image <- (kernel - 1) * dilation + c(sample(if (has_real_gpu) 200 else 20, 1), sample(9, 1))
    case <- convolution_case(
      c(image, groups * channels[[1]], sample(3, 1)),
      c(kernel, channels * c(1, groups)),
      stride = pair(c(1, 1, 2, 3)),
      padding = pair(0:3),
      dilation = dilation,
      groups = groups
    )
    check_large_case(case, paste("trial", trial))
  }
})

# The CPU's Winograd method takes differences of pixels.
test_devices("an infinite pixel reaches only its own windows", placements = c(gpu = "bf16"), {
  x <- replace(array(1, c(9, 7, 19, 2)), cbind(5, 4, 19, 1), Inf)
  for (stride in 1:2) {
    found <- ag_conv2d(x, array(1, c(3, 3, 19, 5)), stride = stride, padding = 1)$data
    reached <- function(at, size) abs(seq(1, size, stride) - at) <= 1
    expected <- reached(5, 9) %o% reached(4, 7) %o% rep(1, 5) %o% 1:0
    expect_identical(found == Inf, expected == 1)
  }
})

test_devices("uneven padding equals zeros that are put in first", placements = half_placements, {
  # Small whole numbers keep every sum exact.
  whole <- function(...) ag_param(array(sample(-1:1, prod(...), TRUE), c(...)))
  results <- function(fn, ...) {
    weighted <- function(out) sum(out * (array(seq_along(out), dim(out)) %% 2))
    loss <- with_grad_tape(weighted(out <- fn(...)))
    c(list(out$data), lapply(ag_grad(loss, list(...)), `[[`, "data"))
  }
  for (groups in c(1, 6)) {
    x <- whole(6, 11, 2)
    weight <- whole(3, 6 / groups, 6)
    for (stride in 1:2) {
      along_time <- function(x, weight, zeros) ag_conv1d(x, weight, NULL, stride, zeros, 7, groups)
      padded <- function(x, weight) along_time(ag_cat(list(ag_zeros(c(6, 14, 2)), x), 2), weight, 0)
      found <- results(function(x, weight) along_time(x, weight, "causal"), x, weight)
      expect_identical(found, results(padded, x, weight))
    }
    x <- whole(5, 4, 6, 2)
    weight <- whole(2, 4, 6 / groups, 6)
    same <- function(x, weight) ag_conv2d(x, weight, padding = "same", groups = groups)
    cut <- function(x, weight) ag_conv2d(x, weight, padding = 1:2, groups = groups)[-1, -1, , ]
    expect_identical(results(same, x, weight), results(cut, x, weight))
  }
})
