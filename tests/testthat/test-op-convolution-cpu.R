# The CPU's methods and tilings. Sums of small whole numbers are exact in each of them.

whole_numbers <- function(extents) array(sample(-3:3, prod(extents), TRUE) + 0, extents)

# The result, and the gradients for a random one of the result, by a product for each tap.
convolution_by_taps <- function(x, w, stride, padding, dilation, groups) {
  kernel <- dim(w)
  padded <- to_x <- array(0, dim(x) + c(2 * padding, 0, 0))
  inside <- lapply(1:2, function(i) padding[[i]] + seq_len(dim(x)[[i]]))
  padded[inside[[1]], inside[[2]], , ] <- x
  places <- (dim(padded)[1:2] - (kernel[1:2] - 1) * dilation - 1) %/% stride + 1
  g <- whole_numbers(c(places, kernel[[4]], dim(x)[[4]]))
  as_rows <- function(z) matrix(aperm(z, c(1, 2, 4, 3)), ncol = dim(z)[[3]])
  as_image <- function(z) aperm(array(z, c(places, dim(x)[[4]], ncol(z))), c(1, 2, 4, 3))
  y <- 0 * g
  to_w <- 0 * w
  steps <- expand.grid(i = seq_len(kernel[[1]]), j = seq_len(kernel[[2]]), group = seq_len(groups))
  for (step in asplit(steps, 1)) {
    at <- lapply(1:2, function(i) {
      seq((step[[i]] - 1) * dilation[[i]] + 1, by = stride[[i]], length.out = places[[i]])
    })
    ins <- (step[[3]] - 1) * kernel[[3]] + seq_len(kernel[[3]])
    outs <- (step[[3]] - 1) * kernel[[4]] / groups + seq_len(kernel[[4]] / groups)
    seen <- as_rows(padded[at[[1]], at[[2]], ins, , drop = FALSE])
    tap <- matrix(w[step[[1]], step[[2]], , outs], length(ins))
    slope <- as_rows(g[, , outs, , drop = FALSE])
    y[, , outs, ] <- y[, , outs, , drop = FALSE] + as_image(seen %*% tap)
    to_w[step[[1]], step[[2]], , outs] <- crossprod(seen, slope)
    to_x[at[[1]], at[[2]], ins, ] <- to_x[at[[1]], at[[2]], ins, , drop = FALSE] +
      as_image(tcrossprod(slope, tap))
  }
  list(y = y, g = g, to_x = to_x[inside[[1]], inside[[2]], , , drop = FALSE], to_w = to_w)
}

expect_exact_convolution <- function(
  image,
  kernel,
  stride = 1,
  padding = 0,
  dilation = 1,
  groups = 1
) {
  geometry <- c(lapply(list(stride, padding, dilation), rep_len, 2), groups)
  given <- lapply(list(image, kernel, c(kernel[[4]], 1)), whole_numbers)
  wanted <- do.call(convolution_by_taps, c(given[1:2], geometry))
  g <- wanted$g
  wanted <- c(sweep(wanted$y, 3, given[[3]], `+`), wanted$to_x, wanted$to_w)
  for (isa in c("portable", "avx2", "")) {
    local_instruction_set(isa)
    inputs <- lapply(given, ag_param)
    backward(with_grad_tape(sum((y <- do.call(ag_conv2d, c(inputs, geometry))) * g)))
    label <- paste(isa, ag_default_dtype(), toString(c(image, kernel, unlist(geometry))))
    expect_close(c(y$data, inputs[[1]]$grad, inputs[[2]]$grad), wanted, 0, label = label)
  }
}

