# The table's cases for images and sequences.

# A case may be compiled, so making its layer must leave the generator as it was.
with_fields <- function(layer, ...) list2env(list(...), withr::with_preserve_seed(layer))

convolution_case <- function(image, kernel, ...) {
  op_case(
    function(x, w, b) ag_conv2d(x, w, b, ...),
    list(normal(image), normal(kernel) / 4, normal(kernel[[4]], 1)),
    function(x, w, b) reference_conv2d(x, w, b, ...)
  )
}

image_cases <- function() {
  # Without ties in any dtype, where the largest has no slope.
  distinct <- list(array(replicate(6, sample(-40:40, 63) / 16), c(9, 7, 3, 2)))
  list(
    convolution_case(c(9, 7, 3, 2), c(3, 3, 3, 5), padding = 1),
    convolution_case(
      c(11, 8, 4, 3),
      c(3, 2, 2, 6),
      stride = c(2, 3),
      padding = c(2, 0),
      dilation = c(1, 2),
      groups = 2
    ),
    convolution_case(c(6, 4, 8, 2), c(1, 1, 8, 35)),
    op_case(
      function(x, w) ag_conv2d(x, w, groups = 3),
      list(normal(5, 5, 3, 1), normal(5, 3, 1, 3)),
      function(x, w) reference_conv2d(x, w, groups = 3)
    ),
    op_case(
      function(x, w, b) {
        with_fields(ag_conv(3, 5, 3, padding = 1, activation = "tanh"), W = w, b = b)$forward(x)
      },
      list(normal(9, 7, 3, 2), normal(3, 3, 3, 5) / 8, normal(5, 1)),
      function(x, w, b) tanh(reference_conv2d(x, w, b, padding = 1))
    ),
    op_case(function(x) ag_pool()$forward(x), distinct, function(x) reference_pool(x, "max", 2)),
    op_case(function(x) ag_max_pool2d(x, c(3, 2), c(2, 1), 1), distinct, function(x) {
      reference_pool(x, "max", c(3, 2), c(2, 1), 1)
    }),
    op_case(function(x) ag_avg_pool2d(x, 3, 2, 1), distinct, function(x) {
      reference_pool(x, "avg", 3, 2, 1)
    }),
    op_case(function(x) ag_pool("avg", 2, 3)$forward(x), distinct, function(x) {
      reference_pool(x, "avg", 2, 3)
    }),
    op_case(function(x) ag_upsample2d(x, c(2, 3)), distinct, function(x) {
      x[rep(1:9, each = 2), rep(1:7, each = 3), , ]
    }),
    op_case(
      function(x) ag_activation("leaky_relu", alpha = 0.25)$forward(ag_flatten()$forward(x)),
      list(normal(3, 2, 3, 4)),
      function(x) matrix(pmax(x, x / 4), ncol = 4)
    )
  )
}

attention_case <- function(widths, queries, keys, heads = c(2, 2), ...) {
  list(...)
  op_case(
    function(q, k, v) ag_attention(q, k, v, ...),
    list(
      normal(widths[[1]], queries, heads),
      normal(widths[[1]], keys, heads),
      normal(widths[[2]], keys, heads)
    ),
    function(q, k, v) reference_attention(q, k, v, ...)
  )
}

sequence_cases <- function() {
  recurrent_inputs <- function(gates) {
    list(
      normal(3, 5, 2),
      normal(7 * gates, 3) / 2,
      normal(7 * gates, 7) / 2,
      normal(7 * gates, 1),
      normal(7 * gates, 1)
    )
  }
  recurrent <- function(layer, x, w_ih, w_hh, b_ih, b_hh) {
    with_fields(layer, W_ih = w_ih, W_hh = w_hh, b_ih = b_ih, b_hh = b_hh)$forward(x)
  }
  square <- function() normal(6, 6) / 4
  block <- ag_transformer_block(6, 2, causal = TRUE)
  start <- weights_of(block)
  list(
    attention_case(c(5, 3), 7, 9, scale = 0.7),
    attention_case(c(16, 16), 70, 70, c(1, 1), causal = TRUE),
    attention_case(c(5, 3), 9, 7, mask = array(stats::runif(126) < 0.4, c(7, 9, 1, 2))),
    op_case(
      function(q, k) ag_attention(q, k, k),
      list(normal(5, 4, 3, 2), normal(5, 6, 1, 2)),
      function(q, k) reference_attention(q, k, k)
    ),
    op_case(
      function(x, gamma, beta) {
        with_fields(ag_layer_norm(37), gamma = gamma, beta = beta)$forward(x)
      },
      list(normal(37, 3, 2), normal(37, 1), normal(37, 1)),
      reference_layer_norm
    ),
    op_case(
      function(q, k, w_q, w_k, w_v, w_o, b) {
        with_fields(
          ag_multihead_attention(6, 2),
          W_q = w_q,
          W_k = w_k,
          W_v = w_v,
          W_o = w_o,
          b_o = b
        )$forward(q, k)
      },
      list(normal(6, 5, 2), normal(6, 7, 2), square(), square(), square(), square(), normal(6, 1)),
      function(q, k, w_q, w_k, w_v, w_o, b) {
        reference_multihead(q, k, list(w_q, w_k, w_v, w_o), b, 2)
      }
    ),
    op_case(
      function(x) {
        with_weights(with_fields(ag_transformer_block(6, 2, causal = TRUE)), start)$forward(x)
      },
      list(normal(6, 5, 2)),
      function(x) {
        normed <- reference_layer_norm(x)
        x <- x + reference_multihead(normed, normed, start[3:6], 0, 2, causal = TRUE)
        hidden <- batched_product(start$expand_W, reference_layer_norm(x))
        x + batched_product(start$contract_W, hidden * stats::pnorm(hidden))
      }
    ),
    op_case(function(...) recurrent(ag_lstm(3, 7), ...), recurrent_inputs(4), function(...) {
      reference_recurrent("lstm", ...)
    }),
    op_case(function(...) recurrent(ag_gru(3, 7), ...), recurrent_inputs(3), function(...) {
      reference_recurrent("gru", ...)
    }),
    op_case(
      function(x, ...) {
        fields <- stats::setNames(list(...), c("W_ih", "W_hh", "b_ih", "b_hh"))
        layer <- do.call(with_fields, c(list(quote(ag_lstm(3, 7))), fields))
        layer$forward(x, lengths = c(5, 3), return_state = TRUE)$state$h
      },
      recurrent_inputs(4),
      function(...) {
        states <- reference_recurrent("lstm", ...)
        array(c(states[, 5, 1], states[, 3, 2]), c(7, 2, 1))
      }
    )
  )
}

with_weights <- function(model, weights) {
  for (name in names(weights)) {
    parameter <- model$parameters()[[name]]
    parameter$data <- weights[[name]]
  }
  model
}
