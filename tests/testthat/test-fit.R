line_data <- function(count = 40) {
  x <- normal(3, count)
  list(x = x, y = rbind(x[1, ] - x[2, ], x[3, ]))
}

test_devices("a fit is the plain loop over every sample, the short last batch included", {
  data <- line_data(21)
  model <- withr::with_seed(2, small_net(ag_dropout(0.2), ag_batch_norm(5)))
  twin <- withr::with_seed(2, small_net(ag_dropout(0.2), ag_batch_norm(5)))
  make_scheduler <- function(optimizer) lr_scheduler_step(optimizer, 1, 0.5)
  history <- withr::with_seed(3, {
    ag_fit(
      model,
      data$x,
      data$y,
      ag_mse_loss,
      epochs = 3,
      batch_size = 5,
      scheduler = make_scheduler,
      max_norm = 0.5
    )
  })
  optimizer <- optimizer_adam(twin)
  scheduler <- make_scheduler(optimizer)
  losses <- withr::with_seed(
    3,
    replicate(3, {
      totals <- vapply(split(sample.int(21), 0:20 %/% 5), FUN.VALUE = 0, function(i) {
        loss <- with_grad_tape(ag_mse_loss(
          twin$forward(data$x[, i, drop = FALSE]),
          data$y[, i, drop = FALSE]
        ))
        grads <- backward(loss)
        clip_grad_norm(twin, grads, 0.5)
        optimizer$step(grads)
        as.numeric(loss) * length(i)
      })
      scheduler$step()
      sum(totals) / 21
    })
  )
  expect_identical(ag_state(model), ag_state(twin))
  expect_equal(
    as.data.frame(history),
    data.frame(epoch = 1:3, loss = losses, val_loss = NA_real_),
    tolerance = 1e-6
  )
  expect_true(all(is.finite(predict(model, data$x))))
})

test_that("a long fit of a tiny net takes several steps in a plan, with the same bits", {
  withr::local_seed(1)
  joined <- 0
  count <- function() joined <<- joined + 1
  namespace <- asNamespace("vulkgrad")
  suppressMessages(trace("in_turn", bquote(.(count)()), print = FALSE, where = namespace))
  withr::defer(suppressMessages(untrace("in_turn", where = namespace)))
  x <- matrix(sample(0:6, 59, TRUE), 1)
  y <- factor(sample(c("a", "b"), 59, TRUE))
  fit <- function(compile) {
    set.seed(2)
    layers <- list(ag_embedding(7, 3), ag_dropout(0.2), ag_batch_norm(3), ag_linear(3, 2))
    model <- ag_sequential(layers)
    # Its patience ends it after three epochs.
    history <- ag_fit(
      model,
      x,
      y,
      ag_softmax_cross_entropy_loss,
      epochs = 1000,
      batch_size = 3,
      patience = 2,
      min_delta = 100,
      scheduler = function(optimizer) lr_scheduler_one_cycle(optimizer, 60),
      weights = seq_len(59),
      ema = 0.9,
      compile = compile
    )
    list(history$loss, ag_state(model), stats::runif(1))
  }
  expect_identical(fit(TRUE), fit(FALSE))
  expect_identical(joined, 1)
})

test_devices("batches picked together are those picked one by one, past a chunk's end too", {
  data <- paired_samples(ag_rand(c(2^18, 2, 11)), factor(letters[1:11]), TRUE)
  order <- sample(11)
  seen <- list()
  for_each_picked_batch(data, ag_tensor(order, dtype = "i32"), 3, function(batch, size) {
    expect_identical(levels_of(batch$y), letters[1:11])
    seen[[length(seen) + 1]] <<- list(size, batch$x[2^18, 2, ]$data, batch$y$data)
  })
  expected <- lapply(unname(split(order, 0:10 %/% 3)), function(i) {
    list(length(i), data$x[2^18, 2, i]$data, data$y[, i, drop = FALSE]$data)
  })
  expect_equal(seen, expected, tolerance = 0)
})