test_that("convolutions of any geometry are exact, on every instruction set", {
  withr::local_seed(1)
  for (trial in 1:20) {
    local_defaults("cpu", sample(c("f32", "f64"), 1))
    pair <- function(...) sample(c(...), 2, TRUE)
    kernel <- pair(1, 2, 3, 5)
    dilation <- pair(1, 1, 2, 3, 7)
    groups <- sample(c(1, 1, 2, 3), 1)
    channels <- pair(1, 1, 2, 7, 15)
    spare <- sample(c(sample(70, 1), sample(9, 1)))
    expect_exact_convolution(
      c((kernel - 1) * dilation + spare, groups * channels[[1]], sample(3, 1)),
      c(kernel, channels * c(1, groups)),
      stride = pair(1, 1, 1, 2, 2, 3),
      padding = pair(0, 1, 2, 6),
      dilation = dilation,
      groups = groups
    )
  }
})

test_that("convolutions of many patches, slices and partial sums are exact", {
  local_defaults("cpu", "f32")
  withr::local_seed(2)
  expect_exact_convolution(c(2101, 1, 2, 2), c(4, 1, 2, 3), dilation = 5)
  expect_exact_convolution(c(2101, 3, 2, 1), c(3, 2, 1, 2), padding = 1, groups = 2)
  expect_exact_convolution(c(101, 99, 3, 2), c(3, 3, 1, 3), stride = 2, padding = 1, groups = 3)
  expect_exact_convolution(c(29, 31, 53, 2), c(1, 1, 53, 41))
  expect_exact_convolution(c(19, 21, 67, 3), c(1, 1, 67, 65))
  expect_exact_convolution(c(5, 5, 31, 50), c(5, 5, 31, 7))
  for (outputs in 39:41) expect_exact_convolution(c(13, 11, 47, 1), c(5, 3, 47, outputs))
})

test_that("Winograd's transforms are exact", {
  local_defaults("cpu", "f32")
  withr::local_seed(3)
  previous <- ag_threads(several_threads)
  withr::defer(ag_threads(previous))
  expect_exact_convolution(c(10, 9, 50, 1), c(3, 3, 50, 67), padding = 1)
  expect_exact_convolution(c(47, 45, 17, 2), c(3, 3, 17, 29), padding = 1)
  expect_exact_convolution(c(6, 7, 38, 5), c(3, 3, 19, 32), groups = 2)
  expect_exact_convolution(c(801, 2, 16, 1), c(3, 3, 16, 16), padding = c(0, 3))
})

test_that("depthwise convolutions are exact at every edge", {
  local_defaults("cpu", "f32")
  withr::local_seed(6)
  expect_exact_convolution(c(35, 19, 17, 2), c(3, 3, 1, 17), padding = 1, groups = 17)
  expect_exact_convolution(c(16, 13, 16, 1), c(5, 5, 1, 16), groups = 16)
  expect_exact_convolution(c(7, 5, 16, 3), c(2, 5, 1, 16), 1, c(21, 6), c(19, 1), groups = 16)
  expect_exact_convolution(c(15, 14, 19, 3), c(7, 7, 1, 19), padding = 3, groups = 19)
})

test_that("depthwise convolutions are exact with a stride or a dilation", {
  local_defaults("cpu", "f32")
  withr::local_seed(8)
  for (trial in 1:18) {
    kernel <- c(sample(7, 1), c(3, 5, 7)[[trial %% 3 + 1]])
    stride <- if (trial <= 12) 2 else 1
    dilation <- c(sample(3, 1), if (stride == 1) sample(2:4, 1) else 1)
    image <- (kernel - 1) * dilation + c(9, 5 * max(stride, dilation[[2]])) + sample(0:33, 2)
    padding <- sample(c(0:3, 9), 2, TRUE)
    expect_exact_convolution(c(image, 16, 1), c(kernel, 1, 16), stride, padding, dilation, 16)
  }
  expect_exact_convolution(c(6, 2, 16, 2), c(1, 3, 1, 16), 1, c(0, 11), c(1, 4), groups = 16)
})

