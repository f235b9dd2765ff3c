decoder_block <- function(...) {
  ag_transformer_block(
    4, 2, 3, ...,
    causal = TRUE, norm_first = FALSE, activation = "silu", qkv_bias = TRUE,
    cross_attention = TRUE, rotary = TRUE
  )
}

decoding <- function(...) {
  ag_module(function(self, x) self$block$forward(x, memory = x * x), block = decoder_block(...))
}

test_that("rotary attention depends on distances alone", {
  attention <- ag_multihead_attention(8, 2, rotary = "interleaved", rotary_base = 10)
  x <- normal(8, 7)
  last <- attention$forward(x[, 5:7])
  expect_close(attention$forward(x, mask = 1:7 >= 5)[, 5:7], last, 1e-4)
  expect_gt(max(abs((attention$forward(x[, 7:5])[, 3:1] - last)$data)), 0.01)
})

test_devices("a decoder block has second derivatives", placements = every_placement[-(4:6)], {
  state <- ag_state(decoder_block())
  case <- op_case(
    function(x, memory) ag_load_state(decoder_block(), state)$forward(x, memory = memory),
    list(normal(4, 3, 2), normal(4, 2, 2))
  )
  check_second_order(case, "decoder")
})

test_that("a decoder block trains the same compiled, and under ag_fit()", {
  expect_equals_eager(function(prepare) {
    model <- decoding(dropout = 0.2)
    step <- prepare(stepper(model, optimizer_adam(model$parameters(), 0.01)))
    list(lapply(1:3, function(i) step(normal(4, 3, 2), normal(4, 3, 2))), ag_state(model))
  })
  withr::local_seed(1)
  model <- decoding()
  x <- normal(4, 3, 16)
  loss <- function() mean((predict(model, x) - x[4:1, , ])^2)
  before <- loss()
  ag_fit(model, x, x[4:1, , ], ag_mse_loss, optimizer_adam(model$parameters(), 0.02), 30)
  expect_lt(loss(), before / 2)
})

test_that("a decoder block is saved whole, and prints its settings", {
  model <- decoding()
  ag_load_state(model, lapply(ag_state(model), function(x) normal(dim(x))))
  x <- normal(4, 3, 2)
  path <- withr::local_tempfile()
  ag_save_model(model, path)
  for (copy in list(unserialize(serialize(model, NULL)), ag_load_model(path, decoding))) {
    expect_identical(predict(copy, x), predict(model, x))
  }
  expect_match(format(model$block), "norm_first = FALSE, activation = silu, qkv_bias = TRUE, cross")
  expect_identical(
    format(ag_multihead_attention(4, 2, rotary = "interleaved", vdim = 3)),
    "ag_multihead_attention(d_model = 4, n_heads = 2, vdim = 3, rotary = interleaved)"
  )
})

test_that("bad settings and memories are refused", {
  x <- normal(4, 3, 2)
  block <- decoder_block()
  expect_refusal(block$forward(x), "value", "needs a `memory`")
  expect_refusal(block$forward(x, memory = normal(3, 3, 2)), "shape", "`memory` is 3 x 3 x 2")
  expect_refusal(block$forward(x, memory = normal(4, 3, 3)), "shape", "batch of 2.*one of 3")
  expect_refusal(block$forward(x, memory = x, memory_mask = 1:2), "shape", "`memory_mask`")
  expect_refusal(ag_transformer_block(4, 2)$forward(x, memory = x), "value", "cross_attention")
  expect_refusal(ag_transformer_block(6, 2, rotary = TRUE), "shape", "even width")
  expect_refusal(ag_transformer_block(4, 2, rotary = "half"), "value", "interleaved")
  expect_refusal(ag_transformer_block(4, 2, activation = "gleu"), "value", "`activation`")
  expect_refusal(ag_multihead_attention(4, 2, kdim = 3)$forward(x), "shape", "`k`.*\\[3, time\\]")
})
