checkpoint_x <- matrix(sin(1:48), 2)

tanh_net <- function(activation = "tanh", ...) {
  ag_sequential(ag_linear(2, 3, activation), ..., ag_linear(3, 1))
}

# Gives the model's state after a seeded fit. `optimizer` is a function of the model.
checkpointed <- function(
  path,
  epochs = 2,
  model = tanh_net(),
  x = checkpoint_x,
  y = colSums(checkpoint_x),
  loss = ag_mse_loss,
  optimizer = optimizer_adam,
  ...
) {
  withr::local_seed(1)
  force(model)
  ag_fit(model, x, y, loss, optimizer(model), epochs, batch_size = 8, checkpoint = path, ...)
  ag_state(model)
}

expect_resumes <- function(code, epoch = 2) {
  testthat::expect_message(value <- code, paste("from epoch", epoch), class = "vulkgrad_message")
  invisible(value)
}

test_that("a checkpoint refuses other data of the same size, and is left as it is", {
  path <- withr::local_tempfile()
  held <- list(checkpoint_x[, 1:4], 1:4 / 2)
  checkpointed(path, validation = held)
  before <- tools::md5sum(path)
  again <- function(..., validation = held) checkpointed(path, ..., validation = validation)
  expect_refusal(again(x = replace(checkpoint_x, 17, 0)), "file", "data `x`")
  expect_refusal(again(x = checkpoint_x[, 24:1]), "file", "data `x`")
  expect_refusal(again(y = rev(colSums(checkpoint_x))), "file", "data `y`")
  expect_refusal(again(validation = list(held[[1]], 4:1 / 2)), "file", "validation data")
  expect_identical(tools::md5sum(path), before)
  expect_resumes(again(x = ag_tensor(checkpoint_x), validation = list(y = 1:4 / 2, x = held[[1]])))

  unlink(path)
  classify <- function(levels) {
    y <- factor(rep(levels, 12), levels)
    checkpointed(path, 1, ag_linear(2, 2), y = y, loss = ag_softmax_cross_entropy_loss)
  }
  classify(c("a", "b"))
  expect_refusal(classify(c("b", "a")), "file", "data `y`")
})

test_that("a digest sees every piece of long data", {
  x <- numeric(numbers_digested_at_once + 2)
  changed <- lapply(length(x) - 0:2, function(i) replace(x, i, 1))
  expect_length(unique(vapply(c(list(x), changed), digest_of_numbers, "", 4L)), 4)
})

test_that("a checkpoint refuses another model, but not other initial weights", {
  scaled <- function(gain, forward = function(self, x) self$net$forward(x) * self$gain) {
    ag_module(forward, net = tanh_net(), gain = gain)
  }
  shifted <- function(by) tanh_net("tanh", function(x) x + by)
  own <- function(power, net = tanh_net()) {
    list(forward = function(x) net$forward(x^power), parameters = net$parameters)
  }
  others <- alist(
    c(tanh_net(), tanh_net("relu")),
    c(tanh_net("tanh", ag_relu), tanh_net("tanh", ag_gelu)),
    c(tanh_net("tanh", ag_dropout(0.1)), tanh_net("tanh", ag_dropout(0.2))),
    c(tanh_net(), ag_sequential(c(tanh_net()$layers, ag_tanh))),
    c(tanh_net(), ag_sequential(ag_linear(2, 4, "tanh"), ag_linear(4, 1))),
    c(scaled(1), scaled(2)),
    c(scaled(1), scaled(1, function(self, x) self$net$forward(x) / self$gain)),
    c(shifted(1), shifted(2)),
    c(own(1), own(2))
  )
  for (pair in others) {
    path <- withr::local_tempfile()
    trained <- checkpointed(path, model = eval(pair[[2]]))
    expect_refusal(checkpointed(path, model = eval(pair[[3]])), "file", "its model")
    fresh <- withr::with_seed(7, eval(pair[[2]]))
    expect_identical(expect_resumes(checkpointed(path, model = fresh)), trained)
  }
})

