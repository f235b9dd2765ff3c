# The history of one epoch that changes nothing.
measured <- function(model, x, y, loss, ...) {
  ag_fit(model, x, y, loss, optimizer_sgd(model, 0), epochs = 1, ...)
}

accuracy_of <- function(...) measured(..., metrics = "accuracy")$accuracy

passing_on <- function(size, activation = "none") {
  ag_feedforward(c(size, size), list(diag(size)), NULL, activation)
}

test_devices("the validation loss is that of the whole set, at any batch size", {
  x <- normal(2, 150)
  y <- rep(0:1, c(130, 20))
  losses <- list(
    function(out, y) ag_softmax_cross_entropy_loss(out, y, weights = c(1, 20)),
    function(out, y) ag_softmax_cross_entropy_loss(out, y, ignore = 1),
    function(out, y) ag_softmax_cross_entropy_loss(out, y, reduction = "sum"),
    function(out, y) sqrt(mean((out[1, ] - 5 * y)^2))
  )
  for (loss in losses) {
    for (size in c(2, 9, 256)) {
      history <- measured(passing_on(2), x[, 1:4], y[1:4], loss,
        batch_size = size, validation = list(x, y)
      )
      expect_close(history$val_loss, c(loss(ag_tensor(x), ag_tensor(t(y)))$data))
    }
  }
})

test_devices("a loss may use what the model computes for a batch as a whole", {
  x <- normal(2, 50)
  keeping <- ag_module(net = passing_on(2), function(self, x) {
    self$penalty <- mean(x^2)
    self$net$forward(x)
  })
  returning <- ag_module(net = passing_on(2), function(self, x) {
    list(out = self$net$forward(x), penalty = mean(x^2))
  })
  val_loss <- function(model, loss) {
    measured(model, x[, 1:3], NULL, loss, batch_size = 3, validation = list(x))$val_loss
  }
  expected <- mean(x) + mean(x^2)
  expect_close(val_loss(keeping, function(out, y) mean(out) + keeping$penalty), expected)
  expect_close(val_loss(returning, function(out, y) mean(out$out) + out$penalty), expected)
})

test_devices("large outputs reach the loss in parts that do not depend on the batch size", {
  x <- normal(2, 23)
  for (batch_size in c(3, 4)) {
    sizes <- NULL
    fit <- list2env(list(loss = function(out, y) {
      sizes <<- c(sizes, ncol(out))
      mean(out)
    }))
    whole <- new_whole_loss(fit, 23, limit = 20)
    done <- 0
    expect_message(
      while (done < 23) {
        size <- min(batch_size, 23 - done, whole$room())
        whole$add(ag_tensor(x[, done + seq_len(size), drop = FALSE]), NULL, size)
        done <- done + size
      },
      "parts of 10 samples"
    )
    expect_close(whole$value(), mean(x))
    expect_equal(sizes, c(10, 10, 3))
  }
})

test_devices("an epoch's loss adds up weighted means and sums as their own kind", {
  x <- normal(1, 20)
  weights <- rep(c(0, 1, 20), c(12, 5, 3))
  weighted <- function(out, y) as_weighted_mean(sum(out * y) / sum(y), sum(y))
  for (size in c(1, 3, 20)) {
    loss_of <- function(loss) {
      tally <- new_tally(20)
      for (i in split(1:20, 0:19 %/% size)) {
        add_to_tally(tally, loss(ag_tensor(t(x[i])), ag_tensor(t(weights[i]))), length(i))
      }
      tally_value(tally)
    }
    expect_close(loss_of(weighted), stats::weighted.mean(x, weights))
    expect_close(loss_of(function(out, y) as_sum(sum(out))), sum(x))
  }
  history <- measured(passing_on(1), x, weights + 1, weighted, batch_size = 3)
  expect_close(history$loss, stats::weighted.mean(x, weights + 1))
})

