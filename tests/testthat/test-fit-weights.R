losses <- list(
  ours = ag_mse_loss,
  own = function(out, y) mean(abs(out - y)^1.5) + 0.1,
  own_sum = function(out, y) sum((out - y)^2) / 20,
  marked_sum = function(out, y, reduction = "sum") ag_huber_loss(out / 9, y / 9, 1, reduction),
  ignoring = function(out, y) {
    ids <- ag_cast((y[1, ] > 0) + 2 * (y[2, ] > 0.5) * (y[1, ] <= 0), "i32")
    ag_softmax_cross_entropy_loss(out, ids, weights = c(1, 3), ignore = 2)
  }
)

test_devices("a weight is like that many copies of a sample, with any loss", {
  data <- list(x = normal(3, 9), y = normal(2, 9))
  weights <- c(0, 1, 4, 2, 0, 1, 3, 1, 2)
  copies <- taken(data, rep(1:9, weights))
  for (name in if (device == "gpu") c("ours", "own") else names(losses)) {
    fit <- function(data, ...) {
      fitted_by_sgd(seeded_net(), data$x, data$y, losses[[name]], validation = data, ...)
    }
    weighted <- fit(c(data, list(weights = weights)), weights = weights)
    expect_close(weighted, fit(copies), label = name)
  }
  each <- function(out, y) (out - y)^2
  fit <- function(loss) fitted_by_sgd(seeded_net(), data$x, data$y, loss, weights = weights)
  expect_close(fit(each), fit(ag_mse_loss))
})

test_that("weights follow their samples into small batches and into the validation set", {
  y <- rep(c(0, 1), 10)
  model <- ag_module(function(self, x) self$level + 0 * x, level = ag_param(0))
  fit <- function(...) ag_fit(model, y, y, ag_mse_loss, ..., weights = 1 + 8 * y)
  withr::local_seed(1)
  fit(optimizer_sgd(model, 0.01), epochs = 15, batch_size = 1)
  expect_close(c(model$level$data), 0.9, 0.03)
  model$level$data <- 0
  held <- withr::with_seed(4, sample.int(20, 7))
  history <- withr::with_seed(4, fit(optimizer_sgd(model, 0), 1, 4, validation = 0.35))
  expect_close(history$val_loss, weighted.mean(y[held], 1 + 8 * y[held]))
  expect_close(history$loss, weighted.mean(y[-held], 1 + 8 * y[-held]))
})

test_that("bad weights, and a loss that no sample has a part of, are refused", {
  x <- normal(3, 6)
  fit <- function(weights, loss = ag_mse_loss) {
    ag_fit(small_net(), x, x[1:2, ], loss, weights = weights)
  }
  expect_refusal(fit(1:5), "shape", "5 numbers.*6 samples")
  expect_refusal(fit(-1:4), "value", "negative")
  expect_refusal(fit(numeric(6)), "value", "all 0")
  expect_refusal(fit(1:6, function(out, y) sqrt(ag_mse_loss(out, y))), "value", "neither a mean")
})

test_devices("gathered gradients are those of the large batch, a short last one included", {
  data <- list(x = normal(3, 23), y = normal(2, 23))
  cycle <- function(optimizer) lr_scheduler_one_cycle(optimizer, 4)
  for (name in if (device == "gpu") "ours" else c("ours", "marked_sum", "ignoring")) {
    for (weights in list(NULL, 1:23 / 9)) {
      fit <- function(...) {
        fitted_by_sgd(
          seeded_net(), data$x, data$y, losses[[name]],
          weights = weights, max_norm = 1, scheduler = cycle, ...
        )
      }
      expect_close(expect_silent(fit(batch_size = 5, accumulate = 3)), fit(batch_size = 15))
    }
  }
})

test_devices("the model ends with the moving average, which validation uses", {
  x <- normal(3, 8)
  model <- seeded_net(ag_batch_norm(5))
  seen <- list()
  note <- function(row) seen[[row$epoch]] <<- unlist(ag_state(model))
  fit <- function(model, ...) fitted_by_sgd(model, x, x[1:2, ], ag_mse_loss, epochs = 4, ...)
  found <- fit(model, ema = 0.7, callbacks = note, validation = list(x, x[1:2, ]))
  expect_close(unlist(ag_state(model)), Reduce(function(mean, x) 0.7 * mean + 0.3 * x, seen))
  expect_close(found[["val_loss4"]], mean((predict(model, x) - x[1:2, ])^2))
  expect_identical(seen[[4]], fit(seeded_net(ag_batch_norm(5)))[-(1:12)])

  frozen <- NULL
  fit(model, ema = 0.9, callbacks = function(row) {
    if (row$epoch == 2) frozen <<- ag_state(ag_freeze(model$layers[[1]]))
  })
  expect_identical(ag_state(model$layers[[1]]), frozen)
})

