#' Attention
#'
#' Gives each query the mean of the values, weighted by the softmax of its scaled inner products
#' with the keys. Scores are computed a tile at a time and never stored, so memory is linear in the
#' lengths, forward and backward. Only a `bias`, and [ag_grad()] with `create_graph`, store them.
#'
#' In f16 and bf16, heads up to 128 wide use a GPU's tensor cores; see [ag_device_info()]. The
#' weights and their gradients are then rounded to that dtype before they multiply.
#'
#' @param q,k,v Tensors or arrays, `[width, time, heads, batch]`. `q` and `k` have one width, and
#'   `k` and `v` one time. Widths are at most 256. An extent of 1 in heads or batch stretches.
#' @param scale The factor on the inner products; `NULL` is one over the root of their width.
#' @param causal Whether query `i` sees only the keys up to `i + offset`.
#' @param mask `NULL`, or `TRUE` (or not zero) where a key may be seen. It broadcasts to
#'   `[keys, queries, heads, batch]`. A query that sees no key gives zeros. It is not added to the
#'   scores, so a mask of 0 and `-Inf` (or -100 and below) means the reverse of PyTorch's, and draws
#'   a warning. That is not seen in a tensor computed on the GPU, or in a compiled replay.
#' @param dropout The share of the weights to set to zero, at random; the rest are scaled up.
#' @param bias `NULL`, or what to add to the scaled scores, as PyTorch adds a float `attn_mask`. It
#'   broadcasts as `mask` does, and may be a parameter. `-Inf` hides a key.
#' @param offset With `causal`, how many keys come before the first query's own: a whole number, or
#'   a tensor that holds one. It costs a mask of `[keys, queries]`.
#' @return A tensor with the width of `v` and the time of `q`.
#' @seealso [ag_multihead_attention()] for the layer.
#' @examples
#' x <- ag_randn(c(8, 5, 2, 3))
#' ag_attention(x, x, x, causal = TRUE)
#'
#' # The last two queries alone, with a bias that prefers near keys
#' distance <- abs(outer(1:5, 4:5, "-"))
#' ag_attention(x[, 4:5, , ], x, x, causal = TRUE, offset = 3, bias = -distance / 2)
#' @export
ag_attention <- function(
  q,
  k,
  v,
  scale = NULL,
  causal = FALSE,
  mask = NULL,
  dropout = 0,
  bias = NULL,
  offset = 0
) {
  settings <- c(
    if (is.null(scale)) {
      1 / sqrt(dim_of(q, "q")[[1L]])
    } else {
      check_number(scale, "scale", open = "both")
    },
    check_flag(causal, "causal"),
    check_rate(dropout, "dropout")
  )
  if (!is.null(mask)) {
    check_mask(mask)
  }
  if (!missing(offset) && is_shifted(offset, causal)) {
    mask <- within_reach(mask, offset, score_dim(q, k, v), placed_together(list(q = q, k = k))$q)
    settings[[2L]] <- 0
  }
  if (!is.null(bias)) {
    return(biased_attention(q, k, v, mask, bias, settings))
  }
  seed <- if (dropout > 0) at_each_run(quote(draw_key()))
  attend(q, k, v, mask, seed, settings)
}

check_mask <- function(mask) {
  if (is.atomic(mask) && anyNA(mask)) {
    abort("value", "`mask` holds NA.")
  }
  if (prim_is_additive_mask(mask)) {
    warn(
      "value",
      paste(
        "`mask` holds -Inf or large negative numbers, as if it were added to the scores. But a key",
        "is seen wherever `mask` is not zero, so this hides the wrong keys. Pass `mask == 0`,",
        "or give it as `bias`."
      )
    )
  }
}

attention_rule <- function(g, saved, needs) {
  prim_attention_slopes(
    saved$q, saved$k, saved$v, g, saved$y, saved$log_totals, saved$mask, saved$seed, saved$settings
  )
}

attend <- define_op(
  "attention",
  function(q, k, v, mask, seed, settings) {
    both <- prim_attention(q, k, v, mask, seed, settings)
    both[[1L]]
  },
  inputs = list(q, k, v),
  saves = list(
    q = q,
    k = k,
    v = v,
    y = y,
    log_totals = both[[2L]],
    mask = mask,
    seed = seed,
    settings = settings
  ),
  rule = function(g, saved, needs) {
    g <- widened(g)
    through_twin(saved[c("q", "k", "v")], g, needs, function(q, k, v) {
      matmul(v, attention_weights(q, k, saved, padded_dim(dim_of(g), 4L)))
    })
  },
  fused = attention_rule,
  frees = both[[2L]]
)

# They are [keys, queries, heads, batch]. `extents` are those of the result.
attention_weights <- function(q, k, saved, extents, bias = NULL) {
  scores <- ag_mul(matmul(permute(k, 2:1), q), saved$settings[[1L]])
  if (!is.null(bias)) {
    scores <- ag_add(scores, bias)
  }
  if (length(scores) == 0L) {
    return(scores)
  }
  keys <- dim_of(k)[[2L]]
  seen <- placed_like(saved$mask %||% 1, scores, "mask") != 0
  if (!is.null(bias)) {
    seen <- ag_mul(seen, bias != -Inf)
  }
  if (saved$settings[[2L]]) {
    query <- matrix(seq_len(extents[[2L]]), 1L)
    seen <- ag_mul(seen, placed_like(seq_len(keys), scores, "k") <= query)
  }
  sees_any <- prim_reduce(seen, reductions$max, 1L)
  hidden <- prim_map(bquote(where(sees_any, .(-Inf), 0)), list(sees_any = sees_any))
  weights <- ag_mul(softmax_shares(ag_where(seen, scores, hidden), 1L), sees_any)
  if (is.null(saved$seed)) {
    return(weights)
  }
  kept <- kept_weights(scores, keys, extents, saved$seed, saved$settings[[3L]])
  ag_mul(weights, ag_div(kept, 1 - saved$settings[[3L]]))
}

# 1 where dropout kept a weight. Only the kernel knows its draws, so it is asked: with equal scores
# and one-hot values, its result is the weights themselves.
kept_weights <- function(like, keys, extents, seed, rate) {
  zeros <- function(time) filled_like(like, 0, c(1L, time, extents[3:4]))
  key <- placed_like(matrix(seq_len(keys), 1L), like, "k")
  blocks <- lapply(split(seq_len(keys), (seq_len(keys) - 1L) %/% 256L), function(block) {
    one_hot <- key == matrix(block)
    prim_attention(zeros(extents[[2L]]), zeros(keys), one_hot, NULL, seed, c(1, 0, rate))[[1L]]
  })
  prim_concatenate(blocks, 1L) > 0
}
