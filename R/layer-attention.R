#' Attention layers
#'
#' Both take sequences, `[d_model, time]` or `[d_model, time, batch]`, and keep their shape. Their
#' `mask` and `bias` are those of [ag_attention()], and their `cache` is an [ag_cache()].
#'
#' @section Multi-head attention:
#' `$forward(q, k = q, v = k, causal_mask = FALSE, mask = NULL, cache = NULL, bias = NULL)` projects
#' with `$W_q`, `$W_k` and `$W_v`, runs [ag_attention()] on `$n_heads` heads of width `$d_k`, and
#' projects back with `$W_o` and `$b_o`. The four matrices are drawn in that order, as [ag_linear()]
#' draws. PyTorch's `MultiheadAttention` has `qkv_bias = TRUE`.
#'
#' @section The block:
#' `$forward(x, mask = NULL, cache = NULL, memory = NULL, memory_mask = NULL, bias = NULL)` adds
#' `attention(norm1(x))` to `x`, and then `contract(activation(expand(norm2(x))))`. The layers are
#' fields of those names.
#'
#' With `cross_attention`, `cross(norm2(x), memory)` is added between the two, and the last norm is
#' `norm3`. `memory` is a sequence of any length, and `memory_mask` says which of it may be seen.
#' It is projected anew in each call, with a cache too.
#'
#' PyTorch's `TransformerEncoderLayer` has `norm_first = FALSE`, `activation = "relu"` and
#' `qkv_bias = TRUE`, and its `TransformerDecoderLayer` has `cross_attention = TRUE` as well. Their
#' dropout also acts on the hidden layer. For a stack, put blocks in an [ag_sequential()], which
#' passes named arguments on.
#'
#' @param d_model The first extent of the sequences.
#' @param n_heads The number of heads, which must divide `d_model`.
#' @param dropout In training mode, the rate for the attention weights, and in a block also for what
#'   is added.
#' @param bias Whether there is a `$b_o`, and in a block whether the other layers have biases.
#' @param qkv_bias Whether there are `$b_q`, `$b_k` and `$b_v`, which start as zeros.
#' @param rotary Whether [ag_rotary()] turns the queries and keys; `"interleaved"` does so with that
#'   pairing. A block's cross-attention is not turned.
#' @param rotary_base The `base` of [ag_rotary()].
#' @param kdim,vdim The first extents of `k` and of `v`.
#' @param d_ff The width of the block's hidden layer.
#' @param causal Whether a position sees only itself and earlier ones. A cache needs that.
#' @param norm_first If `FALSE`, each norm comes after its sum: `norm1(x + attention(x))`.
#' @param activation That of the hidden layer, as in [ag_linear()].
#' @param cross_attention Whether the block also attends to a `memory`.
#' @param eps That of the layer norms.
#' @return A layer.
#' @examples
#' block <- ag_transformer_block(16, 4, causal = TRUE, rotary = TRUE)
#' dim(block$forward(ag_randn(c(16, 10, 2))))
#' names(block$parameters())
#'
#' decoder <- ag_transformer_block(16, 4, causal = TRUE, cross_attention = TRUE)
#' dim(decoder$forward(ag_randn(c(16, 3, 2)), memory = ag_randn(c(16, 10, 2))))
#'
#' attention <- ag_multihead_attention(16, 4)
#' dim(attention$forward(q = ag_randn(c(16, 3)), k = ag_randn(c(16, 10))))
#' @export
ag_multihead_attention <- function(
  d_model,
  n_heads,
  dropout = 0,
  bias = TRUE,
  qkv_bias = FALSE,
  rotary = FALSE,
  rotary_base = 10000,
  kdim = d_model,
  vdim = d_model
) {
  d_model <- check_whole(d_model, "d_model")
  n_heads <- check_whole(n_heads, "n_heads")
  if (d_model %% n_heads != 0L) {
    abort("shape", "`d_model` (%d) must be divisible by `n_heads` (%d).", d_model, n_heads)
  }
  kdim <- check_whole(kdim, "kdim")
  vdim <- check_whole(vdim, "vdim")
  projection <- function(inputs = d_model) {
    uniform_parameter(c(d_model, inputs), sqrt(6 / (as.double(d_model) + inputs)))
  }
  shift <- function(is_wanted) if (is_wanted) ag_param(ag_zeros(d_model))
  new_layer(
    "ag_multihead_attention",
    dropout = check_rate(dropout, "dropout"),
    qkv_bias = check_flag(qkv_bias, "qkv_bias"),
    rotary = check_rotary(rotary, d_model %/% n_heads),
    rotary_base = check_positive(rotary_base, "rotary_base"),
    b_o = shift(check_flag(bias, "bias")),
    W_q = projection(),
    W_k = projection(kdim),
    W_v = projection(vdim),
    W_o = projection(),
    b_q = shift(qkv_bias),
    b_k = shift(qkv_bias),
    b_v = shift(qkv_bias),
    d_model = d_model,
    n_heads = n_heads,
    d_k = d_model %/% n_heads,
    kdim = kdim,
    vdim = vdim,
    .members = c("W_q", "W_k", "W_v", "W_o", "b_o", "b_q", "b_k", "b_v"),
    .shown = c("d_model", "n_heads", c("kdim", "vdim")[c(kdim, vdim) != d_model])
  )
}

