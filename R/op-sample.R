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
  scores <- prim_map(quote(wide(logits)), list(logits = logits))
  if (!is.null(top_k) && check_whole(top_k, "top_k") < extents[[1L]]) {
    scores <- only_largest(scores, top_k)
  }
  if (temperature > 0) {
    # The largest logit plus Gumbel noise is a draw from the softmax.
    draw <- uniform(extents, device_of(scores), dtype_of(scores))
    operands <- list(scores = scores, temperature = temperature, draw = draw)
    scores <- prim_map(quote(scores - temperature * log(-log(draw))), operands)
  }
  counted_from(prim_argmax(scores, 1L, base), base, extents[[1L]])
}

# -Inf in place of all but the `count` largest of each column. Of equals, the first are kept.
only_largest <- function(scores, count) {
  class <- placed_like(seq_len(dim_of(scores)[[1L]]), scores, "logits")
  strike <- bquote(where(class == best, .(-Inf), rest))
  rest <- scores
  for (i in seq_len(count)) {
    rest <- prim_map(
      strike,
      list(class = class, best = prim_argmax(rest, 1L, 1L), rest = rest)
    )
  }
  prim_map(bquote(where(rest == scores, .(-Inf), scores)), list(rest = rest, scores = scores))
}

# Marks ids with their first value and their number, for whatever will look them up.
counted_from <- function(ids, base, count) {
  set_field(ids, "numbering", c(base, count))
  ids
}

# A factor's codes count from 1, whatever `base` says. Ids that leave exactly the first of `count`
# places free, as for padding, are meant so.
id_base <- function(ids, base, count = NA) {
  numbering <- if (is.environment(ids)) .subset2(ids, "numbering")
  if (!is.null(numbering) && numbering[[1L]] != base && !isTRUE(sum(numbering) == base + count)) {
    warn(
      "value",
      paste(
        "These ids come from ag_argmax() or ag_sample() and count from %d, but are read as",
        "counting from %d, so each is off by one. Give both functions the same `base`."
      ),
      numbering[[1L]],
      base
    )
  }
  if (is.null(levels_of(ids))) base else 1L
}
