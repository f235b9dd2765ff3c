# Sizes at which one GPU thread would loop too long, so that the work is cut up. Lavapipe ends a
# thread's loops after 65,535 iterations.

# The value and the gradients, with a weight on each element of the value.
value_and_gradients <- function(op, tensors, weights) {
  loss <- with_grad_tape({
    out <- do.call(op, tensors)
    sum(out * weights)
  })
  grads <- backward(loss)
  c(list(out$data), lapply(tensors, function(x) get0(as.character(x$id), grads)))
}

# Against f64 on the CPU, which the table of ops holds to base R.
expect_as_in_f64 <- function(op, ..., tolerance = 1e-4) {
  inputs <- list(...)
  exact <- lapply(inputs, ag_param, "cpu", "f64")
  extents <- dim(do.call(op, exact))
  weights <- array(rep_len(c(1, -0.5, 2, 1.5, -1, 0.5, 3), prod(extents)), extents)
  expected <- value_and_gradients(op, exact, weights)
  actual <- value_and_gradients(op, lapply(inputs, ag_param), weights)
  for (i in seq_along(expected)) {
    label <- paste(deparse1(body(op)), i)
    expect_close(actual[[i]], expected[[i]], tolerance, max(abs(expected[[i]])), label)
  }
}

# Quick to make, held exactly by every dtype, and with a period that no tile shares.
eighths <- function(...) array(rep_len(sample(-16:16, 10007, TRUE) / 8, prod(...)), c(...))

on_gpu <- c(gpu = "f32")
with_halves <- c(cpu = "f32", gpu = "f32", gpu = "bf16")

test_devices("an id that is repeated 300,000 times gets all of its gradient", {
  table <- ag_embedding(3, 2)
  backward(with_grad_tape(sum(table$forward(rep(1L, 3e5)))))
  expect_close(table$weight$grad, matrix(c(0, 0, 3e5, 3e5, 0, 0), 2), 0)

  ids <- sample(rep(1:6, c(5, 280000, 0, 2048, 1500, 3001)))
  x <- eighths(2, 6, 2)
  expect_as_in_f64(function(x) x[, ids, ], x, tolerance = 0)
  replaced <- ag_tensor(c(0, 0))
  replaced[ag_tensor(rep(2L, 3e5), dtype = "i32")] <- seq_len(3e5)
  expect_close(replaced, c(0, 3e5), 0)
})

test_devices("a 512 x 512 window is pooled whole", placements = with_halves, {
  expect_close(ag_avg_pool2d(ag_ones(c(512, 512)), 512), 1, 0)
  ramp <- ag_tensor(replace(matrix(0, 512, 512), 512^2 - 1, 3))
  expect_close(ag_max_pool2d(ramp, 512), 3, 0)
  expect_close(gradient_of(function(x) ag_upsample2d(x, 512), 1), 512^2, 0)
})

test_devices("large windows may overlap, be padded and hold ties", placements = with_halves, {
  tolerance <- value_tolerances[[dtype]]
  x <- eighths(150, 141, 2, 1)
  # A few distinct peaks among many ties.
  x[sample(length(x), 8)] <- 3:10
  for (pool in list(ag_max_pool2d, ag_avg_pool2d)) {
    expect_as_in_f64(function(x) pool(x, c(131, 128), c(9, 7), c(30, 64)), x, tolerance = tolerance)
    corner <- x[1:40, 1:30, , , drop = FALSE]
    expect_as_in_f64(function(x) pool(x, c(130, 140), 1, c(46, 56)), corner, tolerance = tolerance)
  }
})

test_devices("the first NaN of a window takes the gradient", {
  for (size in c(3, 200)) {
    x <- replace(matrix(0, size, size), c(2, 3, size + 1), NaN)
    expect_identical(which(gradient_of(function(x) ag_max_pool2d(x, size), x) == 1), 2L)
  }
})

test_devices("a window of more than 2^24 pixels has their mean", placements = c(cpu = "f32"), {
  skip_on_cran()
  expect_close(ag_avg_pool2d(ag_ones(c(4500, 4500)), 4500), 1, 0)
})

