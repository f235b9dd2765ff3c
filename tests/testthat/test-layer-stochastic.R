# Inputs, neurons, batch and length.
stream_sizes <- list(
  c(1, 1, 1, 1),
  c(3, 2, 5, 31),
  c(17, 33, 2, 33),
  c(9, 70, 67, 64),
  c(5, 3, 40, 100),
  c(70, 2, 3, 1000)
)

expect_reference_counts <- function(size) {
  weights <- between(0, 1, size[[2]], size[[1]])
  x <- between(0, 1, size[[1]], size[[3]])^c(1, 8)[seq_len(size[[1]] * size[[3]]) %% 2 + 1]
  x <- rounded(x)
  layer <- ag_sc_dense(size[[1]], size[[2]], size[[4]], seed = -5, weights = weights)
  expect_close(
    layer$forward(x, seed = 7),
    reference_counts(weights, x, size[[4]], -5, 7) / size[[4]],
    2e-7,
    0
  )
}

test_devices("outputs are the counts of a plain reference", placements = full_placements, {
  for (size in stream_sizes) {
    expect_reference_counts(size)
  }
})

test_that("every instruction set counts the same", {
  withr::local_seed(1)
  for (set in c("portable", "avx2")) {
    local_instruction_set(set)
    for (size in stream_sizes) {
      expect_reference_counts(size)
    }
  }
})

test_that("the CPU and the GPU agree in every bit, for any batch", {
  skip_without_gpu()
  withr::local_seed(1)
  sizes <- c(stream_sizes, if (has_real_gpu) list(c(300, 130, 700, 5000), c(1024, 3, 2100, 1024)))
  for (size in sizes) {
    layer <- ag_sc_dense(size[[1]], size[[2]], size[[4]])
    x <- between(0, 1, size[[1]], size[[3]])
    on_cpu <- withr::with_seed(2, layer$forward(x)$data)
    ag_to_device(layer, "gpu")
    expect_identical(withr::with_seed(2, layer$forward(x)$data), on_cpu)
    expect_identical(withr::with_seed(2, layer$forward(x[, 1])$data), on_cpu[, 1, drop = FALSE])
  }
})

test_that("a batch that is worked in chunks has the bits of one that is not", {
  withr::local_seed(1)
  x <- between(0, 1, 16, 1100)
  counts <- function(bits) {
    bits * ag_sc_dense(16, 1, bits, weights = rbind(rep(1, 16)))$forward(x, seed = 1)$data
  }
  local_defaults("cpu", "f64")
  last_bits <- colSums(matrix(reference_streams(x, 1, 1, FALSE), 16))
  expect_identical(c(counts(1)), last_bits)
  long <- counts(2^16)
  expect_close(long / 2^16, rbind(colSums(x)), 0.005)
  x <- x[, c(1:1024, 1:76)]
  repeated <- counts(2^16)
  expect_identical(repeated[1:1024], long[1:1024])
  expect_gt(mean(repeated[1025:1100] != repeated[1:76]), 0.9)
})

test_devices("probabilities of 0 and 1 are exact", placements = every_placement, {
  weights <- matrix(rbinom(7 * 40, 1, 0.5), 7)
  x <- array(rbinom(40 * 6, 1, 0.5), c(40, 3, 2))
  for (bits in c(1, 49, 1024)) {
    out <- ag_sc_dense(40, 7, bits, weights = weights)$forward(x)
    expect_identical(out$data, array(weights %*% matrix(x, 40), c(7, 3, 2)))
    expect_identical(out$dtype, dtype)
  }
  expect_identical(dim(ag_sc_dense(2, 3)$forward(matrix(0, 2, 0))), c(3L, 0L))
})

test_devices("the error has mean zero over seeds, and shrinks as 1 / sqrt(length)", {
  weights <- rbind(between(0, 1, 1, 6), 0.001, 0.999)
  x <- cbind(between(0, 1, 6, 1), 0.5, 0.003)
  variances <- weights %*% x - weights^2 %*% x^2
  for (bits in c(20, 320, 5120)) {
    layer <- ag_sc_dense(6, 3, bits, weights = weights)
    # Equal seeds must still give independent streams.
    errors <- vapply(1:400, FUN.VALUE = variances, function(seed) {
      layer$seed <- seed
      layer$forward(x, seed = seed)$data - weights %*% x
    })
    scores <- matrix(errors / c(sqrt(variances / bits)), 9)
    common <- c(variances * bits) > 0.2
    expect_lt(max(abs(rowMeans(scores[common, ]))) * sqrt(400), 4)
    expect_close(apply(scores[common, ], 1, sd), rep(1, sum(common)), 0.2)
  }
})

test_that("neither small probabilities nor neighbouring streams are biased", {
  withr::local_seed(1)
  chances <- c(1e-4, 1 / 512, 0.3, 1 - 1e-4)
  layer <- ag_sc_dense(4, 4, 2^14, weights = diag(4))
  errors <- (layer$forward(matrix(chances, 4, 4000))$data - chances) /
    sqrt(chances * (1 - chances) / 2^14)
  expect_lt(max(abs(rowMeans(errors))) * sqrt(4000), 4)
  correlations <- cor(cbind(t(errors[, -1]), t(errors[, -4000])))
  expect_lt(max(abs(correlations[upper.tri(correlations)])) * sqrt(4000), 4)
})

