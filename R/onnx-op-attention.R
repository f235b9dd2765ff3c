# ONNX's attention, and that which R/onnx-patterns.R finds in a graph; see R/onnx-run.R.

# `Q`, `K` and `V` are [..., time, width]. `Bias` is added to the scores, and `Hidden` marks those
# that are not seen. Gives NULL unless our kernel can do this.
attended_by_kernel <- function(Q, K, V, scale, Bias, Hidden = NULL) {
  masks <- without_null(list(Bias, Hidden))
  scores <- scores_of_kernel(Q, K, V, masks)
  biases <- if (is.null(Bias)) 0 else possible_numbers(Bias) %||% NA
  if (is.null(scores) || !isTRUE(all(biases == 0 | biases < -1e30))) {
    return(NULL)
  }
  is_causal <- length(masks) == 1L && hides_the_future(masks[[1L]], scores)
  seen <- if (!is_causal && (any(biases != 0) || !is.null(Hidden))) {
    Reduce(ag_mul, lapply(masks, function(X) X$x == 0))
  }
  q <- Q$x
  # A finite bias swallows all the scores of a query that sees no key, so it sees all alike.
  if (!is.null(seen) && any(is.finite(biases) & biases != 0)) {
    sees_any <- ag_max(seen, along = 1L)
    seen <- ag_maximum(seen, 1 - sees_any)
    q <- q * sees_any
  }
  ranked(ag_attention(q, K$x, V$x, scale, is_causal, seen), length(Q$shape), V$type)
}

# The extents of the scores, if the kernel takes these shapes.
scores_of_kernel <- function(Q, K, V, masks) {
  extents <- vapply(c(list(Q, K, V), masks), function(X) padded_dim(rev(X$shape)), numeric(6L))
  scores <- c(extents[2L, 2L], extents[-1L, 1L])
  ranks <- lengths(lapply(c(list(K, V), masks), `[[`, "shape"))
  fits <- c(
    length(Q$shape) %in% max(ranks, 2L):4L,
    ranks <= 4L,
    extents >= 1,
    extents[1L, 1:3] <= 256,
    extents[3:4, ] <= scores[3:4],
    extents[1:2, -(1:3)] <= scores[1:2]
  )
  if (all(fits)) scores
}

hides_the_future <- function(Mask, scores) {
  is_whole_matrix <- length(Mask$numbers) > 0L && all(dim_of(Mask$x)[1:2] == scores[1:2])
  is_whole_matrix && all((Mask$numbers != 0) == c(lower.tri(matrix(0, scores[[1L]], scores[[2L]]))))
}

# A row of NaN comes from a query that sees no key.
without_nan <- function(X) alike(X, ag_where(is.na(X$x), 0, X$x))

found_attention <- function(
  Q,
  Turned_k,
  V,
  Factor = NULL,
  Divisor = NULL,
  Bias = NULL,
  Hidden = NULL,
  axis,
  zeroes_nan
) {
  is_plain <- function(X) is.null(X) || (length(X$numbers) == 1L && length(X$shape) <= 2L)
  rank <- length(Q$shape)
  if (is_plain(Factor) && is_plain(Divisor) && axis %in% c(-1, rank - 1) && length(V$shape) > 1L) {
    scale <- (Factor$numbers %||% 1) / (Divisor$numbers %||% 1)
    out <- attended_by_kernel(Q, with_last_two_swapped(Turned_k), V, scale, Bias, Hidden)
    if (!is.null(out)) {
      return(out)
    }
  }
  Scores <- product_of_values(Q, Turned_k)
  if (!is.null(Factor)) {
    Scores <- onnx_elementwise$Mul(Scores, Factor)
  }
  if (!is.null(Divisor)) {
    Scores <- onnx_elementwise$Div(Scores, Divisor)
  }
  if (!is.null(Bias)) {
    Scores <- add_values(Scores, Bias)
  }
  if (!is.null(Hidden)) {
    Scores <- ranked(ag_where(Hidden$x, -Inf, Scores$x), highest_rank(Hidden, Scores), Scores$type)
  }
  Shares <- alike(Scores, softmax_shares(Scores$x, along_of(Scores, position_in(Scores, axis))))
  product_of_values(if (zeroes_nan) without_nan(Shares) else Shares, V)
}

# From [batch, time, heads * width] to [batch, heads, time, width].
by_heads <- function(X, heads) {
  if (length(X$shape) == 4L) {
    return(X)
  }
  turned(reshaped(X, c(X$shape[1:2], heads, X$shape[[3L]] / heads)), c(1, 3, 2, 4))
}

with_heads_joined <- function(X) {
  reshaped(turned(X, c(1, 3, 2, 4)), c(X$shape[c(1L, 3L)], prod(X$shape[c(2L, 4L)])))
}

