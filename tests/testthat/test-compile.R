# The ways in which a replay could differ from eager code.

test_devices(
  "training is the same to the bit, from the first call on",
  placements = full_placements,
  {
    makers <- list(optimizer_adam, optimizer_adamw, optimizer_sgd, function(p) {
      optimizer_sgd(p, momentum = 0.9)
    })
    for (make in makers) {
      plans <- expect_equals_eager(function(prepare) {
        model <- small_net(ag_batch_norm(5), ag_dropout(0.3))
        optimizer <- make(model$parameters())
        losses <- steps(prepare(stepper(model, optimizer)), 5)
        list(
          losses,
          model$parameters(),
          optimizer$t,
          model$layers[[2]]$running_mean,
          model$layers[[2]]$running_var
        )
      })
      expect_identical(plans$replays, 4)
    }
  }
)

test_devices("the signature holds shapes, dtypes, devices, levels and other arguments", {
  plans <- expect_equals_eager(function(prepare) {
    f <- prepare(function(x, power = 1, how = "sum") {
      list(match.fun(how)(x^power), levels(x), x$device)
    })
    xs <- list(
      ag_tensor(1:4),
      ag_tensor(5:8),
      ag_tensor(t(1:4)),
      ag_tensor(1:4, dtype = "i32"),
      ag_tensor(1:4, "cpu", "f64"),
      ag_tensor(factor(c("a", "b", "a", "a"))),
      ag_tensor(factor(c("a", "c", "a", "a")))
    )
    c(lapply(xs, f), list(f(xs[[1]], 2), f(xs[[1]], 3), f(xs[[2]], 3), f(xs[[2]], how = "max")))
  })
  expect_identical(c(nrow(plans), sum(plans$replays)), c(9, 2))
})

test_devices("a short last batch gets its own plan, and the cache is bounded", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    step <- prepare(stepper(model, optimizer_adam(model$parameters())))
    lapply(c(6, 6, 1, 6, 6, 1), function(batch) steps(step, 1, batch))
  })
  expect_identical(plans$replays, c(1, 3))
  total <- ag_compile(function(x) sum(x))
  for (n in c(rbind(2:21, 30))) {
    expect_close(total(ag_ones(n)), n)
  }
  expect_identical(nrow(ag_plans(total)), 16L)
  expect_identical(ag_plans(total)$replays[[1]], 19)
  expect_output(print(total), "16 plans.*30 x 1 f32.*1 kernel in.*bytes; 19 replays")
})

test_devices("train and eval mode each get a plan", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net(ag_batch_norm(5), ag_dropout(0.5))
    forward <- prepare(function(x) model$forward(x))
    hidden <- prepare(function(x) get("model")$forward(x))
    x <- ag_tensor(normal(3, 4))
    lapply(rep(c(ag_train, ag_eval), 2), function(mode) {
      mode(model)
      list(forward(x), hidden(x))
    })
  })
  expect_identical(plans$replays, c(1, 1, 1, 1))
})

test_devices("a function that sets the mode sets it in every call", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net(ag_dropout(0.5))
    predict <- prepare(function(x) ag_eval(model)$forward(x))
    lapply(1:3, function(i) {
      list(ag_train(model)$training, predict(ag_ones(c(3, 2))), model$layers[[2]]$training)
    })
  })
  expect_identical(plans$replays, 2)
})

test_devices("replays see the rate, the step count and the scheduler", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    outside <- lr_scheduler_step(optimizer, 1, 0.5)
    step <- prepare(stepper(model, optimizer))
    changes <- expression(NULL, optimizer$lr <- 0.3, outside$step(), optimizer$t <- 100L, NULL)
    here <- environment()
    lapply(changes, function(change) {
      list(eval(change, here), steps(step, 1), optimizer$t, weights_of(model))
    })
  })
  expect_identical(plans$replays, 4)
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    optimizer <- optimizer_sgd(model$parameters(), 0.1)
    scheduler <- lr_scheduler_cosine(optimizer, 6)
    step <- prepare(function(x, y) {
      scheduler$step()
      loss <- train_step(model, optimizer, x, y)
      scheduler$step()
      loss
    })
    list(steps(step, 4), optimizer$lr, scheduler$calls)
  })
  expect_identical(plans$replays, 3)
})

