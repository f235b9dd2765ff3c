reference_biased <- function(q, k, v, bias, offset = Inf, mask = TRUE) {
  scores <- batched_product(aperm(k, c(2, 1, 3, 4)), q) / sqrt(nrow(q))
  seen <- stretch(as.array(mask), dim(scores)) &
    slice.index(scores, 1) <= slice.index(scores, 2) + offset
  weights <- seen * exp(scores + stretch(as.array(bias), dim(scores)))
  totals <- stretch(reduce_along(weights, 1, sum), dim(weights))
  batched_product(v, ifelse(totals > 0, weights / totals, 0))
}

reference_rotary <- function(x, positions, base, first, second) {
  speed <- base^(-(seq_along(first) - 1) / length(first))
  angle <- outer(speed, array(positions - 1, c(ncol(x), 1, NCOL(positions))))
  pairs <- x[first, , , , drop = FALSE] + 1i * x[second, , , , drop = FALSE]
  pairs <- pairs * exp(1i * stretch(angle, dim(pairs)))
  x[first, , , ] <- Re(pairs)
  x[second, , , ] <- Im(pairs)
  x
}

score_cases <- function() {
  heads <- list(normal(5, 3, 2, 3), normal(5, 7, 2, 3), normal(4, 7, 2, 3))
  mask <- array(stats::runif(21) < 0.7, c(7, 1, 1, 3))
  hiding <- cbind(-Inf, c(-Inf, 1:6 / 4), 0)
  positions <- cbind(1:3, c(40, 7, 300))
  list(
    op_case(
      function(q, k, v, b) ag_attention(q, k, v, bias = b),
      c(heads, list(normal(7, 3, 2))),
      reference_biased
    ),
    op_case(
      function(q, k, v, b) ag_attention(q, k, v, NULL, TRUE, mask, bias = b, offset = 4),
      c(heads, list(normal(7, 1, 1, 3))),
      function(q, k, v, b) reference_biased(q, k, v, b, 4, mask)
    ),
    op_case(
      function(q, k, v) ag_attention(q, k, v, causal = TRUE, bias = hiding),
      heads,
      function(q, k, v) reference_biased(q, k, v, hiding, 0)
    ),
    op_case(
      function(q, k, v) ag_attention(q, k, v, causal = TRUE, offset = ag_tensor(-1)),
      heads,
      function(q, k, v) reference_biased(q, k, v, 0, -1)
    ),
    op_case(
      function(x) ag_rotary(x),
      list(normal(6, 5, 2, 3)),
      function(x) reference_rotary(x, 1:5, 10000, 1:3, 4:6)
    ),
    op_case(
      function(x) ag_rotary(x, positions, 50, interleaved = TRUE),
      list(normal(4, 3, 3, 2)),
      function(x) reference_rotary(x, positions, 50, c(1, 3), c(2, 4))
    )
  )
}

test_devices("a bias, an offset and rotary positions are right", placements = every_placement, {
  cases <- score_cases()
  for (i in if (device == "gpu") c(2, 5) else seq_along(cases)) {
    check_op_case(cases[[i]], i)
    if (device == "cpu") check_second_order(cases[[i]], i)
  }
})

test_that("an offset is exact in halves, and one plan serves all of them", {
  local_defaults("cpu", "bf16")
  keys <- ag_zeros(c(1, 400))
  values <- matrix(seq_len(400) == 302, 1)
  attend <- ag_compile(function(at) ag_attention(0, keys, values, causal = TRUE, offset = at))
  seen <- vapply(298:303, function(offset) as.numeric(attend(matrix(offset))) > 0, NA)
  expect_identical(seen, 298:303 >= 301)
  expect_identical(nrow(ag_plans(attend)), 1L)
})

test_that("without a bias, attention is one fused kernel", {
  x <- ag_randn(c(4, 5, 2))
  kernels <- function(...) {
    attend <- ag_compile(function(x) ag_attention(x, x, x, causal = TRUE, ...))
    attend(x)
    ag_plans(attend)$recorded
  }
  expect_identical(c(kernels(), kernels(bias = NULL, offset = 0)), c(1, 1))
})

test_that("dropout with a bias keeps the mean, and replays", {
  plans <- expect_equals_eager(function(prepare) {
    attend <- prepare(function(q) ag_attention(q, q, q, dropout = 0.25, bias = 1:2))
    lapply(1:3, function(i) attend(ag_tensor(normal(3, 2))))
  })
  expect_identical(plans$replays, 2)
  withr::local_seed(1)
  kept <- as.numeric(ag_attention(matrix(0, 1, 4000), 0, 3, dropout = 0.25, bias = 1))
  expect_setequal(round(kept, 4), c(0, 4))
  expect_close(mean(kept), 3, 0.05)
})

test_that("a bad bias, offset or rotation is refused", {
  x <- normal(4, 3, 2)
  attend <- function(...) ag_attention(x, x, x, ...)
  expect_refusal(attend(bias = normal(3, 3, 3)), "shape", "`bias` is 3 x 3 x 3")
  expect_refusal(attend(bias = diag(3) > 0), "type", "as `mask`")
  expect_refusal(attend(bias = 0, mask = 1:2), "shape", "`mask` is 2 x 1")
  expect_refusal(ag_attention(x, x, x[, 1:2, ], bias = 0), "shape", "one time")
  expect_refusal(attend(offset = 1), "value", "causal = TRUE")
  expect_refusal(attend(causal = TRUE, offset = 0.5), "value", "whole")
  expect_refusal(attend(causal = TRUE, offset = ag_ones(2)), "shape", "one number")
  expect_refusal(ag_rotary(normal(3, 2)), "shape", "even")
  expect_refusal(ag_rotary(x, 1:2), "shape", "3 times")
  expect_identical(dim(ag_attention(x, x[, 0, ], x[, 0, ], bias = 0)), dim(attend()))
  expect_identical(dim(ag_rotary(x[, 0, ])), c(4L, 0L, 2L))
})