test_devices("a loss may keep the batch that it gets", {
  kept <- NULL
  loss <- function(out, y) {
    kept <<- y
    ag_mse_loss(out, y)
  }
  ag_fit(ag_linear(1, 1), matrix(1:5, 1), rep(7, 5), loss, epochs = 1, batch_size = 3)
  expect_identical(kept$data, matrix(7, 1, 2))
})

test_that("a fit on the GPU reads once an epoch, and streams data that does not fit", {
  skip_without_gpu()
  local_defaults("gpu")
  data <- withr::with_seed(1, line_data())
  run <- function() {
    model <- withr::with_seed(2, small_net())
    ag_perf_stats(reset = TRUE)
    withr::with_seed(3, ag_fit(model, data$x, data$y, ag_mse_loss, epochs = 2, batch_size = 8))
    expect_identical(ag_perf_stats()$bytes_from_device, 8)
    ag_state(model)
  }
  resident <- run()
  sizes <- new.env()
  suppressMessages(trace(
    "fits_on_gpu",
    bquote(assign("bytes", bytes <- bytes + 1e18, .(sizes))),
    where = asNamespace("vulkgrad"),
    print = FALSE
  ))
  withr::defer(suppressMessages(untrace("fits_on_gpu", where = asNamespace("vulkgrad"))))
  expect_identical(run(), resident)
  expect_length(sizes$bytes, 2)
})

test_devices("validation and metrics are measured in evaluation mode", {
  data <- line_data(300)
  held <- line_data(150)
  model <- small_net(ag_dropout(0.5))
  largest <- function(out, y) max(abs(out - y))
  history <- ag_fit(
    model,
    data$x,
    data$y,
    ag_mse_loss,
    epochs = 2,
    validation = held,
    metrics = list("rmse", "mae", largest = largest)
  )
  errors <- predict(model, data$x) - data$y
  val_errors <- predict(model, held$x) - held$y
  expect_named(
    history,
    c("epoch", "loss", "val_loss", "rmse", "val_rmse", "mae", "val_mae", "largest", "val_largest")
  )
  expect_close(
    unlist(history[2, -(1:2)]),
    c(
      mean(val_errors^2),
      sqrt(mean(errors^2)),
      sqrt(mean(val_errors^2)),
      mean(abs(errors)),
      mean(abs(val_errors)),
      max(abs(errors)),
      max(abs(val_errors))
    )
  )
  expect_true(model$training)
  expect_output(print(history), "ag_history of 2 epochs.*val_rmse")
  withr::local_pdf(NULL)
  expect_identical(plot(history), history)
})

test_devices("accuracy understands factors, ids, one-hot targets and single outputs", {
  x <- normal(3, 30)
  classes <- max.col(t(x))
  accuracy <- function(model, y, loss, ...) {
    ag_fit(
      model,
      x,
      y,
      function(out, y) loss(out, y, ...),
      optimizer_sgd(model, 0),
      epochs = 1,
      metrics = "accuracy"
    )$accuracy
  }
  model <- ag_feedforward(c(3, 3), list(diag(c(1, 1, 0))))
  expected <- mean(max.col(t(x * c(1, 1, 0)), "first") == classes)
  for (y in list(factor(letters[classes]), classes - 1, diag(3)[, classes])) {
    expect_close(accuracy(model, y, ag_softmax_cross_entropy_loss), expected)
  }
  expect_close(accuracy(model, classes, ag_softmax_cross_entropy_loss, base = 1), expected)
  for (activation in c("none", "sigmoid")) {
    model <- ag_feedforward(c(3, 1), list(t(c(1, 0, 0))), NULL, activation)
    expect_close(accuracy(model, classes == 1, ag_mse_loss), mean((x[1, ] > 0) == (classes == 1)))
  }
})

