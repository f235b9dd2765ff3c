new_tuned <- function() {
  body <- ag_sequential(ag_linear(3, 5), ag_batch_norm(5), ag_tanh)
  forward <- function(self, x) self$head$forward(self$body$forward(x))
  ag_module(forward, body = body, head = ag_linear(5, 2))
}

test_devices("a frozen body stays as it is until it is thawed", placements = half_placements, {
  model <- new_tuned()
  x <- normal(3, 24)
  optimizer <- optimizer_adamw(model, weight_decay = 0.5)
  fit <- function() ag_fit(model, x, x[1:2, ], ag_mse_loss, optimizer, epochs = 2, batch_size = 12)
  fit()
  expect_identical(expect_invisible(ag_freeze(model$body)), model$body)
  before <- lapply(list(model$body, model$head), ag_state)
  fit()
  train_step(ag_train(model), optimizer, x, x[1:2, ])
  expect_identical(ag_state(model$body), before[[1]])
  expect_false(any(mapply(identical, ag_state(model$head), before[[2]])))
  ag_unfreeze(model)
  train_step(model, optimizer, x, x[1:2, ])
  expect_false(any(mapply(identical, ag_state(model$body), before[[1]])))
})

test_devices("a compiled step notices a freeze, and then does less", {
  model <- new_tuned()
  optimizer <- optimizer_sgd(model, momentum = 0.9)
  step <- ag_compile(function(x) train_step(model, optimizer, x, x[1:2, ]))
  x <- normal(3, 8)
  for (i in 1:3) step(x)
  whole <- ag_plans(step)$kernels[[1]]
  before <- ag_state(ag_freeze(model$body))
  for (i in 1:3) step(x)
  expect_identical(ag_state(model$body), before)
  head_alone <- local({
    optimizer <- optimizer_sgd(model$head, momentum = 0.9)
    ag_compile(function(x) train_step(model$head, optimizer, model$body$forward(x), x[1:2, ]))
  })
  for (i in 1:3) head_alone(x)
  expect_identical(ag_plans(step)$kernels[[1]], ag_plans(head_alone)$kernels[[1]])
  expect_lt(ag_plans(step)$kernels[[1]], whole)
})

test_that("freezing drops gradients, is saved, is printed, and remembers the mode", {
  model <- new_tuned()
  backward(with_grad_tape(sum(model$forward(normal(3, 4)))))
  ag_freeze(model$body)
  expect_null(model$body$layers[[1]]$W$grad)
  expect_output(print(model), "parameters \\(30 frozen\\)")
  model <- ag_train(unserialize(serialize(model, NULL)))
  norm <- model$body$layers[[2]]
  expect_false(norm$training || norm$gamma$requires_grad)
  predict(norm, normal(5, 2))
  expect_true(ag_unfreeze(norm)$training)
  expect_false(ag_unfreeze(ag_eval(ag_freeze(norm)))$training)
  expect_refusal(ag_freeze(1), "type", "`model`")
})

test_that("a callback may freeze and thaw, and something must be left to learn", {
  model <- new_tuned()
  norm <- model$body$layers[[2]]
  x <- normal(3, 8)
  fit <- function(...) ag_fit(model, x, x[1:2, ], ag_mse_loss, epochs = 2, ...)
  fit(callbacks = function(row) ag_freeze(model$body))
  expect_false(norm$training)
  before <- norm$running_mean
  fit(callbacks = function(row) ag_unfreeze(model))
  expect_true(all(norm$running_mean != before))
  ag_freeze(model)
  expect_refusal(fit(), "value", "Every parameter is frozen")
})
