#' Attention layers
#'
#' Both take sequences, `[d_model, time]` or `[d_model, time, batch]`, and keep their shape.
#'
#' `ag_multihead_attention()` has `$forward(q, k = q, v = k, causal_mask = FALSE, mask = NULL)`. It
#' projects with `$W_q`, `$W_k` and `$W_v`, runs [ag_attention()] on `$n_heads` heads of width
#' `$d_k`, and projects back with `$W_o` and `$b_o`. The four matrices are drawn in that order, as
#' [ag_linear()] draws.
#'
#' `ag_transformer_block()` has `$forward(x, mask = NULL)`. It adds `attention(norm1(x))` to `x`,
#' and then `contract(gelu(expand(norm2(x))))`; each of those names is a field that holds a layer.
#'
#' @param d_model The first extent of the sequences.
#' @param n_heads The number of heads, which must divide `d_model`.
#' @param dropout In training mode, the rate for the attention weights, and in a block also for what
#'   is added.
#' @param bias Whether there is a `$b_o`.
#' @param d_ff The width of the block's hidden layer.
#' @param causal Whether a position sees only itself and earlier ones.
#' @return A layer.
#' @examples
#' block <- ag_transformer_block(16, 4, causal = TRUE)
#' dim(block$forward(ag_randn(c(16, 10, 2))))
#' names(block$parameters())
#'
#' attention <- ag_multihead_attention(16, 4)
#' dim(attention$forward(q = ag_randn(c(16, 3)), k = ag_randn(c(16, 10))))
#' @export
ag_multihead_attention <- function(d_model, n_heads, dropout = 0, bias = TRUE) {
  d_model <- check_whole(d_model, "d_model")
  n_heads <- check_whole(n_heads, "n_heads")
  if (d_model %% n_heads != 0L) {
    abort("shape", "`d_model` (%d) must be divisible by `n_heads` (%d).", d_model, n_heads)
  }
  projection <- function() uniform_parameter(c(d_model, d_model), sqrt(3 / d_model))
  new_layer(
    "ag_multihead_attention",
    dropout = check_rate(dropout, "dropout"),
    b_o = if (check_flag(bias, "bias")) ag_param(ag_zeros(d_model)),
    W_q = projection(),
    W_k = projection(),
    W_v = projection(),
    W_o = projection(),
    d_model = d_model,
    n_heads = n_heads,
    d_k = d_model %/% n_heads,
    .members = c("W_q", "W_k", "W_v", "W_o", "b_o"),
    .shown = c("d_model", "n_heads")
  )
}

multihead_attention_forward <- function(
  self,
  q,
  k = q,
  v = k,
  causal_mask = FALSE,
  mask = NULL
) {
  width <- .subset2(self, "d_model")
  count <- .subset2(self, "n_heads")
  heads <- list(
    project_to_heads(.subset2(self, "W_q"), q, sequence_dim(q, "q", width), count),
    project_to_heads(.subset2(self, "W_k"), k, sequence_dim(k, "k", width), count),
    project_to_heads(.subset2(self, "W_v"), v, sequence_dim(v, "v", width), count)
  )
  mixed <- ag_attention(
    heads[[1L]],
    heads[[2L]],
    heads[[3L]],
    causal = check_flag(causal_mask, "causal_mask"),
    mask = mask,
    dropout = if (.subset2(self, "training")) .subset2(self, "dropout") else 0
  )
  extents <- dim_of(q)
  batch <- dim_of(mixed)[[4L]]
  if (batch != 1L) {
    extents[[3L]] <- batch
  }
  by_time <- permute(mixed, time_and_heads)
  joined <- reshape(by_time, extents)
  weight <- .subset2(self, "W_o")
  bias <- .subset2(self, "b_o")
  out <- if (is.null(bias)) ag_matmul(weight, joined) else affine(weight, joined, bias, NULL)
  prim_release(list(heads, mixed, by_time, joined))
  out
}

time_and_heads <- c(1L, 3L, 2L, 4L)

# `W x` as [features of a head, time, heads, batch], in one op.
project_to_heads <- define_op(
  "heads",
  function(W, x, extents, count) {
    split <- c(extents[[1L]] %/% count, count, extents[2:3])
    prim_rearrange(prim_matmul(W, x), split, time_and_heads)
  },
  inputs = list(W, x),
  saves = list(A = W, B = x, dim = extents),
  rule = function(g, saved, needs) {
    product_rule(reshape(permute(g, time_and_heads), saved$dim), saved, needs)
  },
  fused = function(g, saved, needs) {
    prim_rearrange(g, NULL, time_and_heads)
    matmul_rule(prim_rearrange(g, saved$dim), saved, needs)
  }
)

# The features, time and batch of a sequence.
sequence_dim <- function(x, name, features) {
  extents <- dim_of(x, name)
  if (length(extents) > 3L || extents[[1L]] != features) {
    abort(
      "shape",
      "`%s` is %s, but this layer needs [%d, time] or [%d, time, batch].",
      name,
      format_dim(extents),
      features,
      features
    )
  }
  padded_dim(extents, 3L)
}

#' @rdname ag_multihead_attention
#' @export
ag_transformer_block <- function(
  d_model,
  n_heads,
  d_ff = 4 * d_model,
  dropout = 0,
  causal = FALSE
) {
  attention <- ag_multihead_attention(d_model, n_heads, dropout)
  d_ff <- check_whole(d_ff, "d_ff")
  new_layer(
    "ag_transformer_block",
    causal = check_flag(causal, "causal"),
    norm1 = ag_layer_norm(d_model),
    attention = attention,
    norm2 = ag_layer_norm(d_model),
    expand = ag_linear(d_model, d_ff, "gelu"),
    contract = ag_linear(d_ff, d_model),
    dropout = ag_dropout(dropout),
    d_model = attention$d_model,
    n_heads = attention$n_heads,
    d_ff = d_ff,
    .members = c("norm1", "attention", "norm2", "expand", "contract", "dropout"),
    .shown = c("d_model", "n_heads", "d_ff", "causal")
  )
}

transformer_block_forward <- function(self, x, mask = NULL) {
  run <- function(member, x, ...) member_of(.subset2(self, member), "forward")(x, ...)
  mixed <- run("attention", run("norm1", x), causal_mask = .subset2(self, "causal"), mask = mask)
  x <- ag_add(x, run("dropout", mixed))
  ag_add(x, run("dropout", run("contract", run("expand", run("norm2", x)))))
}
