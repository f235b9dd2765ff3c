#' Recurrent layers
#'
#' Each turns `[input_size, time, batch]`, or `[input_size, time]`, into the hidden state at every
#' time, starting from zeros.
#'
#' The equations and the fields are PyTorch's: `$W_ih`, `$W_hh`, `$b_ih` and `$b_hh`, at first
#' uniform within `1 / sqrt(hidden_size)` of zero. Their rows are the input, forget, cell and output
#' gates of an LSTM, and the reset, update and new gates of a GRU. Under a half dtype the state is
#' carried in f32.
#'
#' @param input_size,hidden_size The first extent of the input and of the output.
#' @return A layer.
#' @examples
#' states <- ag_lstm(3, 8)$forward(ag_randn(c(3, 20, 4)))
#' dim(states[, 20, ])
#' ag_gru(3, 8)
#' @export
ag_lstm <- function(input_size, hidden_size) new_recurrent("ag_lstm", input_size, hidden_size, 4)

#' @rdname ag_lstm
#' @export
ag_gru <- function(input_size, hidden_size) new_recurrent("ag_gru", input_size, hidden_size, 3)

new_recurrent <- function(class, input_size, hidden_size, gates) {
  input_size <- check_whole(input_size, "input_size")
  hidden_size <- check_whole(hidden_size, "hidden_size")
  draw <- function(columns) {
    uniform_parameter(c(gates * hidden_size, columns), 1 / sqrt(hidden_size))
  }
  new_layer(
    class,
    W_ih = draw(input_size),
    W_hh = draw(hidden_size),
    b_ih = draw(1L),
    b_hh = draw(1L),
    input_size = input_size,
    hidden_size = hidden_size,
    .members = c("W_ih", "W_hh", "b_ih", "b_hh"),
    .shown = c("input_size", "hidden_size")
  )
}

lstm_forward <- function(self, x) run_recurrent(self, x, lstm_cell)

gru_forward <- function(self, x) run_recurrent(self, x, gru_cell)

# Time is the last dimension inside, so that each step's slice is a dense matrix.
run_recurrent <- function(self, x, cell) {
  extents <- sequence_dim(x, "x", .subset2(self, "input_size"))
  weight <- .subset2(self, "W_ih")
  time_and_batch <- c(1L, 3L, 2L)
  fed <- affine(
    weight,
    permute(as_operand(x, weight, "x"), time_and_batch),
    .subset2(self, "b_ih"),
    NULL
  )
  states <- if (extents[[2L]] == 0L) {
    slice(fed, 1L, 1L, .subset2(self, "hidden_size"))
  } else {
    through_f32(fed, function(fed) {
      scan_cell(cell, fed, widened(.subset2(self, "W_hh")), widened(.subset2(self, "b_hh")))
    })
  }
  reshape(permute(states, time_and_batch), replace(dim_of(x), 1L, .subset2(self, "hidden_size")))
}

# A cell is formulas in `h` and `c`, the state before a step; `x1`, `x2`, ..., the gates' shares
# from the input; and `r1`, `r2`, ..., their shares from `h`.
# - `forward` gives, in order, what the step finds: `h_next`, `c_next` if there is one, and values
#   that the gradients need.
# - `backward` also has those, and `dh` and `dc`, the gradients of the next state. It gives `dx1`,
#   ... and, where they differ from those, `dr1`, ...; and the direct gradients of the state.
lstm_cell <- list(
  gates = 4L,
  forward = alist(
    c_next = sigmoid(x2 + r2) * c + sigmoid(x1 + r1) * tanh(x3 + r3),
    h_next = sigmoid(x4 + r4) * tanh(c_next)
  ),
  backward = alist(
    whole = dc + dh * sigmoid(x4 + r4) * (1 - tanh(c_next) * tanh(c_next)),
    dx1 = whole * tanh(x3 + r3) * sigmoid(x1 + r1) * (1 - sigmoid(x1 + r1)),
    dx2 = whole * c * sigmoid(x2 + r2) * (1 - sigmoid(x2 + r2)),
    dx3 = whole * sigmoid(x1 + r1) * (1 - tanh(x3 + r3) * tanh(x3 + r3)),
    dx4 = dh * h_next * (1 - sigmoid(x4 + r4)),
    dc_before = whole * sigmoid(x2 + r2)
  )
)

gru_cell <- list(
  gates = 3L,
  forward = alist(
    new = tanh(x3 + sigmoid(x1 + r1) * r3),
    h_next = new + sigmoid(x2 + r2) * (h - new)
  ),
  backward = alist(
    dx3 = dh * (1 - sigmoid(x2 + r2)) * (1 - new * new),
    dr3 = dx3 * sigmoid(x1 + r1),
    dx1 = dr3 * r3 * (1 - sigmoid(x1 + r1)),
    dx2 = dh * (h - new) * sigmoid(x2 + r2) * (1 - sigmoid(x2 + r2)),
    dh_before = dh * sigmoid(x2 + r2)
  )
)