test_that("a depthwise NaN reaches only the outputs and the taps that see it", {
  local_defaults("cpu", "f32")
  withr::local_seed(9)
  x <- whole_numbers(c(20, 16, 16, 1))
  x[cbind(c(20, 19, 1, 8, 8, 8), c(5, 5, 1, 14:16), 1:6, 1)] <- NaN
  for (steps in list(c(1, 1), c(2, 1), c(1, 2))) {
    w <- ag_param(whole_numbers(c(3, 3, 1, 16)))
    wanted <- convolution_by_taps(x, w$data, rep(steps[[1]], 2), c(0, 0), rep(steps[[2]], 2), 16)
    loss <- with_grad_tape({
      y <- ag_conv2d(x, w, stride = steps[[1]], dilation = steps[[2]], groups = 16)
      sum(y * wanted$g)
    })
    backward(loss)
    expect_close(c(y$data, w$grad), c(wanted$y, wanted$to_w), 0)
  }
})

test_that("a NaN reaches only the outputs whose window has it", {
  local_defaults("cpu", "f32")
  withr::local_seed(4)
  for (channels in c(2, 16)) {
    x <- whole_numbers(c(9, 8, channels, 2))
    x[9, 3, 1, 1] <- x[4, 8, 2, 1] <- x[1, 1, 2, 2] <- NaN
    w <- whole_numbers(c(3, 3, channels, channels))
    wanted <- convolution_by_taps(x, w, c(1, 1), c(1, 1), c(1, 1), 1)
    expect_close(ag_conv2d(x, w, padding = 1), wanted$y, 0)
  }
  w <- whole_numbers(c(3, 3, 1, 16))
  wanted <- convolution_by_taps(x, w, c(1, 1), c(1, 1), c(1, 1), 16)
  expect_close(ag_conv2d(x, w, padding = 1, groups = 16), wanted$y, 0)
})

test_that("every method gives the same bits on any number of threads", {
  local_defaults("cpu", "f32")
  withr::local_seed(5)
  shapes <- list(c(37, 35, 20, 5), c(3, 3, 20, 26), c(5, 5, 1, 26), c(3, 3, 26, 9))
  inputs <- lapply(shapes, normal)
  results <- lapply(c(1, several_threads), function(threads) {
    previous <- ag_threads(threads)
    withr::defer(ag_threads(previous))
    p <- lapply(inputs, ag_param)
    loss <- with_grad_tape({
      y <- ag_conv2d(ag_conv2d(p[[1]], p[[2]], padding = 1), p[[3]], padding = 2, groups = 26)
      sum(ag_conv2d(y, p[[4]], stride = 2)^2)
    })
    backward(loss)
    c(loss$data, lapply(p, `[[`, "grad"))
  })
  expect_identical(results[[1]], results[[2]])
})

test_that("max pooling gives each window to its first NaN or first maximum, at any geometry", {
  withr::local_seed(7)
  for (trial in 1:30) {
    local_defaults("cpu", sample(c("f32", "f64"), 1))
    local_instruction_set(sample(c("portable", "avx2", ""), 1))
    size <- sample(c(1:3, 3, 5, 9), 2, TRUE)
    stride <- sample(c(1, 2, 2, 3), 2, TRUE)
    padding <- sample(0:1, 2, TRUE) * size %/% 2
    x <- whole_numbers(c(size + sample(40, 2), 2, 1))
    x[sample(length(x), length(x) * sample(c(0.1, 0.9), 1))] <- -Inf
    x[sample(length(x), trial %% 3)] <- NaN
    input <- ag_param(x)
    loss <- with_grad_tape({
      y <- ag_max_pool2d(input, size, stride, padding)
      g <- whole_numbers(dim(y))
      sum(y * g)
    })
    backward(loss)
    positions <- array(seq_along(x), dim(x))
    winners <- apply(arrayInd(seq_along(g), dim(g)), 1, function(cell) {
      along <- function(i) {
        intersect((cell[[i]] - 1) * stride[[i]] - padding[[i]] + 1:size[[i]], seq_len(dim(x)[[i]]))
      }
      window <- positions[along(1), along(2), cell[[3]], 1]
      window[[c(which(is.nan(x[c(window)])), which.max(x[c(window)]))[[1]]]]
    })
    expect_identical(c(y$data), x[winners])
    expect_equal(c(input$grad), as.vector(tapply(g, factor(winners, positions), sum, default = 0)))
  }
})
