#' Rotary positions
#'
#' Turns pairs of features by angles that grow with the position, so that the inner product of a
#' query and a key depends only on their distance. Of `width / 2` pairs, pair `i` turns by
#' `(position - 1) * base^(-2 * (i - 1) / width)`.
#'
#' @param x Queries or keys, `[width, time, heads, batch]`, with an even width.
#' @param positions `NULL` for 1, 2 and so on, or one for each time, or a `[time, batch]` matrix.
#'   They get no gradient.
#' @param base The larger, the slower the last pairs turn.
#' @param interleaved If `FALSE`, feature `i` is paired with `i + width / 2`, as in GPT-NeoX and
#'   Hugging Face's Llama. If `TRUE`, neighbours are paired, as in RoFormer and GPT-J.
#' @return A tensor with the shape of `x`.
#' @seealso [ag_multihead_attention()], whose `rotary` does this.
#' @examples
#' ag_rotary(matrix(c(1, 0), 2, 4))
#' @export
ag_rotary <- function(x, positions = NULL, base = 10000, interleaved = FALSE) {
  extents <- padded_dim(dim_of(x))
  if (extents[[1L]] %% 2L != 0L) {
    abort("shape", "`x` is %s, but its width must be even.", format_dim(dim_of(x)))
  }
  positions <- positions %||% seq_len(extents[[2L]])
  given <- padded_dim(dim_of(positions, "positions"))
  if (given[[1L]] != extents[[2L]] || !given[[2L]] %in% c(1L, extents[[4L]]) || given[[3L]] > 1L) {
    abort(
      "shape",
      "`positions` is %s, but `x` has %d times and a batch of %d.",
      format_dim(dim_of(positions)),
      extents[[2L]],
      extents[[4L]]
    )
  }
  x <- as_float_tensor(x)
  base <- check_positive(base, "base")
  rotated(x, rotation(x, positions, base, check_flag(interleaved, "interleaved")))
}

# The factors on each feature of `x` and on its partner.
rotation <- function(x, positions, base, interleaved) {
  width <- dim_of(x)[[1L]]
  speed <- base^(-2 * (seq_len(width %/% 2L) - 1) / width)
  speed <- if (interleaved) c(rbind(-speed, speed)) else c(-speed, speed)
  given <- dim_of(positions)
  extents <- c(1L, given[[1L]], if (given[[2L]] != 1L) c(1L, given[[2L]]))
  operands <- list(
    speed = exact_positions(speed, x, "x"),
    position = prim_reshape(exact_positions(positions, x, "positions"), extents)
  )
  list(
    own = prim_map(quote(cos((position - 1) * speed)), operands),
    partner = prim_map(quote(sin((position - 1) * speed)), operands),
    apart = if (interleaved) 1L else width %/% 2L
  )
}

rotated <- function(x, rotation) {
  through_f32(x, function(x) {
    pairs <- reshape(x, c(rotation$apart, 2L, length(x) %/% max(2L * rotation$apart, 1L)))
    swapped <- join(list(slice(pairs, 2L, 2L, 1L), slice(pairs, 2L, 1L, 1L)), 2L)
    ag_add(ag_mul(x, rotation$own), ag_mul(reshape(swapped, dim_of(x)), rotation$partner))
  })
}
