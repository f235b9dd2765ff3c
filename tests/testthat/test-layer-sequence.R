test_devices("layer norm does not cancel", {
  expect_close(ag_layer_norm(4)$forward(40000:40003), c(-1.34164, -0.44721, 0.44721, 1.34164))
  x <- normal(1030, 3)
  expect_close(ag_layer_norm(1030)$forward(x), reference_layer_norm(x))
  expect_refusal(ag_layer_norm(4)$forward(x), "shape", "1030 x 3.*needs 4 rows")
})

test_that("multi-head attention draws its weights as dense layers do", {
  layer <- withr::with_seed(1, ag_multihead_attention(8, 2))
  dense <- withr::with_seed(1, replicate(4, ag_linear(8, 8)$W$data, simplify = FALSE))
  expect_identical(
    weights_of(layer),
    setNames(c(dense, list(matrix(0, 8))), c("W_q", "W_k", "W_v", "W_o", "b_o"))
  )
  expect_identical(c(layer$d_model, layer$n_heads, layer$d_k), c(8L, 2L, 4L))
  expect_named(
    ag_multihead_attention(8, 2, bias = FALSE)$parameters(),
    c("W_q", "W_k", "W_v", "W_o")
  )
})

test_devices("one sequence gives what it gives in a batch, and later times change nothing before", {
  x <- normal(6, 5, 3)
  for (layer in list(ag_transformer_block(6, 2, causal = TRUE), ag_lstm(6, 4), ag_gru(6, 4))) {
    whole <- layer$forward(x)$data
    expect_close(layer$forward(x[, , 2]), whole[, , 2])
    expect_close(layer$forward(x[, 1:2, ]), whole[, 1:2, ])
    expect_identical(dim(layer$forward(x[, 0, ])), replace(dim(whole), 2, 0L))
  }
})

test_devices("a block's mask hides padding, and its dropout follows the mode", {
  block <- ag_transformer_block(6, 2, dropout = 0.5)
  x <- normal(6, 5, 1)
  expect_false(identical(block$forward(x)$data, block$forward(x)$data))
  ag_eval(block)
  expect_close(block$forward(x, mask = 1:5 <= 3)[, 1:3, ], block$forward(x[, 1:3, , drop = FALSE]))
})

test_devices("recurrent layers have gradients for a single step", {
  for (layer in list(ag_lstm(2, 3), ag_gru(2, 3))) {
    x <- normal(2, 1, 2)
    expect_true(ag_gradcheck(
      function(unused) sum(layer$forward(x)^2),
      layer$parameters(),
      quiet = TRUE
    ))
  }
  expect_refusal(layer$forward(normal(3, 4, 2)), "shape", "3 x 4 x 2.*2, time")
})

test_devices("layer norm's weights get their gradients in whatever shape they have", {
  x <- normal(6, 5)
  for (extents in list(c(6, 1), c(1, 6), c(2, 3))) {
    layer <- ag_layer_norm(6)
    layer$gamma$data <- array(1, extents)
    layer$beta$data <- array(0, extents)
    backward(with_grad_tape(sum(layer$forward(x) * x)))
    expect_close(layer$gamma$grad, array(rowSums(reference_layer_norm(x) * x), extents))
    expect_close(layer$beta$grad, array(rowSums(x), extents))
  }
})

test_devices("a layer frees the tensors that only it has seen", {
  x <- ag_randn(c(64, 8, 2))
  for (layer in list(ag_multihead_attention(64, 4), ag_linear(64, 64, "gelu"))) {
    ag_empty_cache()
    before <- ag_memory_stats()$used
    out <- layer$forward(x)
    expect_identical(ag_memory_stats()$used - before, 4 * length(out))
  }
})