test_devices("patience stops the fit and restores the best weights and statistics", {
  data <- line_data()
  model <- small_net(ag_batch_norm(5))
  states <- list()
  # The more it learns, the worse it does on these.
  opposite <- list(y = -data$y, x = data$x)
  history <- ag_fit(
    model,
    data$x,
    data$y,
    ag_mse_loss,
    optimizer_adam(model, 0.05),
    epochs = 100,
    validation = opposite,
    patience = 3,
    callbacks = function(row) states[[row$epoch]] <<- ag_state(model)
  )
  best <- which.min(history$val_loss)
  expect_identical(nrow(history), best + 3L)
  expect_identical(ag_state(model), states[[best]])
  expect_output(print(history), sprintf("stopped early; the model is that of epoch %d", best))
  expect_identical(
    nrow(ag_fit(model, data$x, data$y, ag_mse_loss, patience = 2, min_delta = 100)),
    3L
  )
})

test_devices("a callback or an interrupt ends the fit, and leaves a usable model", {
  data <- line_data()
  model <- small_net()
  fit <- function(callback) ag_fit(model, data$x, data$y, ag_mse_loss, callbacks = list(callback))
  expect_message(history <- fit(function(row) row$epoch < 2), "FALSE.*after epoch 2")
  expect_identical(history$epoch, 1:2)
  is_good <- NULL
  expect_warning(
    history <- fit(function(row) is_good <<- row$loss < 0),
    "FALSE.*after epoch 1.*assignment",
    class = "vulkgrad_fit_warning"
  )
  expect_identical(history$epoch, 1L)
  skip_on_os("windows")
  ctrl_c <- function(row) {
    tools::pskill(Sys.getpid(), tools::SIGINT)
    Sys.sleep(2)
  }
  expect_warning(history <- fit(ctrl_c), "interrupted")
  expect_identical(history$epoch, 1L)
  expect_true(all(is.finite(predict(model, data$x))))
  expect_identical(nrow(fit(identity)), 10L)
})

test_devices("a loss that is not finite stops with advice, and the last good model", {
  data <- line_data()
  model <- small_net()
  optimizer <- optimizer_sgd(model, momentum = 0.5)
  good <- NULL
  explode <- function(row) {
    good <<- ag_state(model)
    optimizer$lr <- 1e30
  }
  error <- expect_error(
    ag_fit(model, data$x, data$y, ag_mse_loss, optimizer, batch_size = 8, callbacks = explode),
    "in epoch 2.*learning rate",
    class = "vulkgrad_value_error"
  )
  expect_identical(error$history$epoch, 1L)
  expect_identical(ag_state(model), good)
  expect_refusal(
    ag_fit(model, replace(data$x, 4, NA), data$y, ag_mse_loss),
    "value",
    "data holds NA"
  )
})

test_devices(
  "five epochs, a new process and five more are the same as ten",
  placements = c(cpu = "f32", cpu = "f16", gpu = "f32"),
  {
    path <- withr::local_tempfile()
    fit <- eval(resumable_fit)
    fit(device, dtype, path, 5, seed = 1)
    resumed <- in_new_process(bquote(.(resumable_fit)(.(device), .(dtype), .(path), 10, seed = 2)))
    expect_identical(resumed, fit(device, dtype, NULL, 10, seed = 1))
  }
)

test_that("a checkpoint of each version resumes, and one of another fit is refused", {
  withr::local_preserve_seed()
  path <- withr::local_tempfile()
  fit <- eval(resumable_fit)
  for (name in c("checkpoint-1.rds", "checkpoint-2.rds")) {
    file.copy(test_path("fixtures", name), path, overwrite = TRUE, copy.mode = FALSE)
    expect_message(resumed <- fit("cpu", "f32", path, 4, seed = 2), "from epoch 2")
    expect_equal(resumed[[1]], fit("cpu", "f32", NULL, 4, seed = 1)[[1]], tolerance = 1e-2)
  }
  data <- line_data()
  expect_refusal(
    ag_fit(small_net(), data$x, data$y, ag_mse_loss, checkpoint = path),
    "file",
    "mismatch"
  )
  writeLines("notes", path)
  expect_refusal(
    ag_fit(small_net(), data$x, data$y, ag_mse_loss, checkpoint = path),
    "file",
    "not a checkpoint"
  )
  expect_identical(readLines(path), "notes")
})