test_devices("the weights' bits stay until the weights, the seed or the length change", {
  layer <- ag_sc_dense(5, 4, 64)
  x <- ag_rand(c(5, 3))
  encodings <- function() {
    profile <- ag_profile(out <- layer$forward(x, seed = 1))
    twin <- ag_sc_dense(5, 4, layer$length, layer$seed, layer$W)
    expect_identical(out$data, twin$forward(x, seed = 1)$data)
    profile$calls[profile$kernel == "sc_encode"]
  }
  changes <- expression(
    NULL,
    layer$W$data <- layer$W$data / 2,
    layer$seed <- 3,
    layer$length <- 40,
    layer$W <- ag_param(between(0, 1, 4, 5)),
    train_step(layer, optimizer_sgd(layer), x, matrix(0, 4, 3))
  )
  for (change in changes) {
    eval(change)
    expect_identical(c(encodings(), encodings()), c(2, 1))
  }
})

test_devices("input bits are fresh at each call, and follow set.seed()", {
  layer <- ag_eval(ag_sc_dense(8, 4))
  x <- between(0, 1, 8, 2)
  twice <- function() withr::with_seed(1, replicate(2, layer$forward(x)$data))
  outputs <- twice()
  expect_identical(twice(), outputs)
  expect_false(identical(outputs[, , 1], outputs[, , 2]))
})

test_devices("the gradient is that of the product", placements = every_placement, {
  layer <- ag_sc_dense(3, 2, 32, weights = rbind(c(0.5, 0.25, 1), c(0, 0.75, 0.5)))
  x <- ag_param(cbind(c(0.5, 1, 0), c(0.25, 0.5, 0.75)))
  g <- cbind(c(1, 2), c(-3, 4))
  backward(with_grad_tape(sum(g * layer$forward(x))))
  expect_identical(layer$W$grad, g %*% t(x$data))
  expect_identical(x$grad, t(layer$W$data) %*% g)
  expect_true(ag_gradcheck(
    function(p) sum(g * layer$forward(p$x)),
    list(x = x, W = layer$W),
    quiet = TRUE
  ))
})

test_devices("a step clamps the weights", placements = half_placements, {
  layer <- ag_sc_dense(2, 2, weights = matrix(0.5, 2, 2))
  optimizer <- optimizer_sgd(layer, lr = 100)
  optimizer$step(backward(with_grad_tape(sum(c(1, -1) / 64 * layer$forward(c(1, 0))))))
  expect_identical(layer$W$data, cbind(c(0, 1), 0.5))
  layer$W$data <- rbind(c(-3, 2), c(7, 1))
  expect_identical(c(layer$forward(c(1, 1))$data), c(1, 2))
})

sc_net <- function() {
  ag_sequential(ag_sc_dense(4, 8, 256), ag_batch_norm(8), ag_activation("relu"), ag_linear(8, 3))
}

test_devices("it trains inside a sequential model", {
  x <- t(apply(iris[1:4], 2, function(v) (v - min(v)) / diff(range(v))))
  model <- sc_net()
  before <- model$layers[[1]]$W$data
  ag_fit(
    model,
    x,
    iris$Species,
    ag_softmax_cross_entropy_loss,
    optimizer_adam(model, 0.03),
    epochs = 25,
    batch_size = 50
  )
  expect_gt(mean(max.col(t(predict(model, x))) == as.integer(iris$Species)), 0.88)
  after <- model$layers[[1]]$W$data
  expect_true(all(after >= 0 & after <= 1) && mean(abs(after - before)) > 0.05)
})

test_devices("replays draw fresh bits, see new weights and check their inputs", {
  expect_equals_eager(function(prepare) {
    model <- sc_net()
    layer <- model$layers[[1]]
    step <- prepare(stepper(model, optimizer_adam(model, 0.3)))
    forward <- prepare(function(x) layer$forward(x))
    x <- between(0, 1, 4, 6)
    round <- function() {
      list(step(x, normal(3, 6)), forward(x), forward(x), forward(x), layer$forward(x))
    }
    trained <- replicate(3, round())
    layer$W$requires_grad <- FALSE
    frozen <- round()
    layer$W$data <- layer$W$data / 2
    changed <- round()
    expect_refusal(forward(x + 1), "value", "probabilities")
    list(trained, frozen, changed, weights_of(model))
  })
})

test_devices("an engine draws its weights' bits once", {
  engine <- ag_inference(ag_sc_dense(4, 3, weights = matrix(1, 3, 4)), 4)
  x <- matrix(1, 4, 2)
  replicate(2, predict(engine, x))
  profile <- ag_profile(expect_identical(predict(engine, x), matrix(4, 3, 2)))
  expect_identical(profile$calls[profile$kernel == "sc_encode"], 1)
})

test_devices("bad inputs and settings are refused", {
  layer <- ag_sc_dense(3, 2)
  for (value in c(-1e-6, 1.001, Inf, NA)) {
    expect_refusal(layer$forward(ag_tensor(c(0, value, 1))), "value", "`x` holds .* from 0 to 1")
  }
  expect_refusal(layer$forward(c(0, 1)), "shape", "2 x 1, .* needs 3 rows")
  expect_refusal(layer$forward(c(0, 1, 1), seed = 0.5), "value", "`seed`")
  expect_refusal(ag_sc_dense(3, 2, length = 0), "value", "`length`")
  expect_refusal(ag_sc_dense(4096, 2, length = 2^19), "value", "`length`")
  expect_refusal(ag_sc_dense(1e4, 1e4), "memory", "limit")
  expect_refusal(ag_sc_dense(3, 2, weights = matrix(0, 3, 2)), "shape", "2 x 3")
  expect_refusal(ag_sc_dense(1, 1, weights = 1.5), "value", "1.5")
  layer$W$data[[1]] <- NaN
  expect_refusal(layer$forward(c(0, 1, 1)), "value", "`W` holds NA")
})
