# The primitives of images, norms and attention. None of them is recorded.

prim_convolve <- function(x, weight, window, finish, bias) {
  .Call(C_convolve, x, weight, window, finish, list(b = bias))
}

# The gradient, of these extents, of the operand that `other` is not. It is for a fused rule.
prim_convolution_slope <- function(g, other, window, extents, of_weight) {
  .Call(C_convolution_slope, g, other, window, extents, of_weight)
}

prim_pool <- function(x, window, divisor) .Call(C_pool, x, window, divisor)

# The largest of each window, and where it lies in its plane, counted from 0.
prim_max_pool <- function(x, window) .Call(C_pool, x, window, NULL)

# `by` is a divisor, or the places of the largest.
prim_spread <- function(x, window, by, extents) .Call(C_spread, x, window, by, extents)

# From x, gamma and beta: the result, and each column's mean and scale.
prim_layer_norm <- function(operands, eps) .Call(C_layer_norm, operands, eps)

prim_layer_norm_slope <- function(x, gamma, g, mean, scale) {
  .Call(C_layer_norm_slope, list(x, gamma, g, mean, scale))
}

# The result and the log totals. `settings` are the scale, whether it is causal, and the dropout.
prim_attention <- function(q, k, v, mask, seed, settings) {
  .Call(C_attention, list(q, k, v), mask, seed, settings)
}

prim_attention_slopes <- function(q, k, v, g, y, log_totals, mask, seed, settings) {
  .Call(C_attention, list(q, k, v, g, y, log_totals), mask, seed, settings)
}

prim_is_additive_mask <- function(mask) .Call(C_is_additive_mask, mask)

prim_stream_product <- function(W, x, weight_key, input_key, length) {
  .Call(C_stream_product, W, x, weight_key, input_key, length)
}
