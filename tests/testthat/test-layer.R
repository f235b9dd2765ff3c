test_devices("layers draw their weights as documented", {
  layer <- withr::with_seed(2, ag_linear(3, 5))
  expect_close(layer$W, withr::with_seed(2, matrix(runif(15, -sqrt(6 / 8), sqrt(6 / 8)), 5)))
  expect_identical(layer$b$data, matrix(0, 5))
  expect_identical(layer$params(), list(W = layer$W, b = layer$b))
  expect_s3_class(layer, c("ag_linear", "ag_layer"), exact = TRUE)
  kernel <- withr::with_seed(2, ag_conv(8, 2, c(3, 2), groups = 2))$W
  expect_close(kernel, withr::with_seed(2, array(runif(48, -0.5, 0.5), c(3, 2, 4, 2))))
  table <- withr::with_seed(2, ag_embedding(4, 3))
  expect_close(table$weight, withr::with_seed(2, matrix(runif(12, -0.5, 0.5), 3)))
  expect_identical(dim(table$forward(matrix(0, 2, 5))), c(3L, 10L))
  expect_close(table$forward(factor(c("b", "a"))), table$weight$data[, 2:1])
  expect_close(ag_embedding(4, 3, base = 1)$forward(4) * 0, matrix(0, 3))
})

test_devices("a repeated id doubles its column's gradient", {
  table <- ag_embedding(3, 2)
  backward(with_grad_tape(sum(table$forward(c(2, 0, 2)))))
  expect_close(table$weight$grad, rbind(c(1, 0, 2), c(1, 0, 2)))
})

test_devices("containers name and find all parameters", {
  own <- list(forward = function(x) x + 1, parameters = function() list(k = ag_param(1)))
  model <- ag_sequential(list(ag_linear(2, 2), ag_relu, own, ag_sequential(ag_batch_norm(2))))
  expect_named(
    model$parameters(),
    c("layer1_W", "layer1_b", "layer3_k", "layer4_layer1_gamma", "layer4_layer1_beta")
  )
  expect_output(print(model), "ag_sequential\\(4 layers\\)")
  module <- ag_module(
    function(self, x, shift = 0) self$gain * self$blocks[[2]]$forward(x) + shift,
    gain = ag_param(2),
    blocks = list(ag_dropout(0.5), ag_linear(1, 1)),
    constant = ag_tensor(1),
    size = 3
  )
  expect_named(module$parameters(), c("gain", "blocks_2_W", "blocks_2_b"))
  module$blocks[[2]]$W <- ag_param(5)
  expect_close(module$forward(3, shift = 1), 31)
  expect_identical(module$parameters()$blocks_2_W, module$blocks[[2]]$W)
})

test_that("a module's member may be named by the start of `forward`", {
  twice <- function(self, x) self$f$forward(x) * self$g
  wrapped <- function(...) ag_module(...)
  module <- wrapped(a = ag_param(1), twice, f = ag_linear(2, 1), g = ag_param(2))
  expect_named(module$parameters(), c("a", "f_W", "f_b", "g"))
  expect_close(module$forward(1:2), 2 * module$f$forward(1:2)$data)
  expect_close(ag_module(forw = function(self, x) x + self$g, g = 2)$forward(1), 3)
  expect_refusal(ag_module(forward = twice, ag_linear(2, 1)), "value", "name of its own")
})

test_devices("the mode reaches every nested layer", {
  drops <- replicate(3, ag_dropout(0.5))
  own <- list2env(list(inner = drops[[1]], forward = drops[[1]]$forward, parameters = list))
  own$itself <- own
  module <- ag_module(function(self, x) self$parts[[1]]$forward(x), parts = drops[2])
  model <- ag_sequential(own, ag_sequential(module, drops[[3]]))
  expect_identical(expect_invisible(ag_eval(model)), model)
  expect_close(model$forward(1:50), 1:50)
  ag_train(model)
  expect_true(all(vapply(c(drops, own, module), function(layer) layer$training, NA)))
  expect_identical(ag_eval(42), 42)
})

test_devices("dropout drops its share, with the CPU's mask", {
  masked <- function(device) {
    withr::with_seed(4, ag_dropout(0.3)$forward(ag_ones(c(100, 100), device))$data)
  }
  expect_identical(masked(device), masked("cpu"))
  expect_close(sort(unique(c(masked(device)))), c(0, 1 / 0.7))
  expect_close(mean(masked(device) == 0), 0.3, 0.05)
})

test_devices("batch norm tracks and uses running statistics", {
  norm <- ag_batch_norm(2, momentum = 0.5)
  norm$forward(rbind(c(1, 3), c(10, 20)))
  expect_close(norm$running_mean, matrix(c(1, 7.5)))
  expect_close(norm$running_var, matrix(c(1, 13)))
  norm$running_var <- matrix(c(4, 16))
  expect_close(ag_eval(norm)$forward(c(3, 3.5)), c(1, -1))
  expect_close(norm$running_mean, matrix(c(1, 7.5)))
  expect_close(
    ag_batch_norm(1)$forward(t(40000:40003)),
    c(-1.34164, -0.44721, 0.44721, 1.34164),
    1e-4
  )
  expect_refusal(norm$running_mean <- 1:3, "shape")
})

test_devices("a last batch of one leaves batch norm finite", {
  model <- ag_sequential(ag_linear(2, 3), ag_batch_norm(3), ag_linear(3, 1))
  optimizer <- optimizer_adam(model$parameters())
  x <- normal(2, 5)
  for (batch in ag_dataloader(x, 1:5, 4, drop_last = FALSE)$epoch()) {
    train_step(model, optimizer, batch$x, batch$y)
  }
  expect_true(all(is.finite(ag_eval(model)$forward(x)$data)))
})

test_that("a model moves in place, and its optimizer follows", {
  skip_without_gpu()
  run <- function(device) {
    withr::local_seed(1)
    model <- ag_sequential(ag_linear(2, 3, "tanh"), ag_batch_norm(3))
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    x <- normal(2, 8)
    y <- normal(3, 8)
    train_step(model, optimizer, x, y)
    ag_to_device(model, device)
    expect_identical(train_step(model, optimizer, x, y)$device, device)
    ag_eval(model)$forward(x)
  }
  expect_close(run("gpu"), run("cpu"), 1e-4)
})

test_that("bad layers and inputs are refused", {
  expect_refusal(ag_linear(2, 3)$forward(normal(3, 2)), "shape", "3 x 2.*needs 2 rows")
  expect_refusal(ag_batch_norm(2)$forward(normal(3, 2)), "shape")
  expect_refusal(ag_linear(2.5, 3), "value", "in_features")
  expect_refusal(ag_linear(2, 3, "rleu"), "value", "relu")
  expect_refusal(ag_linear(1e6, 1e6), "memory")
  expect_refusal(ag_dropout(1), "value")
  expect_refusal(ag_sequential(ag_relu, 3), "type", "Layer 2")
  expect_refusal(ag_module(identity, 1), "value")
  expect_refusal(ag_module(identity, training = 1), "value")
})
