test_that("attention over several tiles matches the reference", {
  local_defaults("cpu", "f64")
  withr::local_seed(1)
  check_op_case(attention_case(c(19, 21), 150, 140, c(1, 1), causal = TRUE), "causal")
  check_op_case(
    attention_case(c(3, 2), 70, 140, c(1, 1), mask = matrix(stats::runif(9800) < 0.1, 140)),
    "masked"
  )
})

test_devices("padding may hide whole tiles of keys, or all", placements = half_placements, {
  previous <- ag_threads(several_threads)
  withr::defer(ag_threads(previous))
  mask <- array(outer(1:270, c(0, 100, 129, 270, 3), `<=`) & 1:270 != 2, c(270, 1, 1, 5))
  check_large_case(attention_case(c(9, 5), 67, 270, c(1, 5), mask = mask), "padded")
  mask <- array(outer(1:150, c(150, 64, 97, 1), `<=`), c(150, 1, 2, 2))
  check_large_case(attention_case(c(9, 5), 70, 150, c(2, 2), mask = mask, causal = TRUE), "causal")
})

test_devices(
  "attention is right over several tiles and for wide heads",
  placements = half_placements,
  {
    check_large_case(attention_case(c(128, 67), 66, 131, c(1, 1), causal = TRUE), "wide")
    if (device == "cpu" || has_real_gpu) {
      check_large_case(attention_case(c(38, 38), 70, 70, c(3, 2), causal = TRUE), "even")
      check_large_case(attention_case(c(97, 128), 33, 1030, c(2, 1)), "many keys")
      check_large_case(attention_case(c(64, 64), 300, 257, c(3, 1), causal = TRUE), "long")
      check_large_case(
        attention_case(c(256, 1), 129, 40, c(1, 2), mask = array(stats::runif(40) < 0.5, c(40, 1))),
        "widest"
      )
    }
  }
)

# Each width has its own tiles, and a compiler has been wrong at single ones.
test_devices("attention is right at every width of fragments", placements = c(gpu = "bf16"), {
  for (width in if (has_real_gpu) c(16, 29, 48, 64, 80, 96, 107, 128) else if (has_mock_gpu) 29) {
    check_large_case(attention_case(c(width, width), 150, 200, c(2, 1), causal = TRUE), width)
  }
  skip_if_not(has_real_gpu || has_mock_gpu, "too slow for a software GPU")
  check_large_case(attention_case(c(64, 50), 1030, 1100, c(1, 1), causal = TRUE), "long")
})

test_devices(
  "attention of halves is right as peaks rise, under masks and with dropout",
  placements = c(cpu = "f16", gpu = "f16", gpu = "bf16"),
  {
    rising <- attention_case(c(8, 8), 70, 150, c(1, 1))
    rising$inputs[[1]][1, , , ] <- seq(-1, 1, length.out = 70)
    rising$inputs[[2]][1, , , ] <- seq(-40, 40, length.out = 150)
    check_large_case(rising, "rising")
    late <- outer(1:90, 1:70, function(key, query) key > 1.4 * query)
    check_large_case(attention_case(c(24, 40), 70, 90, c(2, 1), mask = late), "late")
    check_large_case(attention_case(c(8, 8), 40, 40, c(1, 1), scale = -0.5), "negative")
    dropping <- attention_case(c(16, 16), 81, 81, c(2, 2))
    dropping$op <- function(q, k, v) {
      heads <- lapply(list(q, k, v), function(x) aperm(ag_reshape(x, 16, 2, 81, 2), c(1, 3, 2, 4)))
      withr::with_seed(2, do.call(ag_attention, c(heads, causal = TRUE, dropout = 0.3)))
    }
    check_large_case(dropping, "dropping")
  }
)

test_devices("a query that sees no key gives zeros, and no NaN", placements = half_placements, {
  inputs <- lapply(1:3, function(i) ag_param(normal(5, 4, 2, 2)))
  mask <- matrix(TRUE, 4, 4)
  mask[, 3] <- FALSE
  out <- with_grad_tape(ag_attention(inputs[[1]], inputs[[2]], inputs[[3]], mask = mask))
  expect_identical(c(out$data[, 3, , ]), rep(0, 20))
  backward(with_grad_tape(sum(do.call(ag_attention, c(inputs, list(mask = mask)))^2)))
  expect_true(all(is.finite(unlist(lapply(inputs, `[[`, "grad")))))
  expect_identical(c(inputs[[1]]$grad[, 3, , ]), rep(0, 20))
  none <- array(0, c(5, 0, 2, 2))
  expect_identical(
    gradient_of(function(q) ag_attention(q, none, none), normal(5, 4, 2, 2)),
    array(0, c(5, 4, 2, 2))
  )
})

test_devices("huge scores and hidden NaN do no harm", placements = half_placements, {
  q <- matrix(c(100, -100, 1), 1)
  expect_close(
    ag_attention(q[, 1:2, drop = FALSE], matrix(c(10, -10), 1), matrix(c(3, 5), 1)),
    c(3, 5)
  )
  values <- ag_param(matrix(c(3, 5), 1))
  keys <- matrix(c(3e4, -3e4), 1)
  backward(with_grad_tape(sum(ag_attention(300 * q, keys, values, scale = 0.3))))
  expect_close(values$grad, c(2, 1))
  expect_close(
    ag_attention(q, matrix(c(1, 1, NaN), 1), matrix(c(2, 4, 6), 1), causal = TRUE),
    c(2, 3, NaN)
  )
})