test_devices("the first largest of a long row is found", {
  x <- matrix(0, 2, 2.2e6)
  x[1, c(2150001, 2199999)] <- 1
  x[2, c(7, 2190000, 2195000)] <- c(Inf, NaN, NaN)
  expect_identical(c(ag_argmax(x, along = 2)$data), c(2150001L, 2190000L))
  expect_identical(c(ag_argmax(x, along = 2, base = 0)$data), c(2150000L, 2189999L))
})

test_devices("columns of over a million rows are normalized in parts", placements = on_gpu, {
  skip_on_cran()
  rows <- 2^20 + 3
  x <- eighths(rows, 2) + seq(0, 4, length.out = rows)
  x[rows - 1, 2] <- 12
  expect_as_in_f64(function(x) ag_log_softmax(x), x)
  expect_as_in_f64(function(x) ag_to_device(ag_layer_norm(rows), x$device)$forward(x), x)
  x[1:2^18, 1] <- -Inf
  expect_as_in_f64(function(x) ag_softmax_cross_entropy_loss(x, c(rows - 1, 5)), x)
})

test_devices("softmax and layer norm reach the end of the longest columns", placements = on_gpu, {
  skip_on_cran()
  # The second column starts within a quad, which takes the most iterations.
  rows <- 16e6 + 1
  x <- rbind(ag_zeros(c(rows - 1, 2)), t(rep(log(rows - 1), 2)))
  expect_close(ag_softmax(x)[rows, 2], 0.5, 1e-4)
  expect_close(ag_layer_norm(rows, eps = 1e-12)$forward(x)[rows, 2], sqrt(rows - 1), 1e-3)
})

test_devices("a convolution sums over more than a million taps", placements = on_gpu, {
  skip_on_cran()
  x <- eighths(3, 1, 2 * 540000, 1)
  weight <- eighths(2, 1, 540000, 2)
  expected <- ag_conv2d(ag_tensor(x, "cpu", "f64"), weight, c(1, -2), groups = 2)
  expect_close(ag_conv2d(x, weight, c(1, -2), groups = 2), expected, 0)
})

test_devices("attention sees every one of many keys and queries", placements = with_halves, {
  skip_on_cran()
  tolerance <- 10 * value_tolerances[[dtype]]
  long <- 110000
  # The last keys weigh most. The first query sees only those, and the second none.
  k <- eighths(5, long) / 8 + rep(seq_len(long) > long - 50, each = 5) * 3
  mask <- cbind(seq_len(long) > long - 100, FALSE, TRUE)
  attend <- function(q, k, v) ag_attention(q, k, v, mask = mask)
  expect_as_in_f64(attend, abs(eighths(5, 3)), k, eighths(33, long), tolerance = tolerance)
  # A software device is slow to compile.
  if (dtype == "bf16" && !has_real_gpu) {
    return()
  }
  attend <- function(q, k, v) ag_attention(q, k, v, causal = TRUE)
  expect_as_in_f64(attend, k[, 1:60000], eighths(5, 3), eighths(33, 3), tolerance = tolerance)
})

test_devices("work that is cut up replays with the same bits", placements = on_gpu, {
  skip_on_cran()
  ids <- sample(3, 140000, TRUE)
  inputs <- lapply(list(normal(1, 3), normal(100, 100), normal(4, 50000)), ag_param)
  optimizer <- optimizer_sgd(inputs)
  step <- function() {
    loss <- with_grad_tape({
      seen <- ag_attention(inputs[[3]][, 1:2], inputs[[3]], inputs[[3]])
      sum(inputs[[1]][, ids]^2) + ag_avg_pool2d(inputs[[2]]^2, 100) + sum(seen^2)
    })
    optimizer$zero_grad()
    backward(loss)
    loss
  }
  found <- function(step) c(list(step()$data), lapply(inputs, `[[`, "grad"))
  compiled <- ag_compile(step)
  compiled()
  expect_identical(found(compiled), found(step))
  expect_identical(ag_plans(compiled)$replays, 1)
})
