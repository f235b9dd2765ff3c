test_devices("lists of inputs and targets train as the plain loop does", {
  data <- two_way_data()
  held <- two_way_data(150)
  model <- two_way_net()
  history <- withr::with_seed(3, ag_fit(
    model, data$x, data$y, two_way_loss,
    epochs = 2, batch_size = 8, validation = lapply(held, rev),
    metrics = list("accuracy", "rmse", classes = function(out, y) nlevels(y$kind) + length(y$size))
  ))
  twin <- two_way_net()
  optimizer <- optimizer_adam(twin)
  loader <- ag_dataloader(data$x, data$y, 8, drop_last = FALSE)
  set.seed(3)
  for (batch in c(loader$epoch(), loader$epoch())) {
    train_step(twin, optimizer, batch$x, batch$y, two_way_loss)
  }
  expect_identical(ag_state(model), ag_state(twin))

  out <- predict(model, held$x, batch_size = 64)
  expect_close(out$kind, twin$forward(lapply(held$x, ag_tensor))$kind)
  last <- history[2, ]
  expect_close(last$val_loss, c(two_way_loss(out, held$y)$data))
  expect_close(last$val_rmse_size, sqrt(mean((out$size - held$y$size)^2)))
  expect_close(last$val_accuracy_kind, mean(max.col(t(out$kind)) == as.integer(held$y$kind)))
  expect_identical(c(last$classes, last$val_classes), c(25, 152))
  expect_length(history, 9)

  expect_error(predict(ag_inference(model), list(what = diag(3), who = 1:3)), "several inputs")
  engine <- ag_inference(model, list(what = 3, who = 1), batch_size = 64)
  expect_close(predict(engine, held$x)$size, out$size)
  expect_refusal(predict(engine, held$x[1]), "value", "`what`, `who`")
})

test_that("lists that do not agree are refused by the name of the part", {
  data <- two_way_data()
  fit <- function(x = data$x, ...) ag_fit(two_way_net(), x, data$y, two_way_loss, ...)
  turned <- list(what = t(data$x$what), who = data$x$who)
  expect_refusal(fit(turned), "shape", "`x\\$what` has 3 .*`x\\$who` has 23.*`t\\(x\\$what\\)`")
  expect_refusal(predict(two_way_net(), turned), "shape", "`x\\$who`")
  expect_refusal(fit(list()), "value", "empty")
  expect_refusal(fit(list(who = "a")), "type", "`x\\$who`")
  expect_refusal(fit(validation = list(data$x[1], data$y)), "value", "data has `x\\$who`, ")
})

test_devices("a loader and a function train as their batches do", {
  data <- list(x = normal(3, 23), y = normal(2, 23))
  by_hand <- function(loader, loss = ag_mse_loss) {
    model <- seeded_net()
    optimizer <- optimizer_sgd(model, 0.05, momentum = 0.5)
    set.seed(3)
    for (batch in c(loader$epoch(), loader$epoch())) {
      train_step(model, optimizer, batch$x, batch$y, loss)
    }
    unlist(ag_state(model))
  }
  fit <- function(x, ...) fitted_by_sgd(seeded_net(), x, NULL, ag_mse_loss, ...)
  shuffled <- ag_dataloader(data$x, data$y, 5)
  expect_identical(fit(shuffled)[-(1:6)], by_hand(shuffled))
  foreign <- lapply(setNames(nm = c("reset", "has_next", "next_batch")), function(f) shuffled[[f]])
  expect_identical(fit(foreign), fit(shuffled))

  ordered <- ag_dataloader(data$x, data$y, 5, shuffle = FALSE, drop_last = FALSE)
  expected <- fit(ordered, validation = data, metrics = "mae")
  expect_identical(expected[-(1:10)], by_hand(ordered))
  numbered <- yielding(data, 23, 5)
  number <- 0
  rewinding <- function() {
    batch <- numbered(number <<- number + 1)
    if (is.null(batch)) number <<- 0
    unname(batch)
  }
  expect_close(fit(numbered, validation = rewinding, metrics = "mae"), expected)
  expect_close(fit(rewinding, validation = ordered, metrics = "mae"), expected)
  expect_identical(fit(rewinding, steps_per_epoch = 5), fit(ordered))

  summed <- function(out, y) ag_mse_loss(out, y, "sum")
  still <- function(x) fitted_by_sgd(seeded_net(), x, NULL, summed, validation = x, lr = 0)
  expect_close(still(numbered), still(ordered))
})

test_devices("a stream holds one batch, and never waits for the device", {
  x <- normal(500, 100)
  used <- read <- numeric()
  batches <- function(number) {
    used[[number]] <<- ag_memory_stats()$used
    read[[number]] <<- ag_perf_stats()$bytes_from_device
    if (number <= 40) list(x, x[1, ])
  }
  ag_fit(ag_linear(500, 1), batches, ag_mse_loss, epochs = 1)
  expect_lt(max(used[5:41]) - used[[5]], 4 * length(x))
  expect_identical(read[[41]], read[[2]])
})

test_that("a stream loses no batch when its step cannot be compiled", {
  numbered <- yielding(list(x = normal(3, 12), y = normal(2, 12)), 12, 4)
  number <- 0
  once <- function() numbered(number <<- number + 1)
  reading <- function(out, y) ag_mse_loss(out, y) * (sum(y$data) < Inf)
  fit <- function(x, ...) fitted_by_sgd(seeded_net(), x, NULL, reading, epochs = 1, ...)
  expect_warning(found <- fit(once, accumulate = 2), class = "vulkgrad_compile_warning")
  expect_identical(found, fit(numbered, accumulate = 2, compile = FALSE))
  expect_refusal(fit(once), "value", "must start again")
})

test_that("bad streams are refused", {
  data <- list(x = normal(3, 4), y = normal(2, 4))
  fit <- function(x = yielding(data, 4, 2), ...) ag_fit(small_net(), x, loss = ag_mse_loss, ...)
  expect_refusal(fit(y = data$y), "value", "`y` must be left out")
  expect_refusal(fit(validation = 0.5), "value", "No fraction")
  expect_refusal(fit(weights = 1:4), "value", "each batch brings")
  expect_refusal(fit(function(i) data[seq_len(3 - i)]), "value", "Batch 2 of `x` must have a `y`")
  expect_refusal(fit(function() list(data$x, 1:3)), "shape", "4 samples")
  expect_refusal(fit(ag_dataloader(data$x, data$y)), "value", "drop_last")
  expect_refusal(fit(data$x, y = data$y, steps_per_epoch = 1), "value", "is a function")
})

test_that("accuracy reads each target in its own way", {
  x <- withr::with_seed(1, normal(3, 40))
  model <- ag_module(function(self, x) list(self$gain * x$a[1, ], x$a), gain = ag_param(1))
  y <- list(sign = as.numeric(x[1, ] > 0), largest = max.col(t(x)) - 1)
  loss <- function(out, y) ag_bce_with_logits_loss(out[[1]], y$sign)
  history <- expect_silent(ag_fit(model, list(a = x), y, loss, epochs = 1, metrics = "accuracy"))
  expect_identical(c(history$accuracy_sign, history$accuracy_largest), c(1, 1))
})
