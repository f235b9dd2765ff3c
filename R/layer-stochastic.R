#' A stochastic-computing layer
#'
#' Estimates `W %*% x` as stochastic hardware would. Each weight and each input is a probability,
#' and becomes a stream of `length` random bits. A product is the AND of two streams, and a neuron's
#' output is the number of ones in its products, over `length`. The error has mean zero and shrinks
#' as `1 / sqrt(length)`; probabilities of 0 and 1 are exact. The gradient is that of `W %*% x`.
#'
#' The weights' bits follow from the layer's `$seed`. They stay on the device until `$W` changes,
#' and take `length / 8` bytes for each weight. The inputs' bits are drawn at each call, in
#' evaluation mode too: `$forward(x, seed = NULL)` follows [set.seed()] unless it is given a whole
#' number. The CPU and the GPU give the same bits, and a sample's do not depend on the samples after
#' it.
#'
#' An input outside 0 to 1 is an error; checking that makes a GPU wait once for each call. An
#' optimizer's step clamps the weights to that range. Outputs reach `n_inputs`, so put a layer such
#' as `ag_activation("sigmoid")` between two of these.
#'
#' @param n_inputs,n_neurons The first extent of the input and of the output.
#' @param length The bits in a stream. `n_inputs * length` must be below `2^31`. `$length` can be
#'   assigned later.
#' @param seed A whole number, or `NULL` to draw one.
#' @param weights A `[n_neurons, n_inputs]` matrix of probabilities, or `NULL` to draw them
#'   uniformly.
#' @return A layer, with the parameter `$W`.
#' @examples
#' layer <- ag_sc_dense(3, 2, length = 4096)
#' x <- c(0.2, 0.5, 0.9)
#' cbind(estimate = layer$forward(x)$data, exact = layer$W$data %*% x)
#' @export
ag_sc_dense <- function(n_inputs, n_neurons, length = 1024, seed = NULL, weights = NULL) {
  extents <- c(check_whole(n_neurons, "n_neurons"), check_whole(n_inputs, "n_inputs"))
  length <- check_stream_length(length, extents)
  seed <- if (!is.null(seed)) check_seed(seed)
  weights <- if (is.null(weights)) {
    stats::runif(prod(extents))
  } else {
    checked_weights(weights, extents)
  }
  new_layer(
    "ag_sc_dense",
    W = as_probabilities(ag_param(array(weights, extents))),
    n_inputs = extents[[2L]],
    n_neurons = extents[[1L]],
    length = length,
    seed = seed %||% draw_key()[[1L]],
    .members = "W",
    .shown = c("n_inputs", "n_neurons", "length")
  )
}

check_seed <- function(seed) check_whole(seed, "seed", min = -.Machine$integer.max)

check_stream_length <- function(length, extents) {
  length <- check_whole(length, "length", max = .Machine$integer.max %/% max(extents[[2L]], 1L))
  words <- extents[[1L]] * (extents[[2L]] * ceiling(length / 32))
  if (words > .Machine$integer.max) {
    abort("memory", "The weights' bits would take %.1f GiB, past the limit of 8.", words / 2^28)
  }
  length
}

checked_weights <- function(weights, extents) {
  if (!same_extents(dim_of(weights, "weights"), extents)) {
    abort(
      "shape",
      "`weights` must be %s (neurons by inputs), not %s.",
      format_dim(extents),
      format_dim(dim_of(weights))
    )
  }
  values <- if (is_ag_tensor(weights)) read_data(weights) else weights
  outside <- values[is.na(values) | values < 0 | values > 1]
  if (length(outside) > 0L) {
    abort(
      "value",
      "`weights` holds %s, but must hold probabilities, from 0 to 1.",
      format(outside[[1L]])
    )
  }
  values
}

# Optimizers clamp a parameter that has this mark.
as_probabilities <- function(W) {
  set_field(W, "holds_probabilities", TRUE)
  W
}

sc_dense_forward <- function(self, x, seed = NULL) {
  W <- as_probabilities(check_tensor(.subset2(self, "W"), "W"))
  extents <- dim_of(W)
  if (length(extents) != 2L || dim_of(x)[[1L]] != extents[[2L]] || extents[[2L]] == 0L) {
    abort(
      "shape",
      "`x` is %s, but the weights are %s, so it needs %d rows.",
      format_dim(dim_of(x)),
      format_dim(extents),
      extents[[2L]]
    )
  }
  # Differences of a count say nothing, so ag_gradcheck() takes those of its mean.
  if (state$reference_mode) {
    return(ag_matmul(W, x))
  }
  length <- check_stream_length(.subset2(self, "length"), extents)
  weight_key <- c(check_seed(.subset2(self, "seed")), 0L)
  input_key <- if (is.null(seed)) at_each_run(quote(draw_key())) else c(check_seed(seed), 0L)
  stream_product(W, x, weight_key, input_key, length)
}

# Its derivatives are those of its mean, the plain product.
stream_product <- define_op(
  "stream_product",
  function(W, x, weight_key, input_key, length) {
    prim_stream_product(W, x, weight_key, input_key, length)
  },
  inputs = list(W, x),
  saves = list(A = W, B = x),
  rule = function(g, saved, needs) product_rule(g, saved, needs),
  fused = function(g, saved, needs) matmul_rule(g, saved, needs)
)
