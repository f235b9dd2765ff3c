# Small whole numbers make every sum exact, so a product must be right to the bit.
small_whole <- function(rows, columns) {
  matrix(sample(-3:3, rows * columns, replace = TRUE), rows, columns)
}

expect_exact_products <- function(m, k, n) {
  a <- small_whole(m, k)
  b <- small_whole(k, n)
  expected <- a %*% b
  forms_of <- function(x) list(ag_tensor(x), t(ag_tensor(t(x))))
  for (left in forms_of(a)) {
    for (right in forms_of(b)) {
      expect_close(ag_matmul(left, right), expected, 0, label = paste(m, k, n))
    }
  }
  bias <- small_whole(m, 1)
  expect_close(
    affine(ag_tensor(a), b, bias, "relu"),
    pmax(expected + c(bias), 0),
    0,
    label = paste("layer", m, k, n)
  )
}

test_devices(
  "products are exact in all four forms, whichever kernel runs",
  placements = full_placements,
  {
    sizes <- list(
      c(129, 517, 101),
      c(384, 20, 388),
      c(771, 35, 769),
      c(772, 36, 768),
      c(8, 4100, 5),
      c(68, 2200, 300),
      c(1, 5000, 1),
      c(1405, if (has_real_gpu) 133 else 53, 1533),
      c(1404, if (has_real_gpu) 136 else 52, 1532),
      c(if (has_real_gpu) 1405 else 45, 133, 1149),
      if (has_real_gpu && device == "gpu") c(2044, 1028, 2040) else c(129, 1029, 70)
    )
    for (size in sizes) {
      expect_exact_products(size[[1]], size[[2]], size[[3]])
    }
  }
)

test_devices("products of random sizes are exact", placements = full_placements, {
  for (trial in 1:12) {
    expect_exact_products(sample(90, 1), sample(90, 1), sample(90, 1))
  }
})

test_devices("a product of one row is exact, also in a batch", placements = full_placements, {
  for (size in list(c(1, 7), c(1, 70), c(65, 9), c(1100, 531))) {
    expect_exact_products(1, size[[1]], size[[2]])
  }
  spaced <- small_whole(3, 40)
  expect_close(ag_matmul(matrix(2), ag_tensor(spaced)[2, ]), 2 * t(spaced[2, ]), 0)
  expect_close(ag_matmul(ag_tensor(spaced)[2, 1:3], spaced), spaced[2, 1:3] %*% spaced, 0)
  a <- array(small_whole(5, 6), c(1, 5, 6))
  b <- array(small_whole(5, 19 * 6), c(5, 19, 6))
  expect_close(ag_bmm(a, b), batched_product(a, b), 0)
})

test_that("the other instruction sets multiply large operands rightly", {
  withr::local_seed(1)
  for (isa in c("portable", "avx2")) {
    local_instruction_set(isa)
    expect_exact_products(403, 1031, 207)
  }
})

test_devices("a batch of large products is exact", {
  a <- array(small_whole(70, 33 * 40), c(70, 33, 40))
  b <- array(small_whole(33, 68 * 40), c(33, 68, 40))
  expect_close(ag_bmm(a, b), batched_product(a, b), 0)
})

test_devices("f32 operands are not rounded to half precision", {
  x <- matrix(1 + 2^-12, 64, 64)
  expect_identical(ag_matmul(x, diag(64))$data, x)
})

test_devices("what freed memory held does not leak into a product", {
  for (size in c(3 * 33, 33 * 5, 15, 4096)) {
    ag_free(ag_zeros(size) + NaN)
  }
  expect_close(ag_matmul(ag_ones(c(3, 33)), ag_ones(c(33, 5))), matrix(33, 3, 5), 0)
  framed <- ag_tensor(cbind(rbind(matrix(1, 5, 6), NaN), Inf))[1:5, 1:6]
  expect_close(ag_matmul(framed, t(framed)), matrix(6, 5, 5), 0)
})

test_devices("zero extents are legal", {
  expect_close(ag_matmul(matrix(0, 2, 0), matrix(0, 0, 3)), matrix(0, 2, 3))
  expect_identical(dim(ag_matmul(matrix(0, 0, 2), matrix(0, 2, 3))), c(0L, 3L))
  layer <- ag_linear(3, 2, "relu")
  backward(with_grad_tape(sum(layer$forward(matrix(0, 3, 0)))))
  expect_close(layer$W$grad, matrix(0, 2, 3))
})