test_devices("L-BFGS in a fit finds weighted least squares, in one batch or many", {
  x <- normal(3, 23)
  y <- x[1, ] - 2 * x[2, ] + stats::rnorm(23)
  expected <- unname(stats::coef(stats::lm(y ~ t(x), weights = 1:23)))
  for (more in list(NULL, list(batch_size = 5))) {
    model <- ag_linear(3, 1)
    optimizer <- optimizer_lbfgs(model, line_search_fn = "strong_wolfe")
    do.call(ag_fit, c(list(model, x, y, ag_mse_loss, optimizer, 2, weights = 1:23), more))
    expect_close(c(model$b$data, model$W$data), expected, 2e-3)
  }
  expect_refusal(ag_fit(model, x, y, ag_mse_loss, optimizer, max_norm = 1), "value", "L-BFGS")
})

test_that("a fit gives a plateau schedule its column", {
  x <- normal(3, 8)
  rate_after <- function(...) {
    model <- small_net()
    scheduler <- lr_scheduler_plateau(optimizer_sgd(model), factor = 0.5, patience = 0, ...)
    metrics <- list(one = function(out, y) 1)
    ag_fit(model, x, x[1:2, ], ag_mse_loss, epochs = 4, metrics = metrics, scheduler = scheduler)
    scheduler$get_lr()
  }
  expect_identical(rate_after(), 0.01)
  expect_identical(rate_after(monitor = "one"), 0.01 / 8)
  expect_refusal(rate_after(monitor = "val_loss"), "value", "\"loss\", \"one\"")
  expect_refusal(rate_after(mode = "max"), "value", "`monitor`")
})

some_halves <- c(cpu = "f32", cpu = "f16", gpu = "f32", gpu = "bf16")

test_devices("a fit with everything resumes as if unbroken", placements = some_halves, {
  data <- c(two_way_data(), list(weights = 1:23))
  groups <- function(model) list(list(params = model$size, lr = 0.02), model$kind, model$what)
  cases <- list(
    function(model) list(data$x, data$y, optimizer = optimizer_muon(groups(model)), weights = 1:23),
    function(model) list(yielding(data, 23, 8), optimizer = optimizer_adam(groups(model))),
    function(model) list(data$x, data$y, optimizer = optimizer_lbfgs(model, 0.1, max_iter = 3))
  )
  for (case in cases[if (device == "gpu") 2 else if (dtype == "f32") 1:3 else 1]) {
    fit <- function(epochs, checkpoint = NULL, seed = 3, ema = 0.8) {
      model <- two_way_net(ag_dropout(0.1), seed = seed)
      given <- case(model)
      history <- withr::with_seed(seed, do.call(ag_fit, c(list(model), given, list(
        loss = two_way_loss, epochs = epochs, batch_size = 8, validation = taken(data, 1:5),
        accumulate = if (inherits(given$optimizer, "ag_optimizer_lbfgs")) 1 else 2,
        augment = function(x) replace(x, "what", list(x$what * stats::runif(1, 0.9, 1.1))),
        scheduler = function(o) lr_scheduler_plateau(o, patience = 1, threshold = 0.9),
        metrics = "mae", ema = ema, patience = 5, checkpoint = checkpoint
      ))))
      list(history, ag_state(model), given$optimizer$lr)
    }
    path <- withr::local_tempfile()
    fit(2, path)
    expect_refusal(fit(4, path, ema = NULL), "file", "`ema`")
    expect_message(resumed <- fit(4, path, seed = 9), "from epoch 2")
    expect_identical(resumed, fit(4))
  }
})

test_that("an interrupt in validation leaves the weights themselves, not their average", {
  x <- normal(3, 8)
  fit <- function(...) {
    fitted_by_sgd(seeded_net(), x, x[1:2, ], ag_mse_loss, epochs = 1, batch_size = 2, ...)
  }
  signal <- structure(list(), class = c("interrupt", "condition"))
  interrupt <- function(out, y) signalCondition(signal)
  expect_warning(found <- fit(ema = 0.9, metrics = list(stop = interrupt)), "interrupted")
  expect_identical(found, fit()[-(1:3)])
})
