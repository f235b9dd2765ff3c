#' Recurrent layers
#'
#' Each turns `[input_size, time, batch]`, or `[input_size, time]`, into the hidden state at every
#' time. A bidirectional layer gives `2 * hidden_size` rows, those of the forward direction first.
#'
#' `$forward(x, state = NULL, lengths = NULL, return_state = FALSE)` takes:
#' * `state`, where to start in place of zeros: `list(h = , c = )` for an LSTM, and `list(h = )` or
#'   just `h` for a GRU. Each is `[hidden_size, batch, layers * directions]`, with the two
#'   directions of a layer side by side. A batch of 1 serves every sample.
#' * `lengths`, the number of times that each sample really has. Past it the output is zero, the
#'   state stands still, and `x` may hold anything, even `NA`. The backward direction starts there.
#' * `return_state = TRUE`, to get `list(output = , state = )`. That state can start the next call.
#'   It carries gradients back; [ag_detach()] its parts to cut them.
#'
#' The equations and the fields are PyTorch's: `$W_ih`, `$W_hh`, `$b_ih` and `$b_hh`, at first
#' uniform within `1 / sqrt(hidden_size)` of zero. Those of further directions and layers end in
#' `_reverse`, `_2`, `_2_reverse` and so on. Their rows are the input, forget, cell and output gates
#' of an LSTM, and the reset, update and new gates of a GRU. Under a half dtype the state is carried
#' in f32.
#'
#' @param input_size,hidden_size The first extent of the input, and of each direction's output.
#' @param layers How many are stacked, each reading the one before.
#' @param bidirectional Whether each layer also reads from the last time to the first.
#' @param dropout The rate of [ag_dropout()] between layers, so it needs two or more.
#' @param bias Whether to have `$b_ih` and `$b_hh`.
#' @return A layer.
#' @examples
#' states <- ag_lstm(3, 8)$forward(ag_randn(c(3, 20, 4)))
#' dim(states[, 20, ])
#' gru <- ag_gru(3, 8, layers = 2, bidirectional = TRUE)
#' found <- gru$forward(ag_randn(c(3, 20, 4)), lengths = c(20, 7, 12, 1), return_state = TRUE)
#' dim(found$output)
#' dim(found$state$h)
#' @export
ag_lstm <- function(input_size,
                    hidden_size,
                    layers = 1,
                    bidirectional = FALSE,
                    dropout = 0,
                    bias = TRUE) {
  new_recurrent("ag_lstm", input_size, hidden_size, layers, bidirectional, dropout, bias)
}

#' @rdname ag_lstm
#' @export
ag_gru <- function(input_size,
                   hidden_size,
                   layers = 1,
                   bidirectional = FALSE,
                   dropout = 0,
                   bias = TRUE) {
  new_recurrent("ag_gru", input_size, hidden_size, layers, bidirectional, dropout, bias)
}

new_recurrent <- function(class, input_size, hidden_size, layers, bidirectional, dropout, bias) {
  # A constructor that was saved with release 1 gives only four arguments.
  if (nargs() == 4L) {
    return(new_recurrent(class, input_size, hidden_size, 1L, FALSE, 0, TRUE))
  }
  settings <- list(
    input_size = check_whole(input_size, "input_size"),
    hidden_size = check_whole(hidden_size, "hidden_size"),
    layers = check_whole(layers, "layers", max = 1000),
    bidirectional = check_flag(bidirectional, "bidirectional"),
    dropout = check_rate(dropout, "dropout"),
    bias = check_flag(bias, "bias")
  )
  if (dropout > 0 && layers == 1) {
    warn("value", "`dropout` acts between layers, so with `layers = 1` it does nothing.")
  }
  rows <- as.double(hidden_size) * if (class == "ag_lstm") lstm_gates else gru_gates
  weights <- list()
  for (layer in seq_len(layers)) {
    inputs <- if (layer == 1L) input_size else hidden_size * (1 + bidirectional)
    columns <- c(W_ih = inputs[[1L]], W_hh = hidden_size[[1L]], if (bias) c(b_ih = 1, b_hh = 1))
    for (reversed in directions_of(bidirectional)) {
      weights[paste0(names(columns), recurrent_suffix(layer, reversed))] <-
        lapply(columns, function(count) uniform_parameter(c(rows, count), 1 / sqrt(hidden_size)))
    }
  }
  hidden <- list(.members = names(weights), .shown = c("input_size", "hidden_size"))
  do.call(new_layer, c(class, weights, settings, hidden))
}

directions_of <- function(bidirectional) c(FALSE, if (isTRUE(bidirectional)) TRUE)

recurrent_suffix <- function(layer, reversed) {
  paste0("", if (layer > 1L) paste0("_", layer), if (reversed) "_reverse")
}

lstm_forward <- function(self, x, state = NULL, lengths = NULL, return_state = FALSE) {
  run_recurrent(self, x, state, lengths, return_state, c("h", "c"))
}

gru_forward <- function(self, x, state = NULL, lengths = NULL, return_state = FALSE) {
  run_recurrent(self, x, state, lengths, return_state, "h")
}