test_devices("code that uses the rate or other settings itself is never stale", {
  expect_runs_uncompiled("assigns `lr`", function(prepare) {
    model <- small_net()
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    decaying <- prepare(function(x, y) {
      optimizer$lr <- optimizer$lr / 2
      train_step(model, optimizer, x, y) * optimizer$t
    })
    briefly <- prepare(function(x, y) {
      optimizer$lr <- 0.5
      loss <- train_step(model, optimizer, x, y)
      optimizer$lr <- 0.01
      loss
    })
    losses <- list(steps(decaying), steps(briefly, 4))
    optimizer$weight_decay <- 0.5
    list(losses, steps(briefly), optimizer$lr, weights_of(model))
  })
})

test_devices("a step count that the code sets is the one that it uses", {
  expect_equals_eager(function(prepare) {
    model <- small_net()
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    step <- prepare(function(x, y) {
      optimizer$t <- 0L
      train_step(model, optimizer, x, y)
    })
    list(steps(step, 5), optimizer$t)
  })
})

test_devices("a function that comes to hide a package's is noticed", {
  expect_equals_eager(function(prepare) {
    f <- prepare(function(x) tanh(t(x)))
    before <- lapply(1:2, function(t) f(ag_tensor(1:2)))
    tanh <- function(x) x + 1
    list(before, f(ag_tensor(1:2)))
  })
})

test_devices("assigned, frozen, replaced and moved parameters behave as in eager code", {
  expect_equals_eager(function(prepare) {
    model <- small_net(ag_batch_norm(5))
    layer <- model$layers[[1]]
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    step <- prepare(stepper(model, optimizer))
    changes <- expression(
      NULL,
      layer$W$data <- normal(5, 3),
      layer$W$data <- t(ag_tensor(normal(3, 5))),
      layer$W$requires_grad <- FALSE,
      layer$W$requires_grad <- TRUE,
      model$layers[[2]]$running_mean <- 1:5,
      layer$b <- ag_param(normal(5, 1)),
      optimizer$params <- model$parameters(),
      model$layers[[3]] <- ag_linear(5, 2),
      ag_to_device(model, "cpu"),
      ag_to_device(model, device)
    )
    here <- environment()
    lapply(changes, function(change) {
      eval(change, here)
      list(steps(step, 3), weights_of(model), model$layers[[2]]$running_mean)
    })
  })
})

test_devices("gradients add up, are cleared and are clipped as in eager code", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    optimizer <- optimizer_sgd(model$parameters(), 0.1)
    gather <- prepare(function(x, y) {
      backward(with_grad_tape(ag_mse_loss(model$forward(x), y)))
      NULL
    })
    apply <- prepare(function() {
      norm <- clip_grad_norm(model$parameters(), NULL, 0.5)
      optimizer$step()
      optimizer$zero_grad()
      norm
    })
    lapply(1:3, function(round) {
      steps(gather)
      list(
        model$layers[[1]]$W$grad,
        as.numeric(apply()),
        model$layers[[1]]$W$grad,
        weights_of(model)
      )
    })
  })
  expect_identical(sum(plans$replays), 9)
})

test_devices("outside variables are never stale", {
  expect_equals_eager(function(prepare) {
    scale <- 2
    shift <- matrix(1:2)
    settings <- list(power = 1)
    box <- list2env(list(gain = 1))
    offset <- ag_tensor(1)
    deep <- 0
    helper <- function(x) x + deep
    f <- prepare(function(x) {
      scale <- scale + 1
      helper(x^settings$power * scale * box$gain + shift + offset)
    })
    changes <- expression(
      NULL,
      scale <- 3,
      shift[2] <- 7,
      settings$power <- 2,
      box$gain <- 5,
      offset$data <- 9,
      offset <- ag_tensor(c(1, 2)),
      deep <- 4,
      helper <- function(x) -x,
      scale <- 2
    )
    here <- environment()
    lapply(changes, function(change) {
      eval(change, here)
      list(f(ag_tensor(1:2)), f(ag_tensor(3:4)))
    })
  })
})

test_devices("a module's settings, its code's variables and the defaults are watched", {
  expect_equals_eager(function(prepare) {
    bias <- 1
    module <- ag_module(function(self, x) x * self$gain + bias + ag_ones(1), gain = 2)
    f <- prepare(function(layer, x) layer$forward(x))
    x <- ag_tensor(0.1, "cpu")
    results <- list(f(module, x), f(module, x))
    module$gain <- 3
    results <- c(results, f(module, x))
    bias <- 5
    results <- c(results, f(module, x))
    local_defaults("cpu", "f64")
    c(results, f(module, x))
  })
})

