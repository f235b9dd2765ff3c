reference_steps <- function(value, gradients, kind, lr, decay, momentum = 0) {
  first <- second <- 0
  for (t in seq_along(gradients)) {
    g <- gradients[[t]] + if (kind == "adamw") 0 else decay * value
    if (kind == "sgd") {
      first <- momentum * first + g
      value <- value - lr * first
      next
    }
    first <- 0.9 * first + 0.1 * g
    second <- 0.999 * second + 0.001 * g^2
    if (kind == "adamw") {
      value <- value * (1 - lr * decay)
    }
    value <- value - lr * (first / (1 - 0.9^t)) / (sqrt(second / (1 - 0.999^t)) + 1e-8)
  }
  value
}

test_devices("optimizers follow their formulas", placements = full_placements, {
  sizes <- c(1, 0, 37, 1025, 40001, 3:14)
  for (setup in list(list("sgd"), list("sgd", momentum = 0.8), list("adam"), list("adamw"))) {
    start <- lapply(sizes, normal, 1)
    gradients <- lapply(sizes, function(n) replicate(4, normal(n, 1), simplify = FALSE))
    params <- lapply(start, ag_param)
    optimizer <- do.call(
      paste0("optimizer_", setup[[1]]),
      c(list(params, 0.05, weight_decay = 0.1), setup[-1])
    )
    for (t in 1:4) {
      for (i in seq_along(params)) {
        params[[i]]$grad <- gradients[[i]][[t]]
      }
      optimizer$step()
    }
    expected <- Map(
      function(p, g) do.call(reference_steps, c(list(p, g), setup, lr = 0.05, decay = 0.1)),
      start,
      gradients
    )
    expect_close(
      unlist(lapply(params, as.numeric)),
      unlist(expected),
      if (dtype == "f64") 1e-12 else 1e-4
    )
  }
})

test_devices("weight decay is coupled in Adam and decoupled in AdamW", {
  stepped <- function(make) {
    w <- ag_param(2)
    w$grad <- 0
    make(list(w), lr = 0.1, weight_decay = 0.25)$step()
    w
  }
  expect_close(stepped(optimizer_adam), 1.9)
  expect_close(stepped(optimizer_adamw), 1.95)
})

test_devices("each distinct parameter is updated once", {
  a <- ag_linear(1, 1)
  b <- ag_linear(1, 1)
  unused <- ag_param(7)
  for (params in list(
    unname(c(a$parameters(), b$parameters())),
    c(a$parameters(), b$parameters(), a$parameters()),
    list(a, list(b, unused))
  )) {
    before <- c(a$b$data, b$b$data)
    optimizer <- optimizer_sgd(params, lr = 1)
    optimizer$step(backward(with_grad_tape(a$b + 2 * b$b)))
    optimizer$zero_grad()
    expect_close(c(a$b$data, b$b$data), before - 1:2)
    expect_null(a$b$grad)
  }
  expect_close(unused, 7)
})

test_devices("a step uses assigned gradients and settings, and spares earlier values", {
  w <- ag_param(c(1, 1))
  earlier <- t(w)
  optimizer <- optimizer_sgd(list(w = w), lr = 1)
  grads <- backward(with_grad_tape(sum(w)))
  assign(as.character(w$id), matrix(c(10, 20)), grads)
  optimizer$lr <- 0.1
  optimizer$step(grads)
  expect_close(w, c(0, -1))
  expect_close(earlier, c(1, 1))
  optimizer$step(list2env(structure(list(c(10, 10)), names = w$id)))
  expect_close(w, c(-1, -2))
  optimizer$params$v <- ag_param(0)
  optimizer$step(backward(with_grad_tape(optimizer$params$v * 10)))
  expect_close(optimizer$params$v, -1)
})

test_devices("a failed step changes nothing", {
  params <- list(ag_param(1), ag_param(1:2))
  optimizer <- optimizer_adam(params)
  grads <- list2env(structure(list(1, 1:3), names = gradient_key(params)))
  expect_refusal(optimizer$step(grads), "shape", "2 x 1.*3 x 1")
  optimizer$lr <- NA
  expect_refusal(optimizer$step(), "type", "`lr`")
  expect_identical(list(c(params[[1]]$data), optimizer$t), list(1, 0L))
  expect_refusal(optimizer_sgd(list(1)), "type")
  expect_refusal(optimizer_sgd(list()), "value")
  expect_refusal(optimizer_adam(params, beta1 = 1), "value")
})

test_devices("clipping scales all gradients together", {
  params <- list(ag_param(c(3, 0)), ag_param(4), ag_param(rep(0, 9000)), ag_param(1))
  grads <- backward(with_grad_tape((sum(params[[1]]^2) + params[[2]]^2 + sum(params[[3]]^2)) / 2))
  expect_equal(expect_invisible(clip_grad_norm(params, grads, 10)), 5)
  expect_equal(clip_grad_norm(params, grads, 1), 5)
  expect_close(get0(as.character(params[[1]]$id), envir = grads), c(0.6, 0))
  expect_close(params[[2]]$grad, 4)
  params[[3]]$grad <- rep(0.5, 9000)
  expect_close(clip_grad_norm(params, NULL, 1), sqrt(25 + 2250))
  expect_close(params[[2]]$grad, 4 / sqrt(2275))
})

test_that("schedulers give their documented rates", {
  rates <- function(make, ...) {
    optimizer <- optimizer_sgd(list(ag_param(1)), lr = 1)
    scheduler <- make(optimizer, ...)
    expect_output(print(scheduler), class(scheduler)[[1]])
    c(
      optimizer$lr,
      replicate(6, {
        expect_identical(expect_invisible(scheduler$step()), scheduler$get_lr())
        optimizer$lr
      })
    )
  }
  wave <- function(phase) (1 + cos(pi * phase)) / 2
  expect_equal(rates(lr_scheduler_step, 2, 0.5), 2^-c(0, 0, 1, 1, 2, 2, 3))
  expect_equal(rates(lr_scheduler_cosine, 4, 0.2), 0.2 + 0.8 * wave(c(0, 0:3, 3, 3) / 4))
  expect_equal(rates(lr_scheduler_cosine, 4, restart = TRUE), wave(c(0, 0:3, 0, 1) / 4))
  expect_equal(rates(lr_scheduler_one_cycle, 5, 0.4), c(0.5, 1, wave(c(1:3, 3, 3) / 4)))
  expect_refusal(lr_scheduler_step(1, 1), "type")
})

test_that("optimizers print their kind and rate", {
  expect_output(print(optimizer_sgd(list(ag_param(1)), 0.05)), "SGD.*0.05")
  expect_output(print(optimizer_adam(list(ag_param(1)))), "Adam")
})
