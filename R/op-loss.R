#' Losses that compare element by element
#'
#' The shapes must agree: nothing is broadcast. A plain vector fits a `pred` of one row.
#'
#' @param pred,logits The model's output. `ag_bce_loss()` takes probabilities, and holds their
#'   logarithms above -100; `ag_bce_with_logits_loss()` is more exact.
#' @param target What it should have been. For those two losses, probabilities.
#' @param pos_weight `NULL`, or the weight of the positives: a number, or one for each row.
#' @param delta The error at which the Huber loss turns from quadratic to linear.
#' @param reduction The mean over all elements, their sum, or each element's own loss.
#' @return A 1 x 1 tensor, or with `reduction = "none"` one of the shape of `pred`.
#' @examples
#' pred <- ag_tensor(t(c(0.5, 2, -1)))
#' ag_mse_loss(pred, c(1, 2, 3))
#' ag_l1_loss(pred, c(1, 2, 3), reduction = "sum")
#' ag_huber_loss(pred, c(1, 2, 3), reduction = "none")
#' ag_bce_with_logits_loss(pred, c(1, 1, 0))
#' ag_bce_loss(ag_sigmoid(pred), c(1, 1, 0))
#' @export
ag_mse_loss <- function(pred, target, reduction = c("mean", "sum", "none")) {
  reduce_loss(
    apply_op(ops$squared_error, list(pred = pred, target = matching(target, pred))),
    reduction
  )
}

formula_op(
  "squared_error",
  wide((pred - target) * (pred - target)),
  pred = 2 * g * (pred - target),
  target = 2 * g * (target - pred)
)

#' @rdname ag_mse_loss
#' @export
ag_l1_loss <- function(pred, target, reduction = c("mean", "sum", "none")) {
  reduce_loss(
    apply_op(ops$absolute_error, list(pred = pred, target = matching(target, pred))),
    reduction
  )
}

formula_op(
  "absolute_error",
  wide(abs(pred - target)),
  pred = g * sign(pred - target),
  target = g * sign(target - pred)
)

#' @rdname ag_mse_loss
#' @export
ag_huber_loss <- function(pred, target, delta = 1, reduction = c("mean", "sum", "none")) {
  operands <- list(
    pred = pred,
    target = matching(target, pred),
    delta = check_positive(delta, "delta")
  )
  reduce_loss(apply_op(ops$huber, operands), reduction)
}

formula_op(
  "huber",
  wide(
    minimum(abs(pred - target), delta) *
      (abs(pred - target) - 0.5 * minimum(abs(pred - target), delta))
  ),
  pred = g * minimum(maximum(pred - target, -delta), delta),
  target = g * minimum(maximum(target - pred, -delta), delta)
)

#' @rdname ag_mse_loss
#' @export
ag_bce_with_logits_loss <- function(
  logits,
  target,
  reduction = c("mean", "sum", "none"),
  pos_weight = NULL
) {
  operands <- list(logits = logits, target = matching(target, logits, "logits"))
  if (is.null(pos_weight)) {
    return(reduce_loss(apply_op(ops$binary_entropy, operands), reduction))
  }
  operands$weight <- stretching(pos_weight, logits, "pos_weight")
  reduce_loss(apply_op(ops$tilted_binary_entropy, operands), reduction)
}

composed_op(
  "tilted_binary_entropy",
  wide(
    (1 - target) * relu(logits) + weight * target * relu(-logits) +
      (1 - target + weight * target) * log1p(exp(-abs(logits)))
  ),
  logits = g * ((1 - target) * sigmoid(logits) - weight * target * sigmoid(-logits)),
  target = g * ((1 - weight) * log_sigmoid(logits) - logits),
  weight = -g * target * log_sigmoid(logits)
)

formula_op(
  "binary_entropy",
  wide(relu(logits) - logits * target + log1p(exp(-abs(logits)))),
  logits = g * (sigmoid(logits) - target),
  target = -g * logits
)

#' @rdname ag_mse_loss
#' @export
ag_bce_loss <- function(pred, target, reduction = c("mean", "sum", "none")) {
  operands <- list(pred = pred, target = matching(target, pred))
  reduce_loss(apply_op(ops$binary_surprise, operands), reduction)
}

formula_op(
  "binary_surprise",
  wide((target - 1) * maximum(log1p(-pred), -100) - target * maximum(log(pred), -100)),
  pred = g * (pred - target) / maximum(pred * (1 - pred), 1e-12),
  target = g * (maximum(log1p(-pred), -100) - maximum(log(pred), -100))
)

loss_reductions <- c("mean", "sum", "none")

check_reduction <- function(reduction) check_choice(reduction, "reduction", loss_reductions)

reduce_loss <- function(losses, reduction) {
  switch(
    if (is_same_object(reduction, loss_reductions)) "mean" else check_reduction(reduction),
    mean = divided_sum(losses, NULL, prod(dim_of(losses, "losses"))),
    sum = as_sum(ag_sum(losses)),
    none = losses
  )
}

matching <- function(target, pred, name = "pred") {
  extents <- dim_of(pred, name)
  given <- dim_of(target, "target")
  if (!is.null(levels_of(target))) {
    abort(
      "type",
      "`target` is a factor, but this loss takes numbers. Try ag_softmax_cross_entropy_loss()."
    )
  }
  if (is_same_object(given, extents) || same_extents(given, extents)) {
    return(target)
  }
  if (is_plain_vector(target) && extents[[1]] == 1L && given[[1]] == prod(extents)) {
    return(in_shape(target, extents))
  }
  abort(
    "shape",
    "`%s` is %s and `target` is %s, but they must have the same shape.",
    name,
    format_dim(extents),
    format_dim(given)
  )
}

# An array stays one, so that it takes the dtype of the tensor that it meets.
in_shape <- function(x, extents) {
  if (is_fed(x)) {
    return(prim_reshape_operand(x, extents))
  }
  if (is_ag_tensor(x)) reshape(x, extents) else array(x, extents)
}