test_devices("factors that do not fit are shown", {
  expect_refusal(ag_matmul(normal(2, 3), normal(4, 5)), "shape", "2 x 3 by 4 x 5")
  expect_refusal(ag_matmul(normal(2, 3, 2), normal(3, 5, 3)), "shape", "2 x 3 x 2")
  expect_refusal(ag_bmm(normal(2, 3, 2), normal(3, 5)), "shape", "must be equal")
})

test_that("%*% dispatches where R lets it", {
  multiply <- if (getRversion() >= "4.3.0") `%*%` else `%*%.ag_tensor`
  expect_close(multiply(ag_tensor(diag(2)), 3:4), matrix(3:4))
})

test_that("results do not depend on the number of threads", {
  withr::local_seed(1)
  a <- ag_tensor(normal(300, 700))
  compute <- function(threads) {
    previous <- ag_threads(threads)
    on.exit(ag_threads(previous))
    lapply(
      list(ag_matmul(a, t(a)), sum(a), ag_sum(a, 1), ag_softmax(a), tanh(a), a[300:1, ]),
      as.array
    )
  }
  expect_identical(compute(2), compute(1))
  skip_on_cran()
  expect_identical(compute(7), compute(1))
})

test_that("threads that share a product's depth, or a batch's columns, give the bits of one", {
  withr::local_seed(1)
  for (dtype in c("f32", "f64")) {
    local_defaults("cpu", dtype)
    long <- list(normal(37, 2900), normal(2900, 23), normal(37, 1))
    batch <- list(normal(40, 90, 5), normal(90, 131, 5))
    results <- lapply(c(1, several_threads), function(threads) {
      previous <- ag_threads(threads)
      withr::defer(ag_threads(previous))
      layer <- ag_compile(function(w, x, b) ag_relu(ag_matmul(w, x) + b))
      for (call in 1:3) y <- do.call(layer, lapply(long, ag_tensor))
      list(y$data, do.call(ag_matmul, batch)$data)
    })
    expect_identical(results[[1]], results[[2]])
    expect_close(results[[2]][[1]], pmax(long[[1]] %*% long[[2]] + c(long[[3]]), 0))
    expect_close(results[[2]][[2]][, , 5], batch[[1]][, , 5] %*% batch[[2]][, , 5])
  }
})

test_that("a product of one column is exact at any height, and has the bits of a wider one's", {
  local_defaults("cpu", "f32")
  withr::local_seed(2)
  for (isa in c("portable", "avx2", "")) {
    local_instruction_set(isa)
    for (rows in c(9, 17, 33, 63:65, 81, 129, 193, 203)) {
      depth <- sample(c(1, 7, 1031), 1)
      expect_exact_products(rows, depth, 1)
      a <- normal(rows, depth)
      b <- normal(depth, 50)
      expect_identical(c(ag_matmul(a, b[, 1, drop = FALSE])$data), ag_matmul(a, b)$data[, 1])
    }
  }
})

test_devices("a batch of one-column layers is exact, whichever operands it shares", {
  layer <- function(w, x, b) ag_relu(ag_matmul(w, x) + b)
  previous <- ag_threads(several_threads)
  withr::defer(ag_threads(previous))
  for (size in list(c(1, 5, 7), c(67, 9, 2), c(70, 61, 53))) {
    for (shared in 0:3) {
      extents <- list(size[1:2], c(size[[2]], 1), c(size[[1]], 1))
      counts <- replace(rep(size[[3]], 3), shared, 1)
      given <- Map(function(d, n) array(small_whole(prod(d), n), c(d, n)), extents, counts)
      wanted <- vapply(seq_len(size[[3]]), function(member) {
        parts <- lapply(given, function(x) matrix(x[, , min(member, dim(x)[[3]])], nrow(x)))
        pmax(c(parts[[1]] %*% parts[[2]] + parts[[3]]), 0)
      }, numeric(size[[1]]))
      compiled <- ag_compile(layer)
      for (call in 1:3) y <- do.call(compiled, lapply(given, ag_tensor))
      expect_close(c(y$data), c(wanted), 0)
    }
  }
})