test_that("a checkpoint refuses another loss, by its code and by what that names", {
  huber <- function(delta) function(out, y) ag_huber_loss(out, y, delta)
  passing <- function(fn, ...) function(out, y) fn(out, y, ...)
  configured <- function(config) {
    weigh <- function(loss) loss * config$weight
    function(out, y) weigh(ag_mse_loss(out, y))
  }
  others <- list(
    c(ag_mse_loss, ag_l1_loss),
    c(function(out, y) mean((out - y)^2), function(out, y) mean((out - y)^4)),
    c(huber(1), huber(2)),
    c(passing(ag_mse_loss), passing(ag_l1_loss)),
    c(passing(ag_huber_loss, delta = 1), passing(ag_huber_loss, delta = 2)),
    c(configured(list(weight = 1)), configured(list(weight = 2))),
    lapply(1:2, function(weight) configured(list2env(list(weight = ag_tensor(weight / 2)))))
  )
  for (pair in others) {
    path <- withr::local_tempfile()
    checkpointed(path, loss = pair[[1]])
    expect_refusal(checkpointed(path, loss = pair[[2]]), "file", "its loss")
    expect_resumes(checkpointed(path, loss = compiler::cmpfun(pair[[1]])))
  }
  unlink(path)
  checkpointed(path, loss = configured(list(weight = 1, epochs = 2)))
  expect_resumes(checkpointed(path, 3, loss = configured(list(weight = 1, epochs = 3))))
})

test_that("a loss of the user's resumes in a new process, with or without its source", {
  path <- withr::local_tempfile()
  script <- "function(path, epochs) {
    library(vulkgrad)
    set.seed(epochs)
    started <- Sys.time()
    log <- tempfile()
    error <- runif(1)
    decay <- 0.01
    model <- ag_module(function(self, x) self$net$forward(x), net = ag_linear(2, 1))
    loss <- function(out,    y) {
      if (is.null(y)) cat(started, file = log) # never
      error <- ag_mse_loss(out, y)
      error + decay * Reduce(`+`, lapply(model$parameters(), function(p)   sum(p^2)))
    }
    ag_fit(model, diag(2), 1:2 / 2, loss, epochs = epochs, checkpoint = path)$loss
  }"
  first <- eval(parse(text = script, keep.source = TRUE))(path, 2)
  resumed <- in_new_process(bquote(eval(str2lang(.(script)))(.(path), 3)))
  expect_identical(resumed[1:2], first)
})

test_that("what changes during a fit does not keep it from resuming", {
  path <- withr::local_tempfile()
  calls <- 0
  weight <- 1
  loss <- function(out, y) {
    calls <<- calls + 1
    weight * ag_mse_loss(out, y)
  }
  anneal <- function(row) weight <<- weight / 2
  checkpointed(path, 1, loss = loss, callbacks = anneal)
  expect_resumes(checkpointed(path, 2, loss = loss, callbacks = anneal), 1)
  expect_message(checkpointed(path, 2, loss = loss), "from epoch 2.*No epoch is left")
})

schedulers <- list(
  none = NULL,
  step = function(optimizer) lr_scheduler_step(optimizer, 1, 0.5),
  cosine = function(optimizer) lr_scheduler_cosine(optimizer, 6),
  cycle = function(optimizer) lr_scheduler_one_cycle(optimizer, 18)
)

test_that("the same arguments resume to the unbroken fit, with new objects or the used ones", {
  for (scheduler in schedulers) {
    unbroken <- checkpointed(NULL, 4, scheduler = scheduler)
    path <- withr::local_tempfile()
    checkpointed(path, scheduler = scheduler)
    expect_identical(expect_resumes(checkpointed(path, 4, scheduler = scheduler)), unbroken)

    unlink(path)
    model <- optimizer <- NULL
    checkpointed(path, 2, model <- tanh_net(), scheduler = scheduler, optimizer = function(model) {
      optimizer <<- optimizer_adam(model)
    })
    used <- function(model) optimizer
    resumed <- expect_resumes(checkpointed(path, 4, model, optimizer = used, scheduler = scheduler))
    expect_identical(resumed, unbroken)
  }
})

