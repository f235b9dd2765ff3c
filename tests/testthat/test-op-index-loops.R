# Loops over small selections, whose gradients are added up together.

ids_of <- function(positions) ag_tensor(positions, dtype = "i32")

# Each picks step `t` from a 3 x steps x 2 array or tensor; `ids` makes positions an i32 tensor.
selections <- list(
  slice = function(x, t, ids) x[, t, ],
  slices = function(x, t, ids) x[2:3, t, 1],
  gather = function(x, t, ids) x[, c(t, 1), ],
  gathers = function(x, t, ids) x[c(3, 1, 3), c(t, 1), -1],
  tensor = function(x, t, ids) x[, ids(c(t, t)), ],
  element = function(x, t, ids) x[t],
  elements = function(x, t, ids) x[c(6 * t, 1)],
  rows = function(x, t, ids) x[ids(cbind(1:2, t, 2))]
)

sum_over_steps <- function(steps, term) {
  total <- 0
  for (t in seq_len(steps)) {
    total <- total + sum(term(t))
  }
  total
}

test_devices("the gradients of many selections add up", placements = every_placement, {
  steps <- 40
  x <- array(0, c(3, steps, 2))
  numbers <- array(seq_along(x), dim(x))
  picked <- lapply(selections, function(select) {
    unlist(lapply(seq_len(steps), function(t) rep(select(numbers, t, identity), t %% 3)))
  })
  expected <- array(1 + tabulate(unlist(picked), length(x)), dim(x))
  loss <- function(x) {
    terms <- lapply(selections, function(select) {
      sum_over_steps(steps, function(t) select(x, t, ids_of) * (t %% 3))
    })
    Reduce(`+`, terms, sum(x))
  }
  expect_close(gradient_of(loss, x), expected, 0)
  expect_close(gradient_of(function(x) loss(aperm(x, 3:1)), aperm(x)), aperm(expected), 0)
})

test_devices("selections keep their gradients on a retained tape, and in a replay", {
  table <- ag_embedding(50, 2)
  w <- table$weight
  loss_of <- function(ids) {
    with_grad_tape(sum_over_steps(6, function(t) table$forward(ids[t]) * t + w[, t]))
  }
  expected <- function(ids) matrix(rep(tabulate(c(rep(ids + 1, 1:6), 1:6), 50), each = 2), 2)
  ids <- c(49, 0, 7, 7, 3, 20)
  loss <- loss_of(ids_of(ids))
  backward(loss, retain = TRUE)
  backward(loss)
  expect_close(w$grad, 2 * expected(ids), 0)
  optimizer <- optimizer_sgd(list(w))
  step <- ag_compile(function(ids) {
    optimizer$zero_grad()
    backward(loss_of(ids))
    NULL
  })
  for (ids in list(ids, rev(ids), 1:6)) {
    step(ids_of(ids))
    expect_close(w$grad, expected(ids), 0)
  }
})

test_that("ids on the GPU give a gradient to a tensor on the CPU", {
  skip_without_gpu()
  ids <- ag_tensor(c(3, 3), "gpu", "i32")
  gradient <- gradient_of(function(x) sum(x[ids]) + x[2] + sum(x[ids]), numeric(40))
  expect_close(gradient, replace(numeric(40), 2:3, c(1, 4)), 0)
})

test_devices("four times the steps move four times the bytes", placements = c(cpu = "f32"), {
  bytes <- function(steps, term, wrap) {
    w <- ag_param(array(0, c(3, steps, 2)))
    optimizer <- optimizer_sgd(list(w))
    run <- wrap(function() {
      optimizer$zero_grad()
      backward(with_grad_tape(sum_over_steps(steps, term(w))))
      NULL
    })
    run()
    ag_profile(run())
    sum(.Call(C_profile_rows)$bytes)
  }
  terms <- c(
    lapply(selections, function(select) function(w) function(t) select(w, t, ids_of)),
    view = function(w) {
      view <- aperm(w, 3:1)
      function(t) sum(view[, c(t, 1), ]) + view[t]
    },
    column = function(w) {
      column <- ag_reshape(w, -1)
      function(t) column[t]
    }
  )
  for (name in names(terms)) {
    for (wrap in c(identity, if (name %in% c("slice", "gather")) ag_compile)) {
      growth <- bytes(280, terms[[name]], wrap) / bytes(70, terms[[name]], wrap)
      expect_lt(growth, 5, label = name)
    }
  }
})
