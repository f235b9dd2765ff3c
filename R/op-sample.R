#' Draw classes from logits
#'
#' Draws one class for each position, with the probabilities `softmax(logits / temperature)`. It
#' runs on the device, follows [set.seed()] and has no gradient.
#'
#' @param logits A tensor or an array, with the classes along dimension 1.
#' @param temperature 0 or more. Lower is surer, and 0 takes the largest.
#' @param top_k `NULL`, or how many of the likeliest classes may be drawn. Time grows with it.
#' @param base The number of the first class: 1 or 0.
#' @return An `"i32"` tensor with the shape of `logits`, but one row.
#' @examples
#' table(as.integer(ag_sample(matrix(log(c(1, 3)), 2, 1000))))
#' @export
ag_sample <- function(logits, temperature = 1, top_k = NULL, base = 1) {
  temperature <- check_nonnegative(temperature, "temperature")
  base <- check_base(base)
  extents <- dim_of(logits, "logits")
  if (extents[[1L]] == 0L) {
    abort("shape", "`logits` is %s, so it has no classes.", format_dim(extents))
  }
  scores <- .Call(C_map, quote(wide(logits)), list(logits = logits))
  if (!is.null(top_k) && check_whole(top_k, "top_k") < extents[[1L]]) {
    scores <- only_largest(scores, top_k)
  }
  if (temperature > 0) {
    # The largest logit plus Gumbel noise is a draw from the softmax.
    draw <- uniform(extents, device_of(scores), dtype_of(scores))
    operands <- list(scores = scores, temperature = temperature, draw = draw)
    scores <- .Call(C_map, quote(scores - temperature * log(-log(draw))), operands)
  }
  .Call(C_argmax, scores, 1L, base)
}

# -Inf in place of all but the `count` largest of each column. Of equals, the first are kept.
only_largest <- function(scores, count) {
  class <- placed_like(seq_len(dim_of(scores)[[1L]]), scores, "logits")
  strike <- bquote(where(class == best, .(-Inf), rest))
  rest <- scores
  for (i in seq_len(count)) {
    rest <- .Call(
      C_map,
      strike,
      list(class = class, best = .Call(C_argmax, rest, 1L, 1L), rest = rest)
    )
  }
  .Call(C_map, bquote(where(rest == scores, .(-Inf), scores)), list(rest = rest, scores = scores))
}