check_rotary <- function(rotary, width) {
  if (!isFALSE(rotary) && !isTRUE(rotary) && !identical(rotary, "interleaved")) {
    wanted <- "TRUE, FALSE or \"interleaved\""
    refuse(rotary, "rotary", wanted, is.logical(rotary) || is.character(rotary))
  }
  if (!isFALSE(rotary) && width %% 2L != 0L) {
    abort("shape", "`rotary` needs heads of an even width, but `d_model / n_heads` is %d.", width)
  }
  rotary
}

multihead_attention_forward <- function(
  self,
  q,
  k = q,
  v = k,
  causal_mask = FALSE,
  mask = NULL,
  cache = NULL,
  bias = NULL
) {
  heads <- list(
    heads_of(self, q, "q", "W_q", "b_q", "d_model"),
    heads_of(self, k, "k", "W_k", "b_k", "kdim"),
    heads_of(self, v, "v", "W_v", "b_v", "vdim")
  )
  causal <- check_flag(causal_mask, "causal_mask")
  dropout <- if (.subset2(self, "training")) .subset2(self, "dropout") else 0
  entry <- if (!is.null(cache)) cache_entry(self, check_cache(cache), heads)
  if (!isFALSE(.subset2(self, "rotary") %||% FALSE)) {
    heads[1:2] <- with_rotary_positions(self, heads[1:2], cache, entry)
  }
  mixed <- if (is.null(entry)) {
    ag_attention(heads[[1L]], heads[[2L]], heads[[3L]], NULL, causal, mask, dropout, bias)
  } else {
    cached_attention(cache, entry, heads, causal, mask, dropout, bias)
  }
  extents <- dim_of(q)
  batch <- dim_of(mixed)[[4L]]
  if (batch != 1L) {
    extents[[3L]] <- batch
  }
  by_time <- permute(mixed, time_and_heads)
  joined <- reshape(by_time, extents)
  weight <- .subset2(self, "W_o")
  shift <- .subset2(self, "b_o")
  out <- if (is.null(shift)) ag_matmul(weight, joined) else affine(weight, joined, shift, NULL)
  prim_release(list(heads, mixed, by_time, joined))
  out
}

# The last three arguments name fields.
heads_of <- function(self, x, name, weight, shift, features) {
  extents <- sequence_dim(x, name, .subset2(self, features) %||% .subset2(self, "d_model"))
  extents[[1L]] <- .subset2(self, "d_model")
  count <- .subset2(self, "n_heads")
  if (is.null(.subset2(self, shift))) {
    return(project_to_heads(.subset2(self, weight), x, extents, count))
  }
  projected <- affine(.subset2(self, weight), x, .subset2(self, shift), NULL)
  split <- reshape(projected, c(extents[[1L]] %/% count, count, extents[2:3]))
  heads <- permute(split, time_and_heads)
  prim_release(list(projected, split))
  heads
}

# NULL if there are no new tokens.
cache_entry <- function(self, cache, heads) {
  times <- vapply(heads, function(x) dim_of(x)[[2L]], 0L)
  if (any(times != times[[1L]])) {
    abort(
      "shape",
      "With a cache, `q`, `k` and `v` are the same new tokens, but their lengths are %s.",
      toString(times)
    )
  }
  if (times[[1L]] > 0L) entry_for(cache, self, heads[[2L]], heads[[3L]])
}

with_rotary_positions <- function(self, heads, cache, entry) {
  rotation_of <- function(x) {
    count <- dim_of(x)[[2L]]
    positions <- if (!is.null(entry)) with_counts(cache, call("next_positions", entry, count))
    is_interleaved <- is.character(.subset2(self, "rotary"))
    rotation(x, positions %||% seq_len(count), .subset2(self, "rotary_base"), is_interleaved)
  }
  first <- rotation_of(heads[[1L]])
  is_alike <- dim_of(heads[[1L]])[[2L]] == dim_of(heads[[2L]])[[2L]]
  out <- Map(rotated, heads, list(first, if (is_alike) first else rotation_of(heads[[2L]])))
  prim_release(heads)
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
