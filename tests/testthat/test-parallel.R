batches <- withr::with_seed(
  1,
  replicate(5, list(x = normal(3, 6), y = normal(2, 6)), simplify = FALSE)
)

train_replicas <- function(
  ...,
  make = function() small_net(ag_dropout(0.3), ag_batch_norm(5)),
  forward = function(model, s) model$forward(s$x)
) {
  # These travel to daemons, which lack the tests' environment.
  target <- function(s) s$y
  environment(target) <- environment(forward) <- globalenv()
  withr::with_seed(2, dp_train(make, batches, ag_mse_loss, forward, target, ..., verbose = FALSE))
}

local_daemons <- function(count, envir = parent.frame()) {
  skip_if_not_installed("mirai", "2.5.0")
  withr::local_envvar(
    R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep),
    VULKGRAD_THREADS = 1
  )
  mirai::daemons(count)
  withr::defer(mirai::daemons(0), envir)
}

test_devices("replicas take samples round robin, and Adam gets their clipped mean gradient", {
  result <- train_replicas(make = small_net, n_gpu = 2, n_iter = 3, lr = 0.05, max_norm = 0.3)
  model <- withr::with_seed(2, small_net())
  optimizer <- optimizer_adam(model, 0.05)
  losses <- vapply(list(1:2, 3:4, c(5, 1)), FUN.VALUE = 0, function(taken) {
    joined <- function(name) do.call(cbind, lapply(batches[taken], `[[`, name))
    loss <- with_grad_tape(ag_mse_loss(model$forward(joined("x")), joined("y")))
    grads <- backward(loss)
    clip_grad_norm(model, grads, 0.3)
    optimizer$step(grads)
    as.numeric(loss)
  })
  expect_close(result$loss_history, losses)
  expect_equal(lapply(result$params, as.array), weights_of(model), tolerance = 1e-4)
  expect_identical(result$params, result$model$parameters())
})

test_that("a model is anything with parameters, and the output may be the loss", {
  make <- function() {
    w <- ag_param(3)
    list(parameters = function() list(w = w))
  }
  expect_output(
    result <- dp_train(
      make,
      list(1),
      forward_fn = function(model, s) (model$parameters()$w - s)^2,
      n_iter = 4,
      lr = 0.1,
      verbose = 2
    ),
    "Iteration 2 of 4.*Iteration 4 of 4"
  )
  expect_close(result$params$w, 2.6, 0.01)
  expect_refusal(dp_train(make, list()), "value", "`data`")
  expect_refusal(dp_train(make, list(1), n_gpu = 0), "value", "`n_gpu`")
  expect_refusal(dp_train(function() 1, list(1)), "type", "model")
})

test_devices("daemons give the bits that one process gives, with global functions shipped", {
  skip_if_not_installed("mirai", "2.5.0")
  list2env(
    envir = globalenv(),
    list(test_gain = 2, test_scaled = eval(quote(function(x) ag_scale(x, test_gain)), globalenv()))
  )
  withr::defer(rm("test_gain", "test_scaled", envir = globalenv()))
  forward <- eval(quote(function(model, s) test_scaled(model$forward(s$x))))
  here <- train_replicas(forward = forward, n_gpu = 3, n_iter = 4)
  local_daemons(2)
  there <- train_replicas(forward = forward, n_gpu = 3, n_iter = 4)
  expect_identical(there$loss_history, here$loss_history)
  expect_identical(ag_state(there$model), ag_state(here$model))
  expect_identical(
    train_replicas(n_iter = 1)$loss_history,
    train_replicas(n_gpu = 2, n_iter = 1)$loss_history
  )
})

test_devices("a daemon that fails or dies gives an error that carries the last good model", {
  skip_if_not_installed("mirai", "2.5.0")
  good <- train_replicas(n_gpu = 2, n_iter = 2)
  local_daemons(2)
  at_fifth <- function(action) {
    eval(bquote(function(model, s) {
      if (identical(s$x, .(batches[[5]]$x))) .(action) else model$forward(s$x)
    }))
  }
  expect_refusal(
    train_replicas(forward = at_fifth(quote(stop("no such luck")))),
    "value",
    "no such luck.*iteration 2"
  )
  error <- expect_error(
    train_replicas(forward = at_fifth(quote(tools::pskill(Sys.getpid(), tools::SIGKILL)))),
    "daemon died",
    class = "vulkgrad_device_error"
  )
  expect_identical(ag_state(error$model), ag_state(good$model))
  expect_identical(error$loss_history, good$loss_history)
})

test_that("the daemons of each machine share its GPUs", {
  processes <- data.frame(machine = c("a", "b", "a", "a"), id = c(30, 10, 10, 20))
  chosen <- vapply(1:4, function(i) gpu_for_process(processes, processes[i, ], c(2L, 5L)), 0L)
  expect_identical(chosen, c(2L, 2L, 2L, 5L))
})

test_that("a gradient that is lost on a daemon says so here", {
  local_daemons(1)
  leaky <- function(model, s) model$forward(s$x) / stats::sd(model$layers[[1]]$W)
  expect_one_warning(train_replicas(forward = leaky, n_iter = 1), "gradient", "stats::sd(")
})