test_devices("there may be no target, an output may be a list, and a loss may read values", {
  x <- normal(3, 20)
  model <- ag_module(
    function(self, x) list(x = x, copy = self$dense$forward(x)),
    dense = ag_linear(3, 3)
  )
  loss <- function(out, y) ag_mse_loss(out$copy, out$x)
  history <- ag_fit(model, x, NULL, loss, optimizer_adam(model, 0.1), validation = 0.25)
  expect_lt(history$val_loss[[10]], history$val_loss[[1]])
  reading <- function(out, y) if (as.numeric(loss(out, y)) >= 0) loss(out, y)
  expect_warning(history <- ag_fit(model, x, NULL, reading, epochs = 2), "without ag_compile")
  expect_identical(history$epoch, 1:2)
})

test_that("the progress bar shows the loss and the time left", {
  withr::local_options(cli.progress_show_after = 0)
  data <- withr::with_seed(1, line_data())
  shown <- capture_messages(ag_fit(small_net(), data$x, data$y, ag_mse_loss, verbose = TRUE))
  expect_match(paste(shown, collapse = ""), "epoch 1/10, loss [0-9.]+ .* left")
})

test_that("a fit refuses bad arguments before it changes anything", {
  data <- withr::with_seed(1, line_data())
  model <- small_net()
  before <- ag_state(model)
  fit <- function(..., x = data$x, y = data$y, loss = ag_mse_loss) ag_fit(model, x, y, loss, ...)
  expect_refusal(fit(y = t(data$y)), "shape", "40 samples")
  expect_refusal(fit(x = data$x[, 0], y = data$y[, 0]), "shape", "no samples")
  expect_refusal(fit(x = iris), "type", "data frame")
  expect_refusal(fit(loss = function(out, y) out - y), "shape", "1 x 1")
  expect_refusal(fit(validation = 1), "value", "`validation`")
  expect_refusal(fit(validation = list(data$x)), "value", "`y`")
  expect_refusal(fit(metrics = "auc"), "value", "`metrics`")
  expect_refusal(fit(metrics = list(mean)), "value", "name")
  expect_refusal(fit(optimizer = optimizer_adam(small_net())), "value", "none of this model's")
  expect_refusal(fit(compile = NA), "value", "`compile`")
  expect_refusal(fit(scheduler = 1), "type", "`scheduler`")
  expect_refusal(fit(checkpoint = file.path(tempfile(), "x")), "file", "folder")
  expect_identical(ag_state(model), before)
})

test_devices("a callback that draws random numbers moves the next epoch's order", {
  data <- line_data(12)
  drawn <- NULL
  draw <- function(row) drawn <<- c(drawn, stats::runif(1))
  model <- small_net()
  withr::with_seed(4, ag_fit(model, data$x, data$y, ag_mse_loss, epochs = 3, callbacks = draw))
  expect_identical(drawn, withr::with_seed(4, replicate(3, c(sample.int(12), stats::runif(1))[13])))
})

test_that("an epoch's order is the one that sample() draws", {
  for (count in c(0:5, 255:257, 32767:32769, 65535:65537, 140001)) {
    positions <- seq_len(count) * 2L
    expect_identical(
      withr::with_seed(count, list(.Call(C_shuffle, positions), stats::runif(1))),
      withr::with_seed(count, list(positions[sample.int(count)], stats::runif(1)))
    )
  }
})

