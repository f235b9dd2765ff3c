#' Directions of vectors
#'
#' `ag_normalize()` gives vectors length 1, and `ag_cosine_similarity()` is the cosine of the angle
#' between two. `ag_cosine_loss()` is PyTorch's `CosineEmbeddingLoss`, for columns: `1 - cosine` for
#' a pair that should be alike, and `max(0, cosine - margin)` for one that should not.
#'
#' @param x,A,B,pred,target Tensors or arrays. `A` and `B` broadcast; `pred` and `target` do not.
#' @param along The dimension along which each vector lies.
#' @param eps The least length that is divided by.
#' @param sign 1 for alike and -1 for unlike: one for all the pairs, or one for each.
#' @param margin A cosine, from -1 to 1.
#' @param reduction The mean over the pairs, their sum, or each one's own loss.
#' @return A tensor. The cosines, and the losses that are not reduced, have an extent of 1 in place
#'   of each vector.
#' @examples
#' x <- cbind(c(3, 4), c(0, 2))
#' ag_normalize(x)
#' ag_cosine_similarity(x, c(1, 0))
#' ag_cosine_loss(x, diag(2), sign = c(1, -1), reduction = "none")
#' @export
ag_cosine_loss <- function(
  pred,
  target,
  sign = 1,
  margin = 0,
  reduction = c("mean", "sum", "none")
) {
  margin <- check_number(margin, "margin", -1, 1)
  if (!is_ag_tensor(sign) && !(is.numeric(sign) && all(sign %in% c(-1, 1)))) {
    refuse(sign, "sign", "1 or -1 for each pair", is.numeric(sign))
  }
  pair <- lapply(placed_together(list(pred = pred, target = matching(target, pred))), widened)
  lengths <- lapply(pair, function(x) ag_sqrt(ag_add(summed(ag_pow(x, 2), 1L), 1e-12)))
  cosine <- ag_div(summed(ag_mul(pair$pred, pair$target), 1L), ag_mul(lengths$pred, lengths$target))
  operands <- list(cosine = cosine, side = stretching(sign, cosine, "sign"), margin = margin)
  reduce_loss(apply_op(ops$cosine_loss, operands), reduction)
}

# A tensor of signs is not read, so any other value in it shows as NaN.
formula_op(
  "cosine_loss",
  where(side == 1, 1 - cosine, where(side == -1, relu(cosine - margin), NaN)),
  cosine = where(side == 1, -g, where(cosine >= margin, g, 0))
)

#' @rdname ag_cosine_loss
#' @export
ag_cosine_similarity <- function(A, B, along = 1, eps = 1e-8) {
  along <- check_axis(along, "along", min(length(dim_of(A, "A")), length(dim_of(B, "B"))))
  pair <- placed_alike(list(A = A, B = B))
  if (dim_of(A)[[along]] != dim_of(B)[[along]]) {
    abort(
      "shape",
      "`A` is %s and `B` is %s, but they must agree along dimension %d.",
      format_dim(dim_of(A)),
      format_dim(dim_of(B)),
      along
    )
  }
  through_f32(pair$A, function(A) {
    summed(ag_mul(ag_normalize(A, along, eps), ag_normalize(widened(pair$B), along, eps)), along)
  })
}

#' @rdname ag_cosine_loss
#' @export
ag_normalize <- function(x, along = 1, eps = 1e-12) {
  along <- check_axis(along, "along", length(dim_of(x)))
  eps <- check_positive(eps, "eps")
  # The bound comes before the root, whose slope at 0 is infinite.
  through_f32(x, function(x) ag_div(x, ag_sqrt(ag_clamp(summed(ag_pow(x, 2), along), eps^2))))
}