test_devices("a function that returns the gradients runs uncompiled", {
  w <- ag_param(3)
  gradients <- ag_compile(function(x) backward(with_grad_tape(w * x)))
  messages <- warnings_of(for (i in 1:5) {
    expect_close(gradients(ag_tensor(i))[[as.character(w$id)]], i)
  })
  expect_match(messages, "returns a new")
})

test_devices("earlier results stay valid, and can be fed back or passed twice", {
  plans <- expect_equals_eager(function(prepare) {
    f <- prepare(function(a, b) list(total = a + 2 * b, same = a, turned = t(a * b), part = b[2, ]))
    x <- ag_tensor(normal(2, 2))
    results <- list(f(x, x))
    for (i in 1:4) {
      results[[i + 1]] <- f(results[[i]]$total, results[[i]]$turned)
    }
    wide <- ag_tensor(normal(2, 9))
    c(results, list(f(x, x), f(wide[, 2:3], wide[, 8:9])))
  })
  expect_identical(plans$replays, 6)
})

test_devices("values taken from parameters are spared by later steps", {
  expect_equals_eager(function(prepare) {
    model <- small_net()
    optimizer <- optimizer_adam(model$parameters(), 0.1)
    weights <- model$layers[[1]]$W
    step <- prepare(function(x, y) {
      list(t(weights), train_step(model, optimizer, x, y), ag_detach(weights))
    })
    plain <- prepare(stepper(model, optimizer))
    lapply(1:4, function(i) list(ag_detach(weights), steps(plain, 1), steps(step, 1)))
  })
})

test_devices("assignments to outside tensors and to arguments are repeated", {
  plans <- expect_equals_eager(function(prepare) {
    total <- ag_tensor(c(0, 0))
    left <- ag_tensor(1:2)
    right <- ag_tensor(3:4)
    f <- prepare(function(state, x) {
      total$data <- total + x
      state$data <- state[2:1] + total
      held <- ag_detach(left)
      left$data <- right
      right$data <- held
      total
    })
    states <- list(ag_tensor(c(1, 5)), ag_tensor(c(2, 7)))
    lapply(1:5, function(i) {
      values_of(list(
        identical(f(states[[i %% 2 + 1]], c(i, 1)), total),
        states,
        left,
        right,
        total
      ))
    })
  })
  expect_identical(plans$replays, 4)
  total <- ag_tensor(1)
  f <- ag_compile(function(x) {
    total$data <- total + 1
    x * 1
  })
  for (i in 1:2) {
    f(ag_tensor(5))
  }
  expect_refusal(f(total), "compile", "both as an argument")
})

test_devices("a tensor that is an argument once and an outside variable always is told apart", {
  expect_equals_eager(function(prepare) {
    origin <- ag_tensor(1:2)
    f <- prepare(function(x) x - origin)
    list(f(origin), f(ag_tensor(c(5, 5))))
  })
})

test_devices("arrays, factors and lists are inputs", {
  plans <- expect_equals_eager(function(prepare) {
    model <- small_net()
    table <- ag_embedding(4, 3)
    classify <- prepare(function(batch) {
      ag_softmax_cross_entropy_loss(model$forward(batch$x), batch$y)
    })
    regress <- prepare(function(ids, y) ag_mse_loss(model$forward(table$forward(ids))[1, ], y))
    precise <- ag_tensor(1, "cpu", "f64")
    scaled <- prepare(function(x) precise * x)
    lapply(1:3, function(i) {
      batch <- list(x = normal(3, 4), y = factor(sample(c("a", "b"), 4, TRUE), c("a", "b")))
      list(classify(batch), regress(sample(0:3), rnorm(4)), scaled(rnorm(2)))
    })
  })
  expect_identical(plans$replays, c(2, 2, 2))
})

test_devices("ids are still checked, before anything changes", {
  table <- ag_embedding(3, 2)
  optimizer <- optimizer_adam(table$parameters())
  ways <- list(identity, ag_tensor, function(ids) ag_tensor(ids, dtype = "i32"), function(ids) {
    ag_tensor(ids) * 1
  })
  for (inside in list(identity, function(ids) ag_add(ids, 0))) {
    step <- ag_compile(function(ids) train_step(table, optimizer, inside(ids), matrix(0, 2, 2)))
    for (way in ways) {
      for (i in 1:2) {
        step(way(c(0, 2)))
      }
      before <- list(weights_of(table), optimizer$t)
      expect_refusal(step(way(c(0, 3))), "index", "holds 3")
      expect_identical(list(weights_of(table), optimizer$t), before)
      expect_true(is.finite(as.numeric(step(way(c(1, 1))))))
    }
  }
  expect_refusal(step(c(0, NA)), "index")
})

