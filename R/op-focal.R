#' Focal losses
#'
#' A focal loss is a cross-entropy times `(1 - p)^gamma`, where `p` is the probability that the
#' right answer got, so that easy samples count for little. `ag_focal_loss()` is the form of
#' [ag_bce_with_logits_loss()], as in torchvision, and `ag_softmax_focal_loss()` that of
#' [ag_softmax_cross_entropy_loss()].
#'
#' @param logits The model's scores.
#' @param target As in those two losses.
#' @param alpha The weight of the positives, while the negatives get `1 - alpha`. `NULL` gives both
#'   1.
#' @param gamma The power. With 0, nothing is played down.
#' @inheritParams ag_softmax_cross_entropy_loss
#' @return A 1 x 1 tensor, or with `reduction = "none"` the losses.
#' @examples
#' ag_focal_loss(t(c(4, 0, -4)), c(1, 1, 1), reduction = "none")
#' ag_softmax_focal_loss(matrix(c(2, 0, -1, 0, 3, 1), 3), c(0, 1))
#' @export
ag_focal_loss <- function(
  logits,
  target,
  alpha = 0.25,
  gamma = 2,
  reduction = c("mean", "sum", "none")
) {
  gamma <- check_nonnegative(gamma, "gamma")
  pair <- list(logits = logits, target = matching(target, logits, "logits"))
  pair <- lapply(placed_together(pair), widened)
  losses <- focused(apply_op(ops$binary_entropy, pair), apply_op(ops$binary_miss, pair), gamma)
  if (!is.null(alpha)) {
    alpha <- check_number(alpha, "alpha", 0, 1)
    losses <- ag_mul(losses, ag_add(ag_mul(pair$target, 2 * alpha - 1), 1 - alpha))
  }
  reduce_loss(losses, reduction)
}

formula_op(
  "binary_miss",
  target * sigmoid(-logits) + (1 - target) * sigmoid(logits),
  logits = g * (1 - 2 * target) * sigmoid(logits) * sigmoid(-logits),
  target = g * (sigmoid(-logits) - sigmoid(logits))
)

#' @rdname ag_focal_loss
#' @export
ag_softmax_focal_loss <- function(
  logits,
  target,
  gamma = 2,
  base = 0,
  weights = NULL,
  ignore = NULL,
  reduction = c("mean", "sum", "none")
) {
  gamma <- check_nonnegative(gamma, "gamma")
  classes <- class_targets(logits, target, base, weights, ignore)
  focus <- function(surprises) focused(surprises, -expm1(-surprises), gamma)
  if (is.null(classes$ids)) {
    logs <- ag_log_softmax(widened(as_operand(logits, target, "logits")))
    return(reduce_loss(expected_cost(focus(-logs), target, classes$weights), reduction))
  }
  surprises <- entropy_of_ids(logits, classes$ids, classes$first, classes$ignore, TRUE)
  reduce_class_loss(focus(surprises), classes, reduction)
}

# At 0, a power below 2 has an infinite derivative of one of the first two orders.
focused <- function(losses, miss, gamma) {
  if (gamma == 0) losses else ag_mul(losses, ag_pow(ag_clamp(miss, 1e-15), gamma))
}