test_that("a resumed fit has what callbacks set and drew, and each parameter's own moments", {
  optimizer <- NULL
  make <- function(order) function(model) optimizer <<- optimizer_adam(order(model$parameters()))
  meddle <- function(row) optimizer$lr <- optimizer$lr * stats::runif(1)
  path <- withr::local_tempfile()
  checkpointed(path, optimizer = make(identity), callbacks = meddle)
  expect_identical(
    expect_resumes(checkpointed(path, 4, optimizer = make(rev), callbacks = meddle)),
    checkpointed(NULL, 4, optimizer = make(identity), callbacks = meddle)
  )
})

test_that("a resumed fit takes the settings that it is given", {
  optimizer <- NULL
  sgd <- function(...) function(model) optimizer <<- optimizer_sgd(model, ...)
  for (scheduler in schedulers) {
    checkpointed(NULL, 4, optimizer = sgd(0.01), scheduler = scheduler)
    low <- optimizer$lr
    path <- withr::local_tempfile()
    checkpointed(path, optimizer = sgd(0.1), scheduler = scheduler)
    expect_message(checkpointed(path, 3, optimizer = sgd(0.01), scheduler = scheduler), "lr = ")
    before <- expect_resumes(checkpointed(path, 4, optimizer = sgd(0.01), scheduler = scheduler), 3)
    expect_equal(optimizer$lr, low)
    after <- expect_resumes(checkpointed(path, 5, optimizer = sgd(0), scheduler = scheduler), 4)
    expect_identical(after, before)
  }
  others <- sgd(0, momentum = 0.5, weight_decay = 0.1)
  expect_resumes(checkpointed(path, 6, optimizer = others, scheduler = scheduler), 5)
  expect_identical(c(optimizer$momentum, optimizer$weight_decay), c(0.5, 0.1))
})

test_that("a rate that is assigned to the used optimizer is the present one", {
  path <- withr::local_tempfile()
  model <- tanh_net()
  optimizer <- optimizer_sgd(model, 0.1)
  scheduler <- schedulers$step(optimizer)
  fit <- function(epochs) {
    checkpointed(path, epochs, model, optimizer = function(model) optimizer, scheduler = scheduler)
  }
  fit(2)
  optimizer$lr <- 0.002
  expect_resumes(fit(3))
  expect_equal(optimizer$lr, 0.001)
})

test_that("a checkpoint of version 1 says what it cannot tell, and takes a new rate", {
  path <- withr::local_tempfile()
  file.copy(test_path("fixtures", "checkpoint-1.rds"), path, copy.mode = FALSE)
  saved <- readRDS(path)
  x <- matrix(sin(1:60), 2)
  fit <- function(width) {
    model <- ag_sequential(
      ag_linear(2, width),
      ag_batch_norm(width),
      ag_dropout(0.2),
      ag_linear(width, 1)
    )
    frozen <- optimizer_adam(model, 0)
    ag_fit(
      model, x, colSums(x), ag_mse_loss, frozen,
      epochs = 3, validation = 0.2, scheduler = schedulers$cycle, checkpoint = path
    )
    model$layers[[1]]$W$data
  }
  withr::local_preserve_seed()
  expect_refusal(fit(5), "file", "its model")
  expect_message(weights <- fit(6), "from epoch 2.*lr = 0.*version 1")
  expect_identical(weights, saved$state$tensors$layer1_W$data)
})

test_that("a resumed fit names what a callback had changed", {
  path <- withr::local_tempfile(fileext = ".rds")
  fit <- function(epochs) {
    model <- ag_sequential(ag_linear(2, 3), ag_dropout(0.5), ag_linear(3, 1))
    change <- function(row) {
      model$layers[[2]]$rate <- 0.1
      model$layers[[1]]$W$requires_grad <- FALSE
      NULL
    }
    x <- matrix(1:8 / 8, 2)
    ag_fit(model, x, 1:4, ag_mse_loss, epochs = epochs, checkpoint = path, callbacks = change)
  }
  fit(1)
  expect_message(fit(2), "left them: `model.layer2.rate`, `layer1_W.requires_grad`")
})