test_devices("dropout zeroes its share of the weights, alike on both devices and in the gradient", {
  weights_on <- function(device) {
    q <- ag_zeros(c(5, 70, 2, 2), device)
    withr::with_seed(3, ag_attention(q, q, diag(70), dropout = 0.25))$data * 70
  }
  weights <- weights_on(device)
  expect_close(weights, (weights_on("cpu") > 0) / 0.75)
  expect_equal(mean(weights == 0), 0.25, tolerance = 0.05)
  expect_lt(abs(stats::cor(c(weights[, , 1, 1]), c(weights[, , 2, 1]))), 0.06)
  inputs <- lapply(c(q = 1, k = 2, v = 3), function(i) ag_param(normal(3, 5, 2, 1)))
  expect_true(ag_gradcheck(
    function(x) sum(ag_attention(x$q, x$k, x$v, dropout = 0.4)^2),
    inputs,
    quiet = TRUE
  ))
})

test_that("attention gives the same bits whether threads share heads or tiles", {
  inputs <- withr::with_seed(1, replicate(3, normal(20, 300, 1, 1), simplify = FALSE))
  results <- lapply(c(1, several_threads), function(threads) {
    previous <- ag_threads(threads)
    withr::defer(ag_threads(previous))
    parameters <- lapply(inputs, ag_param)
    backward(with_grad_tape(sum(do.call(ag_attention, c(parameters, causal = TRUE))^2)))
    lapply(parameters, `[[`, "grad")
  })
  expect_identical(results[[1]], results[[2]])
})

test_devices("attention's memory is linear in the length", {
  tokens <- if (device == "gpu") {
    if (has_real_gpu) 32768 else 512
  } else {
    2048
  }
  ag_empty_cache()
  before <- ag_memory_stats()$used
  inputs <- lapply(1:3, function(i) ag_param(ag_rand(c(64, tokens))))
  backward(with_grad_tape(sum(do.call(ag_attention, inputs))))
  # Each query's weights add up to 1.
  expect_close(mean(inputs[[3]]$grad), 1, 1e-4)
  expect_lt(ag_memory_stats()$peak - before, 256 * 2^20 * tokens / 32768)
})

test_devices("attention refuses what does not fit, and shows the shapes", {
  x <- ag_tensor(normal(4, 5, 2, 1))
  expect_refusal(ag_attention(x, normal(3, 5, 2, 1), x), "shape", "4 x 5 x 2 x 1.*3 x 5 x 2 x 1")
  expect_refusal(ag_attention(x, x, normal(4, 6, 2, 1)), "shape", "one time")
  expect_refusal(ag_attention(x, normal(4, 5, 3, 1), x), "shape", "equal or 1")
  expect_refusal(ag_attention(x, x, normal(257, 5)), "shape", "from 1 to 256")
  expect_refusal(ag_attention(x, x, x, mask = matrix(TRUE, 4, 5)), "shape", "4 x 5.*5 x 5 x 2 x 1")
  expect_refusal(ag_attention(x, x, x, mask = NA), "value", "NA")
  expect_refusal(ag_attention(x, x, x, dropout = 1), "value", "`dropout`")
  expect_refusal(ag_multihead_attention(10, 4), "shape", "10.*divisible.*4")
  expect_refusal(ag_multihead_attention(8, 2)$forward(normal(6, 3)), "shape", "6 x 3.*8, time")
})

test_devices("samples follow the softmax, its temperature and the top k", {
  logits <- matrix(log(c(1, 4, 3, 0, 2)), 5, 4000)
  shares <- function(...) tabulate(as.integer(ag_sample(logits, ...)), 5) / 4000
  expect_close(shares(), c(1, 4, 3, 0, 2) / 10, 0.03, floor = 1)
  expect_close(shares(temperature = 0.5), c(1, 16, 9, 0, 4) / 30, 0.03, floor = 1)
  expect_close(shares(top_k = 2), c(0, 4, 3, 0, 0) / 7, 0.03, floor = 1)
  expect_identical(shares(top_k = 2)[c(1, 4, 5)], c(0, 0, 0))
  expect_identical(ag_sample(logits[, 1:2], 0, base = 0)$data, matrix(1L, 1, 2))
  expect_identical(sort(unique(as.integer(ag_sample(matrix(0, 5, 200), top_k = 2)))), 1:2)
  expect_refusal(ag_sample(logits, -1), "value", "`temperature`")
  expect_refusal(ag_sample(logits, top_k = 0), "value", "`top_k`")
})

test_devices("a mask that is meant to be added draws a warning", placements = half_placements, {
  x <- ag_tensor(normal(4, 3))
  attend <- function(mask) ag_attention(x, x, x, mask = mask)
  seen <- upper.tri(diag(3), diag = TRUE)
  reverse <- attend(!seen)
  for (hiding in list(-Inf, -1e9, -3.4e38, -10000L)) {
    mask <- ifelse(seen, 0L, hiding)
    large <- ag_tensor(kronecker(matrix(1, 30, 30), seen, function(a, b) ifelse(b, 0, hiding)))
    moved <- ag_to_device(ag_tensor(mask, "cpu"), device)
    for (given in list(mask, ag_tensor(mask), large[1:3, 1:3], moved)) {
      expect_warning(out <- attend(given), "mask == 0", class = "vulkgrad_value_warning")
      expect_close(out, reverse, 0)
    }
  }
  expect_warning(ag_compile(attend)(mask), class = "vulkgrad_value_warning")
  expect_warning(ag_compile(attend)(ag_tensor(mask)), class = "vulkgrad_value_warning")
  layer <- ag_multihead_attention(4, 1)
  expect_warning(layer$forward(x, mask = mask), class = "vulkgrad_value_warning")
  labels <- ag_tensor(cbind(c(1, 1, 0), -100))
  for (right in list(seen, -seen, 0 * seen, ag_tensor(seen), ag_tensor(mask) == 0, labels[, 1])) {
    expect_silent(attend(right))
  }
})