test_devices("a fit that is not compiled calls the loss at each step, and gives the same bits", {
  data <- line_data(16)
  calls <- 0
  counting <- function(out, y) {
    calls <<- calls + 1
    ag_mse_loss(out, y)
  }
  trained <- function(loss, ...) {
    withr::local_seed(2)
    model <- small_net(ag_dropout(0.2))
    ag_fit(model, data$x, data$y, loss, epochs = 2, batch_size = 4, ...)
    ag_state(model)
  }
  expect_identical(expect_silent(trained(counting, compile = FALSE)), trained(ag_mse_loss))
  expect_identical(calls, 8)
  calls <- 0
  reading <- function(out, y) {
    loss <- counting(out, y)
    if (as.numeric(loss) >= 0) loss
  }
  expect_warning(state <- trained(reading), class = "vulkgrad_compile_warning")
  expect_identical(state, trained(ag_mse_loss))
  expect_identical(calls, 8)
})

test_devices("a step sees what a callback has changed, however the loss reaches it", {
  withr::local_options(vulkgrad_test_weight = 0)
  loss <- function(out, y) mean(out * 0) + getOption("vulkgrad_test_weight")
  raise <- function(row) options(vulkgrad_test_weight = row$epoch)
  for (sizes in list(c(count = 45, epochs = 3), c(count = 2, epochs = 40))) {
    raise(list(epoch = 0))
    history <- expect_silent(ag_fit(
      ag_linear(1, 1), normal(1, sizes[["count"]]), NULL, loss,
      epochs = sizes[["epochs"]], batch_size = 2, callbacks = raise
    ))
    expect_equal(history$loss, seq_len(sizes[["epochs"]]) - 1)
  }
})

test_devices("a layer that is frozen and in evaluation mode keeps its statistics", {
  data <- line_data()
  moves <- function(prepare, trained = identity) {
    norm <- ag_batch_norm(5)
    model <- small_net(norm)
    prepare(model, norm)
    modes <- c(model$training, norm$training)
    optimizer <- optimizer_adam(trained(model))
    ag_fit(model, data$x, data$y, ag_mse_loss, optimizer, epochs = 2, validation = 0.2)
    expect_identical(c(model$training, norm$training), modes)
    any(norm$running_mean != 0)
  }
  freeze <- function(layer) {
    for (parameter in layer$parameters()) {
      parameter$requires_grad <- FALSE
    }
  }
  expect_false(moves(function(model, norm) freeze(ag_eval(norm))))
  expect_false(moves(function(model, norm) c(ag_eval(model), freeze(norm))))
  expect_false(moves(function(model, norm) ag_eval(norm), function(model) model$layers[[1]]))
  expect_true(moves(function(model, norm) freeze(norm)))
  expect_true(moves(function(model, norm) ag_eval(model)))
})

test_that("a model on the CPU says so when the default is the GPU", {
  skip_without_gpu()
  data <- withr::with_seed(1, line_data())
  model <- small_net()
  local_defaults("gpu")
  fit <- function() ag_fit(model, data$x, data$y, ag_mse_loss, epochs = 1)
  expect_warning(fit(), "on the CPU.*ag_to_device", class = "vulkgrad_device_warning")
  ag_to_device(model, "gpu")
  expect_silent(fit())
})

test_that("patience also puts back a parameter that only the loss has", {
  withr::local_seed(1)
  model <- ag_linear(1, 1)
  scale <- ag_param(1)
  seen <- numeric()
  history <- ag_fit(
    model,
    t(1:8),
    1:8,
    function(out, y) ag_mse_loss(out * scale, y),
    optimizer_adam(c(model$parameters(), scale)),
    patience = 2,
    min_delta = 1e9,
    callbacks = function(row) {
      seen <<- c(seen, scale$data)
      NULL
    }
  )
  expect_length(unique(seen), 3)
  expect_identical(c(scale$data), seen[[1]])
})
