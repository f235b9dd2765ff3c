# A block of attention and a dense net, each with a norm and a residual.

#' @rdname ag_multihead_attention
#' @export
ag_transformer_block <- function(
  d_model,
  n_heads,
  d_ff = 4 * d_model,
  dropout = 0,
  causal = FALSE,
  norm_first = TRUE,
  activation = "gelu",
  qkv_bias = FALSE,
  cross_attention = FALSE,
  rotary = FALSE,
  rotary_base = 10000,
  eps = 1e-5,
  bias = TRUE
) {
  attending <- function(...) ag_multihead_attention(d_model, n_heads, dropout, bias, qkv_bias, ...)
  norm <- function() ag_layer_norm(d_model, eps, bias = bias)
  attention <- attending(rotary, rotary_base)
  d_ff <- check_whole(d_ff, "d_ff")
  new_layer(
    "ag_transformer_block",
    causal = check_flag(causal, "causal"),
    norm_first = check_flag(norm_first, "norm_first"),
    cross_attention = check_flag(cross_attention, "cross_attention"),
    norm1 = norm(),
    attention = attention,
    norm2 = norm(),
    cross = if (cross_attention) attending(),
    norm3 = if (cross_attention) norm(),
    expand = ag_linear(d_model, d_ff, activation, bias = bias),
    contract = ag_linear(d_ff, d_model, bias = bias),
    dropout = ag_dropout(dropout),
    d_model = attention$d_model,
    n_heads = attention$n_heads,
    d_ff = d_ff,
    activation = activation,
    qkv_bias = qkv_bias,
    rotary = rotary,
    bias = bias,
    .members = c("norm1", "attention", "norm2", "cross", "norm3", "expand", "contract", "dropout"),
    .shown = c("d_model", "n_heads", "d_ff", "causal")
  )
}

transformer_block_forward <- function(
  self,
  x,
  mask = NULL,
  cache = NULL,
  memory = NULL,
  memory_mask = NULL,
  bias = NULL
) {
  causal <- .subset2(self, "causal")
  if (!is.null(cache) && !causal) {
    check_cache(cache)
    abort("value", "A cache needs a block with `causal = TRUE`, since it cannot see later tokens.")
  }
  has_cross <- check_memory(self, x, memory, memory_mask)
  run <- function(member, x, ...) member_of(.subset2(self, member), "forward")(x, ...)
  add <- if (.subset2(self, "norm_first") %||% TRUE) {
    function(x, norm, branch) ag_add(x, run("dropout", branch(run(norm, x))))
  } else {
    function(x, norm, branch) run(norm, ag_add(x, run("dropout", branch(x))))
  }
  x <- add(x, "norm1", function(x) {
    # A user's own attention need not know the last two.
    if (is.null(cache) && is.null(bias)) {
      run("attention", x, causal_mask = causal, mask = mask)
    } else {
      run("attention", x, causal_mask = causal, mask = mask, cache = cache, bias = bias)
    }
  })
  if (has_cross) {
    x <- add(x, "norm2", function(x) run("cross", x, memory, mask = memory_mask))
  }
  add(x, if (has_cross) "norm3" else "norm2", function(x) run("contract", run("expand", x)))
}

# Whether the block attends to a memory. A bad one is refused before a cache has changed.
check_memory <- function(self, x, memory, memory_mask) {
  if (is.null(.subset2(self, "cross"))) {
    if (!is.null(memory) || !is.null(memory_mask)) {
      abort("value", "This block takes no `memory`. Make it with `cross_attention = TRUE`.")
    }
    return(FALSE)
  }
  if (is.null(memory)) {
    abort("value", "This block has cross-attention, so `$forward()` needs a `memory`.")
  }
  queries <- sequence_dim(x, "x", .subset2(self, "d_model"))
  keys <- sequence_dim(memory, "memory", .subset2(self, "d_model"))
  batch <- unique(c(setdiff(c(queries[[3L]], keys[[3L]]), 1L), 1L))
  if (length(batch) > 2L) {
    abort("shape", "`x` has a batch of %d, but `memory` has one of %d.", batch[[1L]], batch[[2L]])
  }
  scores <- c(keys[[2L]], queries[[2L]], .subset2(self, "n_heads"), batch[[1L]])
  check_fits_scores(memory_mask %||% 1, "memory_mask", scores)
  TRUE
}
