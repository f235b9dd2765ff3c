# An LSTM or a GRU over whole sequences. src/core/recurrent.h describes the operands.

lstm_gates <- 4L
gru_gates <- 3L

# The next state. `x` and `r` list the gates' shares from the input and from `h`.
next_state <- function(before, x, r) {
  first <- ag_sigmoid(x[[1L]] + r[[1L]])
  keeping <- ag_sigmoid(x[[2L]] + r[[2L]])
  if (length(x) == gru_gates) {
    new <- ag_tanh(x[[3L]] + first * r[[3L]])
    return(list(new + keeping * (before[[1L]] - new)))
  }
  cell <- keeping * before[[2L]] + first * ag_tanh(x[[3L]] + r[[3L]])
  list(ag_sigmoid(x[[4L]] + r[[4L]]) * ag_tanh(cell), cell)
}

# What `recur()` gives, a recorded step at a time.
recorded_recurrence <- function(weight, fed, start, bias, lengths, gates, reversed) {
  recorded_steps(fed, start, lengths, gates, reversed, function(before, fed, by_gate) {
    next_state(before, fed, by_gate(affine(weight, before[[1L]], bias, NULL)))
  })
}

# `step(before, fed, by_gate)` gives the next state from the last and the input's shares by gate.
recorded_steps <- function(fed, start, lengths, gates, reversed, step) {
  units <- dim_of(start)[[1L]]
  samples <- dim_of(start)[[2L]]
  by_gate <- function(x) lapply(seq_len(gates) - 1L, \(i) slice(x, 1L, i * units + 1L, units))
  as_columns <- function(x) reshape(x, c(length(x) / samples, samples))
  now <- lapply(seq_len(dim_of(start)[[3L]]), \(i) as_columns(slice(start, 3L, i, 1L)))
  outputs <- vector("list", dim_of(fed)[[2L]])
  for (time in if (reversed) rev(seq_along(outputs)) else seq_along(outputs)) {
    after <- step(now, by_gate(as_columns(slice(fed, 2L, time, 1L))), by_gate)
    outputs[[time]] <- after[[1L]]
    if (!is.null(lengths)) {
      is_active <- ag_cast(reshape(lengths, c(1L, samples)) >= time, dtype_of(fed))
      outputs[[time]] <- ag_where(is_active, after[[1L]], 0)
      after <- Map(function(new, old) ag_where(is_active, new, old), after, now)
    }
    now <- after
  }
  join(c(list(reshape(join(outputs, 1L), c(units, length(outputs) * samples))), now), 2L)
}

without_null <- function(x) x[!vapply(x, is.null, NA)]

recur_rule <- function(g, saved, needs) {
  slopes <- run_primitive(
    "recurrent_gradient",
    without_null(list(saved$weight, g, saved$trace, saved$lengths)),
    c(saved$gates, saved$reversed)
  )
  to_shares <- slopes[[if (saved$gates == gru_gates) 3L else 1L]]
  list(
    if (needs[[1L]]) prim_matmul(to_shares, saved$before, transpose_second + join_batch),
    slopes[[1L]],
    slopes[[2L]],
    to_shares
  )
}

# Gives a column for each step of each sample, and then the last state.
recur <- define_op(
  "recur",
  function(weight, fed, start, bias, lengths, gates, reversed) {
    found <- run_primitive(
      "recurrent",
      without_null(list(W_hh = weight, x = fed, state = start, b_hh = bias, lengths = lengths)),
      c(gates, reversed, !is.null(state$tape))
    )
    found[[1L]]
  },
  inputs = list(weight, fed, start, bias),
  saves = list(
    weight = weight,
    fed = fed,
    start = start,
    bias = bias,
    lengths = lengths,
    gates = gates,
    reversed = reversed,
    trace = found[[2L]],
    before = found[[3L]]
  ),
  frees = found[-1L],
  rule = function(g, saved, needs) {
    through_twin(saved[1:4], g, needs, function(...) {
      recorded_recurrence(..., saved$lengths, saved$gates, saved$reversed)
    })
  },
  fused = recur_rule
)
