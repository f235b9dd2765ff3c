causal_block <- function(...) {
  block <- ag_transformer_block(6, 3, 5, causal = TRUE, ...)
  ag_eval(ag_load_state(block, lapply(ag_state(block), function(x) x + normal(dim(x)) / 4)))
}

# Feeds `x` to `step` in pieces of these lengths, and joins what comes back.
in_pieces <- function(step, x, lengths = rep(1, ncol(x))) {
  pieces <- split(seq_len(sum(lengths)), rep(seq_along(lengths), lengths))
  ag_cat(unname(lapply(pieces, function(at) step(x[, at, , drop = FALSE]))), 2)
}

tolerance_of <- function(dtype) c(f64 = 1e-10, f32 = 1e-4, f16 = 0.02, bf16 = 0.15)[[dtype]]

test_devices("one plan generates what the whole sequence gives", placements = every_placement[-6], {
  block <- causal_block(rotary = TRUE, qkv_bias = TRUE)
  x <- normal(6, 11, 2)
  cache <- ag_cache(11)
  step <- ag_compile(function(x) block$forward(x, cache = cache))
  compiled <- expect_silent(in_pieces(step, x))
  expect_close(compiled, block$forward(x), tolerance_of(dtype))
  expect_identical(compiled$dtype, dtype)
  expect_identical(ag_plans(step)$replays, 10)

  expect_refusal(step(x[, 1, , drop = FALSE]), "index", "holds 11 of its 11")
  cache$reset()
  expect_identical(in_pieces(step, x)$data, compiled$data)
  expect_identical(ag_plans(step)$replays, 21)
  cache$reset()
  expect_identical(in_pieces(function(x) block$forward(x, cache = cache), x)$data, compiled$data)
})

test_devices("one cache serves a stack with a table of positions, after a prompt", {
  model <- ag_module(
    function(self, x, cache = NULL) {
      at <- if (is.null(cache)) seq_len(ncol(x)) else cache$positions(ncol(x))
      self$body$forward(x + self$table[, at] + self$places$forward(at), cache = cache)
    },
    table = ag_param(normal(6, 14)),
    places = ag_embedding(14, 6, base = 1),
    body = ag_sequential(causal_block(), ag_tanh, ag_sequential(causal_block(norm_first = FALSE)))
  )
  x <- normal(6, 14, 2)
  cache <- ag_cache(14)
  step <- ag_compile(function(x, cache) model$forward(x, cache))
  for (lengths in list(c(3, rep(1, 11)), c(3, 3, 1, 3, 1, 3))) {
    cache$reset()
    out <- expect_silent(in_pieces(function(x) step(x, cache), x, lengths))
    expect_close(out, model$forward(x), 1e-4)
  }
  expect_identical(nrow(ag_plans(step)), 2L)
  expect_refusal(step(x[, 1:3, ], cache), "index", "too full for 3 more tokens")
  expect_identical(format(cache), "<ag_cache: 14 of 14 tokens, in 2 layers>")
})

test_that("a cache works with a memory, a padding mask, a bias and no batch", {
  block <- causal_block(cross_attention = TRUE, rotary = "interleaved")
  x <- normal(6, 5, 2)
  memory <- normal(6, 4, 2)
  mask <- array(c(0, 0, rep(1, 12)), c(7, 1, 1, 2))
  bias <- normal(7, 1, 3)
  run <- function(x, keys, ...) {
    seen <- mask[keys, , , , drop = FALSE]
    block$forward(x, seen, ..., memory = memory, bias = bias[keys, , , drop = FALSE])
  }
  cache <- ag_cache(7)
  expect_close(in_pieces(function(x) run(x, 1:7, cache = cache), x, c(3, 1, 1)), run(x, 1:5), 1e-4)

  attention <- ag_multihead_attention(6, 2)
  cache <- ag_cache(9)
  expect_close(attention$forward(x[, 1:4, 1], cache = cache), attention$forward(x[, 1:4, 1]))
  expect_identical(dim(attention$forward(matrix(0, 6, 0), cache = cache)), c(6L, 0L))
  expect_close(attention$forward(x[, 5, 1], cache = cache), attention$forward(x[, 5, 1], x[, , 1]))
})

