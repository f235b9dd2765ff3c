# ONNX's recurrent operators; see R/onnx-run.R.
#
# A `cell` has the weights of one direction, with the gates in PyTorch's order, and its `form`.

# The next state, for the cells that recur() does not have. `fed` lists the input's share by gate.
next_state_of_cell <- function(cell, before, fed) {
  units <- dim_of(before[[1L]])[[1L]]
  gate <- function(x, i) slice(x, 1L, (i - 1L) * units + 1L, units)
  share <- function(i, h = before[[1L]]) {
    fed[[i]] + affine(gate(cell$recurrent, i), h, gate(cell$bias, i), NULL)
  }
  if (length(fed) == 1L) {
    return(list(activations[[cell$activation]](share(1L))))
  }
  if (length(fed) == gru_gates) {
    new <- ag_tanh(share(3L, ag_sigmoid(share(1L)) * before[[1L]]))
    return(list(new + ag_sigmoid(share(2L)) * (before[[1L]] - new)))
  }
  # ONNX has the peepholes of the input, the output and then the forgetting.
  peeping <- function(i, place, memory) ag_sigmoid(share(i) + gate(cell$peepholes, place) * memory)
  old <- before[[2L]]
  memory <- peeping(2L, 3L, old) * old + peeping(1L, 1L, old) * ag_tanh(share(3L))
  list(peeping(4L, 2L, memory) * ag_tanh(memory), memory)
}

# `fed` is [gates * units, time, batch]. Gives what recur() does.
run_cell <- function(cell, fed, start, lengths, gates, reversed) {
  if (cell$is_usual) {
    return(recur(cell$recurrent, fed, start, cell$bias, lengths, gates, reversed))
  }
  recorded_steps(fed, start, lengths, gates, reversed, function(before, fed, by_gate) {
    next_state_of_cell(cell, before, fed)
  })
}

# `given` has the node's inputs and attributes. `order` lists ONNX's gates in PyTorch's order.
run_recurrence <- function(given, order, is_usual, activations = "") {
  has_batch_first <- given$layout == 1
  by_batch <- function(X) turned(X, if (has_batch_first) 1:3 else c(2, 1, 3))
  X <- by_batch(given$X)
  units <- given$R$shape[[3L]]
  samples <- X$shape[[1L]]
  steps <- X$shape[[2L]]
  rows <- c(outer(seq_len(units), (order - 1) * units, `+`))
  lengths <- if (!is.null(given$Lengths)) {
    checked_lengths(given$Lengths$ids %||% given$Lengths$x, X$x, c(0L, steps, samples))
  }
  directions <- switch(given$direction[[1L]], forward = FALSE, reverse = TRUE, c(FALSE, TRUE))
  runs <- lapply(seq_along(directions), function(d) {
    own <- function(P, rows) {
      widened(
        reshaped(at_places(at_places(P, 1L, d), 2L, rows), c(length(rows), P$shape[-(1:2)]))$x
      )
    }
    zeros <- function(...) filled_like(widened(X$x), 0, c(...))
    bias <- function(rows) if (is.null(given$B)) zeros(length(rows), 1L) else own(given$B, rows)
    start <- lapply(given$start, function(First) {
      if (is.null(First)) zeros(units, samples) else widened(at_places(by_batch(First), 2L, d)$x)
    })
    start <- joined(lapply(start, reshape, c(units, samples, 1L)), 3L)
    cell <- list(
      recurrent = permute(own(given$R, rows), 2:1),
      bias = bias(rows + length(rows)),
      peepholes = if (!is.null(given$P)) own(given$P, seq_len(3L * units)),
      activation = tolower(rep_len(activations, 2L)[[d]]),
      is_usual = is_usual
    )
    fed <- affine(permute(own(given$W, rows), 2:1), widened(X$x), bias(rows), NULL)
    run_cell(cell, fed, start, lengths, length(order), directions[[d]])
  })
  # As [directions, batch, ..., units].
  columns <- function(first, shape) {
    parts <- lapply(runs, function(found) slice(found, 2L, first + 1L, prod(shape)))
    onnx_value(joined(parts, 2L), c(length(runs), shape, units), X$type)
  }
  last <- lapply(seq_along(given$start) - 1, function(part) {
    turned(columns((steps + part) * samples, samples), if (has_batch_first) c(2, 1, 3) else 1:3)
  })
  order <- if (has_batch_first) c(2, 3, 1, 4) else c(3, 1, 2, 4)
  c(list(turned(columns(0L, c(samples, steps)), order)), last)
}

onnx_recurrences <- list(
  LSTM = function(
    X,
    W,
    R,
    B = NULL,
    Lengths = NULL,
    First_h = NULL,
    First_c = NULL,
    P = NULL,
    direction = c("forward", "reverse", "bidirectional"),
    activations = NULL,
    hidden_size = NULL,
    input_forget = 0,
    layout = 0,
    .outputs
  ) {
    given <- c(mget(c("X", "W", "R", "B", "Lengths", "P", "direction", "layout")))
    run_recurrence(c(given, start = list(list(First_h, First_c))), c(1, 3, 4, 2), is.null(P))
  },
  GRU = function(
    X,
    W,
    R,
    B = NULL,
    Lengths = NULL,
    First_h = NULL,
    direction = c("forward", "reverse", "bidirectional"),
    activations = NULL,
    hidden_size = NULL,
    layout = 0,
    linear_before_reset = 0,
    .outputs
  ) {
    given <- mget(c("X", "W", "R", "B", "Lengths", "direction", "layout"))
    run_recurrence(c(given, start = list(list(First_h))), c(2, 1, 3), linear_before_reset != 0)
  },
  RNN = function(
    X,
    W,
    R,
    B = NULL,
    Lengths = NULL,
    First_h = NULL,
    direction = c("forward", "reverse", "bidirectional"),
    activations = c("Tanh", "Relu", "Sigmoid"),
    hidden_size = NULL,
    layout = 0,
    .outputs
  ) {
    given <- mget(c("X", "W", "R", "B", "Lengths", "direction", "layout"))
    used <- if (missing(activations)) "Tanh" else activations
    run_recurrence(c(given, start = list(list(First_h))), 1, FALSE, used)
  }
)

# For R/onnx-graph.R.
limit_of_gated_cell <- function(node) {
  usual <- c("Sigmoid", "Tanh", if (node$op == "LSTM") "Tanh")
  given <- node$attributes[["activations"]]
  c(
    if (!identical(as.character(given), rep_len(usual, length(given)))) "other activations",
    if (!all(node$attributes[["input_forget"]] %in% 0)) "input_forget"
  )
}
