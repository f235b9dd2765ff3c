# The numbers come from tools/write-optimizer-fixture.py.
pytorch <- jsonlite::read_json(test_path("fixtures", "pytorch-optimizers.json"), TRUE)

chirp <- function(rows, columns, phase) matrix(sin(phase * seq_len(rows * columns)^2), rows)

new_problem <- function() {
  p <- lapply(list(chirp(5, 3, 0.3), chirp(5, 1, 0.5), chirp(2, 5, 0.7)), ag_param)
  x <- ag_tensor(chirp(3, 11, 1.1))
  y <- ag_tensor(chirp(2, 11, 1.3))
  loss <- function() ag_mse_loss(ag_matmul(p[[3]], tanh(ag_matmul(p[[1]], x) + p[[2]])), y)
  list(p = p, loss = loss, values = function() unlist(lapply(p, function(x) c(x$data))))
}

two_groups <- function(p, ...) {
  list(body = list(params = p[1:2], lr = 0.003, weight_decay = 0.2, ...), head = p[3])
}

makers <- list(
  sgd = function(p) optimizer_sgd(two_groups(p, momentum = 0), 0.1, momentum = 0.9),
  adam = function(p) optimizer_adam(two_groups(p, beta1 = 0.5), 0.05),
  adamw = function(p) optimizer_adamw(two_groups(p), 0.05),
  rmsprop = optimizer_rmsprop,
  centered = function(p) {
    optimizer_rmsprop(two_groups(p), 0.02, 0.9, momentum = 0.5, centered = TRUE)
  },
  muon = function(p) optimizer_muon(p, 0.02),
  matched = function(p) optimizer_muon(p, 0.02, nesterov = FALSE, adjust_lr_fn = "match_rms_adamw")
)

stepper_of <- function(problem, optimizer, scheduler = NULL) {
  force(problem)
  force(optimizer)
  force(scheduler)
  function() {
    optimizer$step(backward(with_grad_tape(problem$loss())))
    optimizer$zero_grad()
    if (!is.null(scheduler)) scheduler$step()
  }
}

test_devices("groups, RMSprop and Muon move as PyTorch's do", placements = every_placement, {
  is_half <- dtype %in% c("f16", "bf16")
  for (name in if (device == "gpu" && is_half) "centered" else names(makers)) {
    problem <- new_problem()
    start <- problem$values()
    step <- stepper_of(problem, makers[[name]](problem$p))
    for (i in 1:6) step()
    # PyTorch's Muon works in bf16.
    is_rough <- is_half || name %in% c("muon", "matched")
    moved <- pytorch[[name]] - start
    error <- sqrt(sum((problem$values() - start - moved)^2) / sum(moved^2))
    expect_lt(error, if (is_rough) 0.04 else if (dtype == "f64") 1e-7 else 2e-5, label = name)
  }
})

test_that("Muon maps a kernel's singular values by its polynomial, and leaves a group to AdamW", {
  local_defaults(dtype = "f64")
  gradient <- chirp(12, 5, 0.4)
  p <- list(ag_param(array(0, c(2, 3, 2, 5))), ag_param(0 * gradient), ag_param(0 * gradient))
  for (x in p) x$grad <- array(gradient, dim(x))
  optimizer_muon(list(p[[1]], list(params = p[2], muon = FALSE)), lr = 1)$step()
  optimizer_adamw(p[3], lr = 1)$step()
  parts <- svd(gradient / norm(gradient, "F"))
  d <- Reduce(function(d, i) 3.4445 * d - 4.775 * d^3 + 2.0315 * d^5, 1:5, parts$d)
  expect_close(c(p[[1]]$data), -c(parts$u %*% (d * t(parts$v))), 1e-10)
  expect_close(p[[2]], p[[3]], 1e-10)
})

test_devices("a compiled or a saved optimizer follows each group's schedule", {
  for (name in c("adam", "centered", "muon")) {
    run <- function(prepare, pass_on = identity) {
      problem <- new_problem()
      optimizer <- makers[[name]](problem$p)
      all <- list(problem, optimizer, lr_scheduler_cosine(optimizer, 9, lr_min = 0.001))
      for (round in 1:2) {
        step <- prepare(do.call(stepper_of, all))
        for (i in 1:4) step()
        all <- pass_on(all)
        all[[2]]$weight_decay[1] <- 0.5
      }
      if (inherits(step, "ag_compiled")) expect_identical(ag_plans(step)$replays, 3)
      list(all[[1]]$values(), all[[2]]$lr)
    }
    eager <- run(identity)
    expect_identical(expect_silent(run(ag_compile)), eager)
    expect_identical(run(identity, function(all) unserialize(serialize(all, NULL))), eager)
  }
})

