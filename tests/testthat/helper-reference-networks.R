# Plain base R versions of the ops for images and sequences.

zero_padded <- function(x, padding, value = 0) {
  out <- array(value, dim(x) + c(2 * padding, 0, 0))
  out[padding[[1]] + seq_len(nrow(x)), padding[[2]] + seq_len(ncol(x)), , ] <- x
  out
}

# For each place in a window, the pixels that it meets as the window moves.
window_taps <- function(x, size, stride, dilation = c(1, 1)) {
  starts <- lapply(1:2, function(i) {
    seq(1, dim(x)[[i]] - (size[[i]] - 1) * dilation[[i]], stride[[i]])
  })
  lapply(seq_len(prod(size)) - 1, function(tap) {
    shift <- c(tap %% size[[1]], tap %/% size[[1]]) * dilation
    x[starts[[1]] + shift[[1]], starts[[2]] + shift[[2]], , , drop = FALSE]
  })
}

reference_conv2d <- function(
  x,
  weight,
  bias = 0,
  stride = 1,
  padding = 0,
  dilation = 1,
  groups = 1
) {
  shape <- dim(weight)
  taps <- window_taps(
    zero_padded(x, rep_len(padding, 2)),
    shape[1:2],
    rep_len(stride, 2),
    rep_len(dilation, 2)
  )
  grid <- dim(taps[[1]])
  dim(weight) <- c(prod(shape[1:2]), shape[3:4])
  outputs <- shape[[4]] / groups
  total <- 0
  for (tap in seq_along(taps)) {
    mixing <- matrix(0, grid[[3]], shape[[4]])
    for (group in seq_len(groups) - 1) {
      to <- group * outputs + seq_len(outputs)
      mixing[group * shape[[3]] + seq_len(shape[[3]]), to] <- weight[tap, , to]
    }
    total <- total + matrix(aperm(taps[[tap]], c(1, 2, 4, 3)), ncol = grid[[3]]) %*% mixing
  }
  total <- total + rep(rep_len(bias, shape[[4]]), each = nrow(total))
  aperm(array(total, c(grid[c(1, 2, 4)], shape[[4]])), c(1, 2, 4, 3))
}

reference_pool <- function(x, type, size, stride = size, padding = 0) {
  padded <- zero_padded(x, rep_len(padding, 2), if (type == "max") -Inf else 0)
  taps <- window_taps(padded, rep_len(size, 2), rep_len(stride, 2))
  if (type == "max") Reduce(pmax, taps) else Reduce(`+`, taps) / length(taps)
}

reference_attention <- function(q, k, v, scale = 1 / sqrt(nrow(q)), causal = FALSE, mask = TRUE) {
  scores <- scale * batched_product(aperm(k, c(2, 1, 3, 4)), q)
  seen <- stretch(as.array(mask), dim(scores))
  if (causal) {
    seen <- seen & slice.index(scores, 1) <= slice.index(scores, 2)
  }
  scores <- matrix(ifelse(seen, scores, -Inf), nrow(scores))
  weights <- exp(t(scores) - apply(scores, 2, max))
  weights <- t(weights / rowSums(weights))
  batched_product(v, array(ifelse(seen, weights, 0), dim(seen)))
}

reference_layer_norm <- function(x, gamma = 1, beta = 0) {
  centered <- x - rep(colMeans(x), each = nrow(x))
  centered / rep(sqrt(colMeans(centered^2) + 1e-5), each = nrow(x)) * c(gamma) + c(beta)
}

# `weights` are those of q, k, v and the output.
reference_multihead <- function(q, k, weights, bias, heads, ...) {
  split_heads <- function(w, x) {
    aperm(array(batched_product(w, x), c(nrow(x) / heads, heads, dim(x)[2:3])), c(1, 3, 2, 4))
  }
  mixed <- reference_attention(
    split_heads(weights[[1]], q),
    split_heads(weights[[2]], k),
    split_heads(weights[[3]], k),
    ...
  )
  batched_product(weights[[4]], array(aperm(mixed, c(1, 3, 2, 4)), dim(q))) + c(bias)
}

reference_recurrent <- function(type, x, w_ih, w_hh, b_ih, b_hh) {
  size <- ncol(w_hh)
  out <- array(0, c(size, dim(x)[2:3]))
  h <- cell <- matrix(0, size, dim(x)[[3]])
  rows <- function(z, gate) z[(gate - 1) * size + seq_len(size), , drop = FALSE]
  for (time in seq_len(ncol(x))) {
    a <- w_ih %*% matrix(x[, time, ], nrow(x)) + c(b_ih)
    b <- w_hh %*% h + c(b_hh)
    gates <- stats::plogis(a + b)
    if (type == "lstm") {
      cell <- rows(gates, 2) * cell + rows(gates, 1) * tanh(rows(a + b, 3))
      h <- rows(gates, 4) * tanh(cell)
    } else {
      h <- (1 - rows(gates, 2)) *
        tanh(rows(a, 3) + rows(gates, 1) * rows(b, 3)) +
        rows(gates, 2) * h
    }
    out[, time, ] <- h
  }
  out
}