run_recurrent <- function(self, x, start, lengths, return_state, parts) {
  check_flag(return_state, "return_state")
  extents <- sequence_dim(x, "x", .subset2(self, "input_size"))
  is_batched <- length(dim_of(x)) == 3L
  x <- as_operand(x, .subset2(self, "W_ih"), "x")
  if (!is_batched) {
    x <- reshape(x, extents)
  }
  if (!is.null(lengths)) {
    lengths <- checked_lengths(lengths, .subset2(self, "W_ih"), extents)
    x <- ag_where(within_lengths(lengths, x), x, 0)
  }
  layers <- .subset2(self, "layers") %||% 1L
  directions <- directions_of(.subset2(self, "bidirectional"))
  wanted <- c(.subset2(self, "hidden_size"), extents[[3L]], layers * length(directions))
  start <- checked_state(start, parts, wanted, .subset2(self, "W_ih"))
  ends <- list()
  for (layer in seq_len(layers)) {
    if (layer > 1L) {
      x <- dropout_forward(list(rate = self$dropout, training = .subset2(self, "training")), x)
    }
    runs <- lapply(directions, function(reversed) {
      place <- length(ends) + 1L + reversed
      own <- lapply(start, function(part) widened(slice(part, 3L, place, 1L)))
      run_direction(self, x, own, lengths, recurrent_suffix(layer, reversed), reversed, parts)
    })
    x <- joined(lapply(runs, `[[`, "output"), 1L)
    ends <- c(ends, lapply(runs, `[[`, "end"))
  }
  output <- if (is_batched) x else reshape(x, dim_of(x)[1:2])
  if (!return_state) {
    return(output)
  }
  last <- function(i) joined(lapply(ends, function(end) end(i)), 3L)
  list(output = output, state = stats::setNames(lapply(seq_along(parts), last), parts))
}

joined <- function(parts, along) if (length(parts) == 1L) parts[[1L]] else join(parts, along)

# Gives the output, and a function that gives one part of the last state.
run_direction <- function(self, x, start, lengths, suffix, reversed, parts) {
  field <- function(name) .subset2(self, paste0(name, suffix))
  units <- .subset2(self, "hidden_size")
  steps <- dim_of(x)[[2L]]
  samples <- dim_of(x)[[3L]]
  gates <- if (length(parts) == 2L) lstm_gates else gru_gates
  shares <- if (is.null(field("b_ih"))) {
    matmul(field("W_ih"), x)
  } else {
    affine(field("W_ih"), x, field("b_ih"), NULL)
  }
  fed <- widened(shares)
  state_dim <- c(units, samples, length(parts))
  start <- if (length(start) == 0L) filled_like(fed, 0, state_dim) else joined(start, 3L)
  found <- if (length(fed) == 0L) {
    join(list(as_matrix(slice(fed, 1L, 1L, units)), as_matrix(start)), 2L)
  } else {
    bias <- widened(field("b_hh") %||% filled_like(fed, 0, c(gates * units, 1L)))
    recur(widened(field("W_hh")), fed, reshape(start, state_dim), bias, lengths, gates, reversed)
  }
  columns <- function(first, extents) {
    part <- reshape(slice(found, 2L, first + 1L, prod(extents)), c(units, extents))
    if (is_half(shares)) convert(part, NULL, dtype_of(shares)) else part
  }
  list(
    output = columns(0L, c(steps, samples)),
    end = function(part) columns((steps + part - 1L) * samples, c(samples, 1L))
  )
}

checked_lengths <- function(lengths, partner, extents) {
  if (prod(dim_of(lengths, "lengths")) != extents[[3L]]) {
    abort(
      "shape",
      "`lengths` has %s, but `x` has %s.",
      counted(length(lengths), "number"),
      counted(extents[[3L]], "sample")
    )
  }
  checked_ids(lengths, partner, 0L, extents[[2L]] + 1L, "lengths")
}

# 1 or 0 for each time of each sample of `x`.
within_lengths <- function(lengths, x) {
  times <- ag_tensor(matrix(seq_len(dim_of(x)[[2L]]), 1L), device_of(lengths), "i32")
  ag_cast(times <= reshape(lengths, c(1L, 1L, length(lengths))), dtype_of(x))
}

# A list with a tensor of the wanted extents for each part, or an empty one.
checked_state <- function(start, parts, wanted, partner) {
  if (is.null(start)) {
    return(list())
  }
  if (!is.list(start)) {
    start <- list(start)
  }
  if (length(start) != length(parts) || !(is.null(names(start)) || setequal(names(start), parts))) {
    form <- toString(paste(parts, "= "))
    abort("type", "`state` must be list(%s), as `return_state` gives.", form)
  }
  lapply(if (is.null(names(start))) start else start[parts], function(part) {
    extents <- padded_dim(dim_of(part, "state"))
    if (any(extents[-2L] != padded_dim(wanted)[-2L]) || !extents[[2L]] %in% c(1L, wanted[[2L]])) {
      abort(
        "shape",
        "`state` holds a %s tensor, but [hidden_size, batch, layers * directions] is %s.",
        format_dim(dim_of(part)),
        format_dim(wanted)
      )
    }
    part <- reshape(as_operand(part, partner, "state"), extents[1:3])
    if (extents[[2L]] == wanted[[2L]]) part else part + filled_like(part, 0, wanted)
  })
}