test_devices("reading a value or R's generator while recording is an error", {
  x <- ag_tensor(1:2)
  loader <- ag_dataloader(1:4, batch_size = 2)
  reads <- list(function(x) x$data, function(x) as.numeric(sum(x)), print, function(x) {
    serialize(x, NULL)
  })
  for (fn in reads) {
    expect_refusal(capture.output(ag_compile(fn)(x)), "compile", "Return the tensor")
  }
  draws <- list(
    function(x) x + runif(2),
    function(x) x * rnorm(1) + ag_rand(2),
    function(x) ag_linear(2, 2)$forward(x),
    function(x) list(set.seed(1), ag_rand(2))
  )
  for (fn in draws) {
    expect_refusal(ag_compile(fn)(x), "compile", "ag_rand")
  }
  expect_refusal(ag_compile(function() loader$next_batch())(), "compile", "outside")
  expect_refusal(ag_compile(function(keep) x[keep, ])(matrix(TRUE, 2)), "compile", "ag_where")
  expect_close(x + 1, 2:3)
})

test_devices("an error or an interrupt while recording leaves no plan", {
  trouble <- list2env(list(next_one = NULL))
  f <- ag_compile(function(x) {
    y <- with_grad_tape(x * 2)
    if (!is.null(trouble$next_one)) {
      stop(trouble$next_one)
    }
    y + 1
  })
  for (kind in c("error", "interrupt")) {
    trouble$next_one <- structure(list(message = "halt"), class = c(kind, "condition"))
    expect_identical(tryCatch(f(ag_tensor(1)), condition = conditionMessage), "halt")
    expect_identical(nrow(ag_plans(f)), 0L)
    expect_close(ag_tensor(1) + 1, 2)
  }
  trouble$next_one <- NULL
  for (i in 1:3) {
    expect_close(f(ag_tensor(i)), 2 * i + 1)
  }
})

test_devices("compiled functions call each other, and work under a tape", {
  plans <- expect_equals_eager(function(prepare) {
    gain <- 2
    w <- ag_param(1:2)
    inner <- prepare(function(x) w * x * gain + ag_randn(2))
    outer <- prepare(function(x) inner(inner(x)) + 1)
    results <- lapply(1:3, function(i) list(inner(ag_tensor(i)), outer(ag_tensor(i))))
    gain <- 3
    backward(with_grad_tape(sum(outer(ag_tensor(1)))))
    list(results, outer(ag_tensor(1)), w$grad)
  })
  expect_identical(sum(plans$replays), 4)
})

test_devices("a compiled function survives saving", {
  f <- local(
    envir = list2env(list(w = ag_tensor(3)), parent = baseenv()),
    vulkgrad::ag_compile(function(x) x * w)
  )
  f(ag_tensor(1))
  copy <- unserialize(serialize(f, NULL))
  for (i in 1:2) {
    expect_close(copy(ag_tensor(i)), 3 * i)
  }
})

test_that("a replayed GPU step reads nothing back and does not wait", {
  skip_without_gpu()
  local_defaults("gpu")
  model <- small_net(ag_dropout(0.1))
  optimizer <- optimizer_adam(model$parameters())
  step <- ag_compile(function(x, y) {
    train_step(model, optimizer, x, y, ag_softmax_cross_entropy_loss)
  })
  batches <- ag_dataloader(normal(3, 800), rep(0:1, 400), 8)$epoch()
  ag_perf_stats(reset = TRUE)
  for (batch in batches) {
    step(batch$x, batch$y)
  }
  expect_identical(ag_perf_stats()$bytes_from_device, 0)
  expect_lt(ag_plans(step)$stages, ag_plans(step)$kernels)
})

test_that("audits of a large plan leave no tensors behind", {
  local_defaults("cpu", "f32")
  w <- ag_param(matrix(1, 1024, 1))
  x <- ag_ones(c(1024, 2048))
  step <- ag_compile(function(x) sum(ag_softmax(ag_softmax(x * w)) * ag_softmax(t(t(x) + 1))))
  step(x)
  gc()
  before <- ag_memory_stats()$used
  for (i in 2:16) step(x)
  expect_gt(ag_plans(step)$bytes, large_plan_bytes)
  expect_lt(ag_memory_stats()$used, before + ag_plans(step)$bytes + 2^22)
})
