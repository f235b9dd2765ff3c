#' Attention
#'
#' Gives each query the mean of the values, weighted by the softmax of its scaled inner products
#' with the keys. Scores are computed a tile at a time and never stored, so memory is linear in the
#' lengths, forward and backward.
#'
#' In f16 and bf16, heads up to 128 wide use the tensor cores of a GPU whose driver has
#' `VK_NV_cooperative_matrix2`, as NVIDIA's do. The weights and their gradients are then rounded to
#' that dtype before they multiply.
#'
#' @param q,k,v Tensors or arrays, `[width, time, heads, batch]`. `q` and `k` have one width, and
#'   `k` and `v` one time. Widths are at most 256. An extent of 1 in heads or batch stretches.
#' @param scale The factor on the inner products; `NULL` is one over the root of their width.
#' @param causal Whether query `i` sees only the keys up to `i`.
#' @param mask `NULL`, or `TRUE` (or not zero) where a key may be seen. It broadcasts to
#'   `[keys, queries, heads, batch]`. A query that sees no key gives zeros. It is not added to the
#'   scores, so a mask of 0 and `-Inf` (or -100 and below) means the reverse of PyTorch's, and draws
#'   a warning. That is not seen in a tensor computed on the GPU, or in a compiled replay.
#' @param dropout The share of the weights to set to zero, at random; the rest are scaled up.
#' @return A tensor with the width of `v` and the time of `q`.
#' @seealso [ag_multihead_attention()] for the layer.
#' @examples
#' x <- ag_randn(c(8, 5, 2, 3))
#' ag_attention(x, x, x, causal = TRUE)
#' @export
ag_attention <- function(q, k, v, scale = NULL, causal = FALSE, mask = NULL, dropout = 0) {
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
  seed <- if (dropout > 0) at_each_run(quote(draw_key()))
  both <- .Call(C_attention, list(q, k, v), mask, seed, settings)
  record(
    both[[1L]],
    attention_rule,
    list(q, k, v),
    list(
      q = q,
      k = k,
      v = v,
      y = both[[1L]],
      log_totals = both[[2L]],
      mask = mask,
      seed = seed,
      settings = settings
    )
  )
  .Call(C_release, both[[2L]])
  both[[1L]]
}

check_mask <- function(mask) {
  if (is.atomic(mask) && anyNA(mask)) {
    abort("value", "`mask` holds NA.")
  }
  if (.Call(C_is_additive_mask, mask)) {
    warn(
      "value",
      paste(
        "`mask` holds -Inf or large negative numbers, as if it were added to the scores. But a key",
        "is seen wherever `mask` is not zero, so this hides the wrong keys. Pass `mask == 0`."
      )
    )
  }
}

attention_rule <- function(g, saved, needs) {
  operands <- list(saved$q, saved$k, saved$v, g, saved$y, saved$log_totals)
  .Call(C_attention, operands, saved$mask, saved$seed, saved$settings)
}
