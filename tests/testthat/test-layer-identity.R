# What belongs to a model, and which of its numbers stands for what.

test_devices("a parameter that is replaced by a plain value says so, and stays in the state", {
  for (value in list(function(W) W * 0.5, function(W) W$data, ag_detach)) {
    layer <- ag_linear(2, 2)
    expect_warning(layer$W <- value(layer$W), "`\\$W` held a", class = "vulkgrad_value_warning")
  }
  expect_setequal(names(ag_state(layer)), c("W", "b"))
  module <- ag_module(function(self, x) x, gains = list(ag_param(1)))
  expect_warning(module[["gains"]][[1]] <- module$gains[[1]] + 1, class = "vulkgrad_value_warning")

  layer <- ag_linear(2, 2)
  source <- ag_param(diag(2))
  expect_silent({
    layer$W$data <- diag(2)
    layer$W <- ag_param(diag(2))
    backward(with_grad_tape({
      layer$W <- source * 2
      sum(layer$forward(1:2))
    }))
  })
  expect_close(source$grad, matrix(c(2, 2, 4, 4), 2))
})

test_devices("evaluation mode reaches the layers that a model's code names", {
  makers <- list(
    list_layer = function(drop) {
      list(forward = function(x) drop$forward(x), parameters = function() list())
    },
    helper = function(drop) {
      parts <- list(drop)
      apply_parts <- function(x) parts[[1]]$forward(x)
      ag_module(function(self, x) apply_parts(x))
    },
    plain_function = function(drop) function(x) drop$forward(x),
    method = function(drop) drop$forward
  )
  for (make in makers) {
    drop <- ag_dropout(0.5)
    model <- ag_sequential(make(drop))
    expect_identical(predict(model, matrix(1, 50)), matrix(1, 50))
    expect_identical(predict(ag_inference(model), matrix(1, 50)), matrix(1, 50))
    expect_true(drop$training)
    ag_eval(model)
    expect_false(drop$training)
    ag_train(model)
    expect_true(drop$training)
  }
})

test_devices("an enclosed norm's statistics are saved, and a teacher keeps its mode", {
  norm <- ag_batch_norm(2)
  teacher <- ag_eval(ag_sequential(ag_linear(2, 2), ag_dropout(0.5)))
  student <- list(
    forward = function(x) norm$forward(x) + teacher$forward(x),
    parameters = function() norm$parameters()
  )
  ag_train(student)
  expect_false(teacher$layers[[2]]$training)
  expect_named(ag_state(student), c("gamma", "beta", "norm_running_mean", "norm_running_var"))
  ag_train(teacher)
  x <- normal(2, 20)
  expect_identical(predict(ag_sequential(student), x), predict(ag_sequential(student), x))
  expect_true(teacher$layers[[2]]$training)
})

test_devices("an R6 model with no `training` field fits", {
  skip_if_not_installed("R6")
  model <- R6::R6Class(
    private = list(drop = NULL, dense = NULL),
    public = list(
      initialize = function() {
        private$drop <- ag_dropout(0.1)
        private$dense <- ag_linear(2, 1)
      },
      forward = function(x) private$dense$forward(private$drop$forward(x)),
      parameters = function() private$dense$parameters()
    )
  )$new()
  x <- normal(2, 64)
  history <- ag_fit(model, x, colSums(x), ag_mse_loss, optimizer_adam(model$parameters(), 0.1), 20)
  expect_lt(history$loss[[20]], 0.5)
  wrapped <- ag_sequential(model)
  expect_identical(predict(wrapped, x), predict(wrapped, x))
  expect_output(print(summary(wrapped, 2)), "3 parameters")
})

test_devices("an embedding matches a factor by its labels", {
  make <- function() ag_sequential(ag_embedding(4, 1))
  model <- make()
  trees <- factor(c("ash", "elm", "oak"))
  ag_fit(model, trees, c(1, 2, 3), ag_mse_loss, optimizer_adam(model, 0.1), epochs = 3)
  known <- c(model$layers[[1]]$weight$data)
  path <- withr::local_tempfile()
  ag_save_model(model, path)
  other_path <- withr::local_tempfile()
  ag_write_safetensors(model, other_path)
  compiled <- ag_compile(function(x) model$forward(x))
  asked <- factor(c("oak", "elm"), c("elm", "yew", "oak"))
  for (x in list(droplevels(asked), asked, ag_tensor(asked))) {
    expect_close(predict(model, x), known[3:2])
    expect_close(predict(ag_load_model(path, make), x), known[3:2])
    expect_close(predict(ag_load_state(make(), ag_read_safetensors(other_path)), x), known[3:2])
    expect_close(predict(ag_inference(model), x), known[3:2])
  }
  for (i in 1:4) expect_close(compiled(droplevels(asked)), known[3:2])
  expect_refusal(predict(model, factor(c("oak", "yew"))), "index", "\"yew\".*not trained on")
  expect_close(with_grad_tape(model$forward(factor(c("yew", "ash")))), known[c(4, 1)])
  expect_refusal(with_grad_tape(model$forward(factor("fir"))), "index", "\"fir\"")
})

test_devices("ids that count from another base say so", {
  logits <- matrix(c(9, 0, 0, 0, 9, 0), 3)
  table <- ag_embedding(3, 2)
  off_by_one <- function(code) expect_warning(code, "off by one", class = "vulkgrad_value_warning")
  off_by_one(table$forward(ag_argmax(logits)))
  off_by_one(table$forward(t(ag_sample(logits, 0))[1, ]))
  off_by_one(table$forward(ag_compile(ag_argmax)(logits)))
  off_by_one(ag_softmax_cross_entropy_loss(logits, ag_argmax(logits)))
  expect_silent({
    table$forward(ag_argmax(logits, base = 0))
    table$forward(ag_argmax(logits) - 1)
    ag_embedding(3, 2, base = 1)$forward(ag_argmax(logits))
    ag_embedding(4, 2)$forward(ag_argmax(logits))
  })
})

test_devices("an engine runs a `$forward` that was replaced", {
  model <- ag_sequential(ag_linear(2, 2), ag_activation("relu"), ag_dropout(0.5))
  model$layers[[2]]$forward <- function(x) -x
  model$layers[[3]]$forward <- function(x) 2 * x
  expect_identical(predict(ag_inference(model), diag(2)), predict(model, diag(2)))
})

test_that("a second fit whose classes are in another order says so", {
  model <- ag_linear(2, 3)
  fit <- function(y) ag_fit(model, normal(2, 4), y, ag_softmax_cross_entropy_loss, epochs = 1)
  y <- factor(c("a", "b", "c", "c"))
  fit(y)
  expect_silent(fit(y))
  expect_warning(fit(factor(c("b", "b", "c", "c"))), "\"b\" as class 2", class = "vulkgrad_warning")
})
