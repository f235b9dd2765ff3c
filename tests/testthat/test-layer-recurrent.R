# A whole layer in base R, one sample at a time, cut to its length.
reference_layer <- function(layer, x, state, lengths) {
  units <- layer$hidden_size
  place <- 0
  for (level in seq_len(layer$layers)) {
    out <- array(0, c(units * (1 + layer$bidirectional), dim(x)[2:3]))
    for (reversed in directions_of(layer$bidirectional)) {
      place <- place + 1
      field <- function(name) layer[[paste0(name, recurrent_suffix(level, reversed))]]$data %||% 0
      for (i in seq_along(lengths)) {
        now <- lapply(state, function(part) part[, i, place])
        for (time in if (reversed) rev(seq_len(lengths[[i]])) else seq_len(lengths[[i]])) {
          a <- matrix(field("W_ih") %*% x[, time, i] + field("b_ih"), units)
          b <- matrix(field("W_hh") %*% now$h + field("b_hh"), units)
          gates <- stats::plogis(a + b)
          if (ncol(gates) == 4) {
            now$c <- gates[, 2] * now$c + gates[, 1] * tanh(a[, 3] + b[, 3])
            now$h <- gates[, 4] * tanh(now$c)
          } else {
            now$h <- (1 - gates[, 2]) * tanh(a[, 3] + gates[, 1] * b[, 3]) + gates[, 2] * now$h
          }
          out[reversed * units + seq_len(units), time, i] <- now$h
        }
        for (part in names(state)) state[[part]][, i, place] <- now[[part]]
      }
    }
    x <- out
  }
  list(output = x, state = state)
}

random_state <- function(layer, samples) {
  parts <- c("h", if (inherits(layer, "ag_lstm")) "c")
  count <- layer$layers * (1 + layer$bidirectional)
  sapply(parts, function(part) normal(layer$hidden_size, samples, count), simplify = FALSE)
}

# Holds the result to the reference, and the gradients to its slope in a random direction.
expect_recurrent <- function(layer, steps, lengths) {
  x <- normal(layer$input_size, steps, length(lengths))
  start <- random_state(layer, length(lengths))
  inputs <- c(list(x = ag_param(x)), lapply(start, ag_param), layer$parameters())
  flat <- function(found) c(list(found$output), found$state)
  wanted <- flat(reference_layer(layer, x, start, lengths))
  weights <- lapply(wanted, function(part) do.call(normal, as.list(dim(part))))
  total <- function(parts) Reduce(`+`, Map(function(part, w) sum(part * w), parts, weights))
  backward(with_grad_tape({
    found <- flat(layer$forward(inputs$x, inputs[names(start)], lengths, return_state = TRUE))
    total(found)
  }))
  Map(expect_close, found, wanted)
  plain <- lapply(inputs, function(input) input$data)
  moved <- function(name, by) {
    plain[[name]] <- plain[[name]] + by
    settings <- mget(c("hidden_size", "layers", "bidirectional"), layer)
    copy <- c(lapply(plain, function(data) list(data = data)), settings)
    total(flat(reference_layer(copy, plain$x, plain[names(start)], lengths)))
  }
  for (name in names(inputs)) {
    # Towards the gradient, so that nothing cancels, and a little aside.
    way <- inputs[[name]]$grad + stats::sd(inputs[[name]]$grad) * stats::rnorm(plain[[name]])
    way <- way / sqrt(sum(way^2))
    slope <- (moved(name, 1e-5 * way) - moved(name, -1e-5 * way)) / 2e-5
    expect_equal(sum(inputs[[name]]$grad * way), slope, tolerance = 1e-4, label = name)
  }
}

test_devices("stacks, directions, states and lengths follow the equations", {
  expect_recurrent(ag_lstm(3, 19, layers = 2, bidirectional = TRUE), 5, c(5, 0, 2, 1, 5, 3, 4))
  expect_recurrent(ag_gru(3, 19, layers = 2, bidirectional = TRUE, bias = FALSE), 5, c(2, 5, 0))
})

test_devices("wide layers and long sequences do too", {
  expect_recurrent(ag_lstm(2, 141), 3, c(3, 2))
  expect_recurrent(ag_lstm(2, 163), 3, c(3, 1, 3, 2, 3))
  expect_recurrent(ag_gru(2, 187), 2, rep(c(2, 0, 0, 1, 0, 0, 0), 19))
  expect_recurrent(ag_gru(1, 331), 2, c(2, 1))
  expect_recurrent(ag_gru(1, 3), 830, 830)
})

test_devices("a sequence can be run in pieces, and padding may hold NA", {
  for (layer in list(ag_lstm(2, 5, layers = 2), ag_gru(2, 5, layers = 2))) {
    x <- normal(2, 6, 3)
    first <- layer$forward(x[, 1:4, ], return_state = TRUE)
    expect_close(layer$forward(x[, 5:6, ], first$state), layer$forward(x)$data[, 5:6, ])
    none <- layer$forward(x[, 0, ], first$state, return_state = TRUE)
    expect_close(none$state$h, first$state$h$data)
    gradient <- function(x) {
      ag_grad(with_grad_tape(sum(layer$forward(x, lengths = c(6, 2, 3)))), layer$W_ih)$data
    }
    expect_identical(gradient(replace(x, 17:24, NA)), gradient(x))
  }
})

test_devices("lengths and states are arguments of one compiled plan", {
  layer <- ag_lstm(2, 5, bidirectional = TRUE)
  run <- function(x, state, lengths) layer$forward(x, state, lengths, TRUE)$state$c
  compiled <- ag_compile(run)
  for (turn in 1:4) {
    given <- list(normal(2, 4, 3), random_state(layer, 3), sample(0:4, 3))
    expect_identical(do.call(compiled, given)$data, do.call(run, given)$data)
  }
  expect_refusal(compiled(given[[1]], given[[2]], c(1L, 5L, 1L)), "index", "lengths")
})

test_that("dropout acts between layers, and only in training", {
  layer <- ag_gru(2, 5, layers = 2, dropout = 0.5)
  x <- normal(2, 4, 3)
  first <- layer$forward(x, return_state = TRUE)$state$h$data
  second <- layer$forward(x, return_state = TRUE)$state$h$data
  expect_identical(first[, , 1], second[, , 1])
  expect_false(identical(first[, , 2], second[, , 2]))
  ag_eval(layer)
  expect_identical(layer$forward(x)$data, layer$forward(x)$data)
  expect_warning(ag_lstm(2, 3, dropout = 0.1), "between layers")
})

test_that("a recurrent layer's bits do not depend on the number of threads", {
  layer <- ag_lstm(2, 200)
  for (x in list(normal(2, 9, 1), normal(2, 9, 7))) {
    found <- lapply(1:2, function(threads) {
      before <- ag_threads(threads)
      on.exit(ag_threads(before))
      ag_grad(with_grad_tape(sum(layer$forward(x))), layer$W_hh)$data
    })
    expect_identical(found[[1]], found[[2]])
  }
})

test_that("states and lengths that do not fit are refused", {
  layer <- ag_lstm(2, 3, layers = 2)
  x <- normal(2, 4, 5)
  expect_refusal(layer$forward(x, lengths = 1:4), "shape", "4 numbers.*5 samples")
  expect_refusal(layer$forward(x, lengths = 1:5), "index", "lengths")
  expect_refusal(layer$forward(x, normal(3, 5, 2)), "type", "list.h = , c = ")
  expect_refusal(layer$forward(x, list(normal(3, 5), normal(3, 5))), "shape", "3 x 5 x 2")
})