# All that an Attention node adds to its scores, or NULL.
attention_bias <- function(Mask, Lengths, queries, keys, past, is_causal) {
  hiding <- function(is_seen, rank) ranked(ag_where(is_seen, 0, -Inf), rank, "F32", c(0, -Inf))
  if (identical(Mask$type, "BOOL")) {
    Mask <- hiding(Mask$x, length(Mask$shape))
  }
  given <- Mask$shape[length(Mask$shape)]
  if (!is.null(Mask) && given < keys && given > 1) {
    Mask <- padded_value(Mask, length(Mask$shape), c(0, keys - given), "constant", -Inf)
  }
  parts <- without_null(list(
    Mask,
    if (!is.null(Lengths)) {
      hiding(reshaped(Lengths, c(Lengths$shape, 1, 1, 1))$x >= cbind(1:keys), 4L)
    },
    if (is_causal == 1) {
      is_ahead <- outer(seq_len(keys), seq_len(queries) + past, `>`)
      with_tensor(host_value(c(0, -Inf)[is_ahead + 1L], c(queries, keys), "F32"))
    }
  ))
  if (length(parts) > 0L) Reduce(add_values, parts)
}

attention_of_values <- function(
  Q,
  K,
  V,
  Mask = NULL,
  Past_k = NULL,
  Past_v = NULL,
  Lengths = NULL,
  is_causal = 0,
  kv_num_heads = NULL,
  q_num_heads = NULL,
  qk_matmul_output_mode = 0,
  scale = NULL,
  softcap = 0,
  softmax_precision = NULL,
  .outputs
) {
  finished <- if (length(Q$shape) == 3L) with_heads_joined else identity
  Q <- by_heads(Q, q_num_heads)
  after <- function(Past, New) {
    New <- by_heads(New, kv_num_heads)
    if (is.null(Past)) New else joined_values(list(Past, New), 3L)
  }
  present <- list(after(Past_k, K), after(Past_v, V))
  shared <- lapply(present, function(X) {
    at_places(X, 2L, rep(seq_len(X$shape[[2L]]), each = Q$shape[[2L]] / X$shape[[2L]]))
  })
  scale <- scale %||% (1 / sqrt(Q$shape[[4L]]))
  keys <- present[[1L]]$shape[[3L]]
  Bias <- attention_bias(
    Mask,
    Lengths,
    Q$shape[[3L]],
    keys,
    c(Past_k$shape[3L], 0)[[1L]],
    is_causal
  )
  out <- if (softcap == 0 && !isTRUE(.outputs[4L])) {
    attended_by_kernel(Q, shared[[1L]], shared[[2L]], scale, Bias)
  }
  if (!is.null(out)) {
    return(c(list(finished(out)), present))
  }
  stages <- list(product_of_values(Q, with_last_two_swapped(shared[[1L]]))$x * scale)
  stages[[2L]] <- stages[[1L]] + (Bias$x %||% 0)
  stages[[3L]] <- if (softcap == 0) stages[[2L]] else tanh(stages[[2L]] / softcap) * softcap
  stages[[4L]] <- softmax_shares(stages[[3L]], 1L)
  out <- product_of_values(without_nan(alike(Q, stages[[4L]])), shared[[2L]])
  c(list(finished(out)), present, list(alike(Q, stages[[qk_matmul_output_mode + 1L]])))
}

rotate_values <- function(
  X,
  Cos,
  Sin,
  Positions = NULL,
  interleaved = 0,
  num_heads = NULL,
  rotary_embedding_dim = 0
) {
  Heads <- by_heads(X, num_heads)
  width <- Heads$shape[[4L]]
  turning <- if (rotary_embedding_dim == 0) width else rotary_embedding_dim
  factors <- lapply(list(Cos, Sin), function(Table) {
    if (!is.null(Positions)) {
      Table <- gather_values(Table, Positions)
    }
    at_places(reshaped(Table, append(Table$shape, 1, 1L)), 4L, seq_len(turning / 2))$x
  })
  places <- matrix(seq_len(turning), ncol = 2L, byrow = interleaved == 1)
  first <- at_places(Heads, 4L, places[, 1L])$x
  second <- at_places(Heads, 4L, places[, 2L])$x
  kept <- seq_len(width)[-seq_len(turning)]
  parts <- list(
    first * factors[[1L]] - second * factors[[2L]],
    first * factors[[2L]] + second * factors[[1L]],
    at_places(Heads, 4L, kept)$x
  )
  out <- at_places(alike(Heads, join(parts, 1L)), 4L, order(c(places, kept)))
  if (length(X$shape) == 3L) with_heads_joined(out) else out
}

onnx_attention <- list(
  Attention = attention_of_values,
  FusedAttention = found_attention,
  RotaryEmbedding = rotate_values
)