test_that("a schedule starts from each group's own rate", {
  optimizer <- makers$adam(new_problem()$p)
  expect_output(print(optimizer), "3 tensors in 2 groups: lr = 0.003 / 0.05, beta1 = 0.5 / 0.9,")
  scheduler <- lr_scheduler_cosine(optimizer, 2, lr_min = 0.001)
  expect_equal(scheduler$step(), c(body = 0.003, head = 0.05))
  expect_equal(scheduler$step(), c(body = 0.002, head = 0.0255))
  expect_output(print(scheduler), "lr = 0.002 / 0.0255 after 2 calls")
})

test_devices("a step that overflows in f16 changes nothing", placements = c(cpu = "f16"), {
  for (name in c("adam", "centered", "muon")) {
    run <- function(overflows) {
      problem <- new_problem()
      optimizer <- makers[[name]](problem$p)
      for (value in c(0.1, if (overflows) Inf, -0.3)) {
        for (x in problem$p) x$grad <- array(value, dim(x))
        optimizer$step()
      }
      problem$values()
    }
    expect_close(run(TRUE), run(FALSE))
  }
})

test_devices("L-BFGS moves as PyTorch's does", placements = full_placements, {
  wolfe <- function(...) list(..., line_search_fn = "strong_wolfe")
  cases <- list(
    lbfgs = list(0.5, max_iter = 4, history_size = 3),
    wolfe = wolfe(),
    too_long = wolfe(40, max_iter = 8),
    too_short = wolfe(0.001, max_iter = 8)
  )
  for (name in if (dtype == "f64") names(cases) else "lbfgs") {
    problem <- new_problem()
    first <- as.numeric(problem$loss())
    all <- list(problem, do.call(optimizer_lbfgs, c(list(problem$p), cases[[name]])))
    expect_identical(all[[2]]$step(problem$loss), first)
    all <- unserialize(serialize(all, NULL))
    problem <- all[[1]]
    closure <- ag_compile(function() {
      loss <- with_grad_tape(problem$loss())
      backward(loss)
      loss
    })
    for (i in seq_len(if (name == "wolfe") 1 else 2)) all[[2]]$step(closure)
    tolerance <- if (dtype == "f64") 1e-6 else 1e-3
    expect_close(problem$values(), pytorch[[name]], tolerance, label = name)
  }
})

test_devices("L-BFGS avoids NaN, and leaves what is frozen", placements = half_placements, {
  w <- ag_param(c(3, 0.2))
  v <- ag_param(5)
  optimizer <- optimizer_lbfgs(list(w, v), 30, 3, max_eval = 20, line_search_fn = "strong_wolfe")
  loss <- function() sum(w - log(w)) + 0.01 * (v - w[1])^2
  optimizer$step(loss)
  before <- ag_freeze(v)$data
  for (i in 1:12) optimizer$step(loss)
  expect_identical(v$data, before)
  expect_close(c(w$data), c(1, 1), 0.25)
})

test_that("a plateau schedule cuts when PyTorch's does", {
  rates <- function(...) {
    scheduler <- lr_scheduler_plateau(optimizer_sgd(two_groups(new_problem()$p), 0.1), ...)
    c(sapply(chirp(24, 1, 0.9), scheduler$step))
  }
  expect_equal(rates(factor = 0.5, patience = 1, cooldown = 2, min_lr = 0.001), pytorch$falling)
  expect_equal(rates("max", patience = 2, threshold = 0.3, threshold_mode = "abs"), pytorch$rising)
})

test_that("bad groups and steps are refused", {
  p <- new_problem()$p
  expect_refusal(optimizer_adam(two_groups(p, momentum = 1)), "value", "cannot set `momentum`")
  expect_refusal(optimizer_sgd(list(list(params = p, lr = -1))), "value", "`lr`")
  expect_refusal(optimizer_sgd(c(two_groups(p), p[1])), "value", "Groups 1 and 3")
  expect_refusal(optimizer_lbfgs(two_groups(p)), "value", "no groups")
  expect_refusal(optimizer_lbfgs(p)$step(), "type", "needs a function")
  expect_refusal(optimizer_lbfgs(p)$step(function() p[[1]]), "type", "1 x 1")
  lbfgs <- optimizer_lbfgs(p)
  expect_refusal(ag_compile(function() lbfgs$step(sum))(), "compile", "L-BFGS")
  expect_refusal(lr_scheduler_plateau(lbfgs)$step(), "type", "one number")
  for (optimizer in list(makers$adam(p), makers$centered(p))) {
    p[[1]]$grad <- p[[1]]$data
    optimizer$lr <- 1:3
    expect_refusal(optimizer$step(), "value", "`lr`")
  }
})