test_that("a reset forgets even NaN, lets the batch change, and can be compiled", {
  block <- causal_block()
  cache <- ag_cache(8)
  block$forward(array(NaN, c(6, 8, 2)), cache = cache)
  step <- ag_compile(function(x) block$forward(x, cache = cache))
  for (batch in c(2, 3, 2, 3)) {
    x <- normal(6, 8, batch)
    cache$reset()
    expect_close(expect_silent(in_pieces(step, x)), block$forward(x), 1e-4)
  }
  resetting <- ag_compile(function(x) {
    cache$reset()
    in_pieces(step, x, c(1, 1))
  })
  fresh <- ag_compile(function(x) {
    own <- ag_cache(3)
    in_pieces(function(x) block$forward(x, cache = own), x, 1:2)
  })
  for (i in 1:7) {
    x <- normal(6, 3, 3)
    expect_close(expect_silent(resetting(x)), block$forward(x[, 1:2, ]), 1e-4)
    expect_close(expect_silent(fresh(x)), block$forward(x), 1e-4)
  }
  expect_identical(c(ag_plans(resetting)$replays, ag_plans(fresh)$replays), c(6, 6))
})

test_that("gradients reach earlier tokens, to second order", {
  local_defaults("cpu", "f64")
  block <- causal_block(rotary = TRUE)
  x <- ag_param(normal(6, 4, 2))
  derivatives <- function(run) {
    penalty <- with_grad_tape({
      slope <- ag_grad(sum(run(x)^3), x, create_graph = TRUE)
      sum(slope^2)
    })
    c(penalty$data, ag_grad(penalty, block$attention$W_k)$data)
  }
  cache <- ag_cache(5)
  cached <- derivatives(function(x) in_pieces(\(x) block$forward(x, cache = cache), x, c(2, 1, 1)))
  expect_close(cached, derivatives(block$forward), 1e-9)
  expect_silent(backward(with_grad_tape(sum(block$forward(x[, 1, , drop = FALSE], cache = cache)))))
})

test_that("a saved cache goes on, with its model or apart from it", {
  model <- ag_sequential(causal_block(rotary = TRUE), causal_block())
  x <- normal(6, 8, 2)
  cache <- ag_cache(8)
  step <- ag_compile(function(x) model$forward(x, cache = cache))
  in_pieces(step, x, c(2, 1))
  copy <- function(x) unserialize(serialize(x, NULL))
  apart <- copy(cache)
  for (go_on in list(copy(step), function(x) model$forward(x, cache = apart), step)) {
    expect_close(expect_silent(in_pieces(go_on, x[, 4:8, ])), model$forward(x)[, 4:8, ], 1e-4)
  }
})

test_that("a refused call leaves the cache as it was", {
  block <- causal_block()
  x <- normal(6, 3, 2)
  cache <- ag_cache(3)
  block$forward(x[, 1:2, ], cache = cache)
  last <- x[, 3, , drop = FALSE]
  expect_refusal(block$forward(x, cache = cache), "index", "3 more tokens: it holds 2 of its 3")
  expect_refusal(block$forward(x[, 3, 1], cache = cache), "shape", "batch of 2.*batch of 1")
  expect_refusal(block$forward(last, c(1, 1), cache), "shape", "`mask` is 2 x 1")
  expect_refusal(block$attention$forward(last, x, cache = cache), "shape", "1, 3, 3")
  expect_refusal(ag_transformer_block(6, 2)$forward(x, cache = cache), "value", "causal = TRUE")
  expect_refusal(ag_sequential(block, block)$forward(x, cache = cache), "value", "several times")
  expect_refusal(block$forward(x, cache = 3), "type", "ag_cache")
  expect_refusal(ag_cache(0), "value", "`n`")
  expect_refusal(ag_compile(function() cache$length())(), "compile", "positions")
  expect_identical(c(cache$length(), cache$positions(base = 0)), c(2L, 2L))
  expect_close(block$forward(last, cache = cache), block$forward(x)[, 3, , drop = FALSE], 1e-4)
  expect_output(print(cache), "3 of 3 tokens, in 1 layer")
})

test_that("a chain passes named arguments to the layers that take them", {
  chain <- ag_sequential(
    function(x, by = 1) x * by,
    sqrt,
    ag_module(function(self, x, by = 1, plus = 0) x * by + plus)
  )
  expect_close(chain$forward(ag_tensor(4), by = 9, plus = 1), 55)
  expect_refusal(chain$forward(4, 9), "value", "by name")
  expect_refusal(chain$forward(4, mask = 9), "value", "takes `mask`")
})
