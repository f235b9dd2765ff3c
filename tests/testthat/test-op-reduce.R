test_devices("no element is left out of a reduction", placements = full_placements, {
  expect_identical(as.numeric(ag_mean(matrix(1:6, 2))), 3.5)
  for (n in c(7, 9, 31, 33, 65, 257, 4099)) {
    expect_close(ag_sum(seq_len(n)), n * (n + 1) / 2, 0)
  }
  for (n in c(100003, 262144)) {
    x <- matrix(sample(0:9, 3 * n, replace = TRUE), 3)
    expect_close(ag_sum(x), sum(x), 0)
    expect_close(ag_sum(x, 1), rowSums(x), 0)
    expect_close(ag_sum(t(x), 2), rowSums(x), 0)
    x[2, n] <- 10L
    expect_close(ag_max(x, 1), c(9, 10, 9), 0)
    expect_close(ag_argmax(x, 2), apply(x, 1, which.max), 0)
  }
})

test_devices("a long f32 sum keeps its accuracy", {
  tenths <- ag_ones(c(2, 3e6)) * 0.1
  expect_close(ag_mean(tenths), 0.1, 1e-5)
  expect_close(ag_mean(tenths, 1), c(0.1, 0.1), 1e-5)
})

test_devices(
  "softmax and cross-entropy are right for columns of any length",
  placements = c(cpu = "f32", gpu = "f32", gpu = "bf16"),
  {
    sizes <- list(c(1024, 3), c(4099, 2), c(8192, 1), c(8200, 2), c(20001, 1))
    for (size in c(sizes, if (has_real_gpu) list(c(300, 7001)))) {
      x <- ag_tensor(normal(size))
      logs <- log_softmax_along(x$data)
      expect_close(ag_softmax(x), exp(logs), value_tolerances[[dtype]], floor = 0)
      logits <- ag_param(x$data)
      last <- rep(size[[1]], size[[2]])
      loss <- with_grad_tape(
        ag_softmax_cross_entropy_loss(logits, last, base = 1, reduction = "sum")
      )
      backward(loss)
      expect_close(loss, -sum(logs[size[[1]], ]))
      expect_close(logits$grad, exp(logs) - (row(logs) == size[[1]]), value_tolerances[[dtype]])
    }
  }
)

test_devices("empty reductions give what R does", {
  empty <- ag_tensor(matrix(0, 0, 3))
  expect_close(sum(empty), matrix(0))
  expect_close(ag_sum(empty, 2), matrix(0, 1, 3))
  expect_close(c(max(empty)$data, min(empty)$data, mean(empty)$data), c(-Inf, Inf, NaN))
  expect_identical(dim(ag_softmax(empty)), c(0L, 3L))
  expect_refusal(ag_argmax(empty), "shape")
})

test_devices("infinite scores are handled", {
  expect_close(
    ag_logsumexp(cbind(c(-Inf, -Inf), c(Inf, 0), c(1000, 1000)), along = 1),
    c(-Inf, Inf, 1000 + log(2))
  )
  expect_close(ag_softmax(c(-Inf, 0, 0)), c(0, 0.5, 0.5))
  expect_close(ag_argmax(c(-Inf, -Inf)), 1)
})

test_devices("dimensions are named as documented", {
  x <- ag_tensor(matrix(c(1, 5, 7, 7, 3, 2), 2))
  expect_close(ag_sum(x, 1, keepdim = TRUE), matrix(c(11, 14)))
  expect_close(ag_sum(x, 2), t(c(6, 14, 5)))
  expect_identical(ag_argmax(x, base = 0)$data, t(c(1L, 0L, 0L)))
  expect_identical(dim(sum(ag_ones(c(2, 2, 2)))), c(1L, 1L))
  expect_close(mean(ag_tensor(c(1, NA, 3)), na.rm = TRUE), 2)
  expect_refusal(ag_sum(x, 3), "index", "from 1 to 2")
  expect_refusal(ag_sum(x, 1, along = 2), "value")
})