test_devices(
  "accuracy counts ids as the loss does, and leaves out those that it ignores",
  placements = c(cpu = "f32", cpu = "f64", cpu = "f16", gpu = "f32"),
  {
    x <- matrix(sample(240) / 64, 4)
    best <- max.col(t(x))
    entropy <- function(...) function(out, y) ag_softmax_cross_entropy_loss(out, y, ...)
    check <- function(y, loss, hits) {
      accuracy <- expect_silent(accuracy_of(passing_on(4), x, y, loss, batch_size = 13))
      expect_close(accuracy, mean(hits))
    }
    y <- pmin(best, 3)
    check(y, entropy(base = 1), best == y)
    check(y, entropy(), best == y + 1)
    check(y, ag_softmax_cross_entropy_loss, best == y + 1)
    kept <- seq_along(y) %% 4 > 0
    check(ifelse(kept, y - 1, -100), entropy(ignore = -100), (best == y)[kept])
    check(ifelse(kept, y - 1, 4), entropy(ignore = 4), (best == y)[kept])
    check(ifelse(kept, y, 0), entropy(base = 1, ignore = 0), (best == y)[kept])
    check(factor(y, 1:4), entropy(ignore = "2"), (best == y)[y != 2])
  }
)

test_devices("accuracy asks the loss without a trace, and warns if it cannot tell", {
  x <- normal(3, 12)
  y <- rep(1:2, 6)
  calls <- 0
  counting <- function(out, y) {
    calls <<- calls + 1
    ag_softmax_cross_entropy_loss(out, y)
  }
  accuracy_of(passing_on(3), x, y, counting, compile = FALSE)
  expect_identical(calls, 1)
  expect_warning(
    accuracy_of(passing_on(3), x, y, function(out, y) mean(out)),
    "from 0.*factor",
    class = "vulkgrad_fit_warning"
  )
})

test_devices("accuracy tells probabilities from scores, whatever the two labels are", {
  x <- normal(1, 40)
  yes <- c(x) + stats::rnorm(40) > 0
  expected <- mean((x > 0) == yes)
  loss <- function(out, y) mean(out)
  models <- list(
    passing_on(1),
    ag_sequential(passing_on(1, "sigmoid"), ag_dropout(0.1)),
    ag_sequential(passing_on(1), function(x) 1 / (1 + exp(-x))),
    ag_module(function(self, x) ag_sigmoid(self$net$forward(x)), net = passing_on(1)),
    ag_module(function(self, x) self$net$forward(x), net = passing_on(1))
  )
  for (model in models) {
    for (y in list(yes, 2 * yes - 1, yes + 1, factor(yes), 0.1 + 0.8 * yes)) {
      expect_close(expect_silent(accuracy_of(model, x, y, loss)), expected)
    }
  }
  small_scores <- between(0.1, 0.4, 1, 40)
  expect_close(accuracy_of(models[[5]], small_scores, yes, loss), mean(yes))
  expect_message(accuracy_of(models[[1]], x, yes, ag_mse_loss), "above 0.*sigmoid")
})

test_devices("accuracy says so of targets that are not one class to a sample", {
  x <- normal(3, 20)
  y <- (x + normal(3, 20) > 0) + 0
  expect_warning(
    accuracy <- accuracy_of(passing_on(3), x, y, ag_bce_with_logits_loss),
    "single labels",
    class = "vulkgrad_fit_warning"
  )
  expect_close(accuracy, mean((x > 0) == y))
  expect_warning(accuracy <- accuracy_of(passing_on(3), x, x, ag_mse_loss), "is NA")
  expect_true(is.na(accuracy))
  expect_refusal(accuracy_of(passing_on(3), x, NULL, function(out, y) mean(out)), "shape", "NULL")
})

test_devices("an epoch's loss with weights, `ignore` or a sum is the same at any batch size", {
  x <- normal(2, 50)
  y <- rep(0:1, c(40, 10))
  for (setting in list(list(weights = c(1, 20)), list(ignore = 0), list(reduction = "sum"))) {
    loss <- function(out, y) do.call(ag_softmax_cross_entropy_loss, c(list(out, y), setting))
    for (size in c(1, 8, 64)) {
      history <- measured(passing_on(2), x, y, loss, batch_size = size)
      expect_close(history$loss, c(loss(ag_tensor(x), y)$data))
    }
  }
})
