#' Losses for likelihoods and quantiles
#'
#' The first two are negative log-likelihoods, as in PyTorch. `ag_quantile_loss()` is the pinball
#' loss, which is least where `pred` is that quantile of `target`. `ag_kl_div_loss()` is
#' `target * (log(target) - log_pred)`, and 0 where `target` is.
#'
#' @param pred The model's output. For `ag_poisson_nll_loss()`, the rate or its logarithm.
#' @param target What was observed, in the shape of `pred`. With several quantiles it may have one
#'   row.
#' @param variance Anything that broadcasts to the shape of `pred`. A negative one gives `NaN`.
#' @param full Whether to add the terms that are constant. The Poisson loss takes them from
#'   Stirling's formula.
#' @param eps The least variance, or what is added to a rate before its logarithm is taken.
#' @param log_input,log_target Whether `pred`, or `target`, is a logarithm.
#' @param quantile A probability, or one for each row of `pred`. A tensor of them gets no
#'   gradient.
#' @param log_pred The logarithms of the predicted probabilities.
#' @param reduction The mean over all elements, their sum, or each element's own loss. The mean
#'   divergence of the samples is `"batchmean"`: the sum divided by the last extent.
#' @return A 1 x 1 tensor, or with `reduction = "none"` one of the shape of `pred`.
#' @examples
#' pred <- ag_tensor(t(c(0.5, 2, 1)))
#' ag_gaussian_nll_loss(pred, c(1, 2, 3), variance = 4, full = TRUE)
#' ag_poisson_nll_loss(pred, c(1, 7, 0))
#' ag_quantile_loss(rbind(pred - 1, pred + 1), c(1, 2, 3), c(0.1, 0.9), reduction = "none")
#' ag_kl_div_loss(ag_log_softmax(c(1, 2, 3)), c(0.5, 0.5, 0), reduction = "batchmean")
#' @export
ag_gaussian_nll_loss <- function(
  pred,
  target,
  variance,
  full = FALSE,
  eps = 1e-6,
  reduction = c("mean", "sum", "none")
) {
  if (is.numeric(variance) && any(variance < 0, na.rm = TRUE)) {
    refuse(variance, "variance", "zero or more", TRUE)
  }
  operands <- list(
    pred = pred,
    target = matching(target, pred),
    variance = stretching(variance, pred, "variance")
  )
  operands <- lapply(placed_together(operands), widened)
  operands$variance <- apply_op(
    ops$raised_variance,
    list(x = operands$variance, least = check_positive(eps, "eps"))
  )
  operands$constant <- if (check_flag(full, "full")) log(2 * pi) else 0
  reduce_loss(apply_op(ops$gaussian_loss, operands), reduction)
}

# A variance that is too small still gets a gradient.
formula_op("raised_variance", where(x < 0, NaN, maximum(x, least)), x = g)

formula_op(
  "gaussian_loss",
  0.5 * (log(variance) + (pred - target) * (pred - target) / variance + constant),
  pred = g * (pred - target) / variance,
  target = g * (target - pred) / variance,
  variance = 0.5 * g * (1 - (pred - target) * (pred - target) / variance) / variance
)

#' @rdname ag_gaussian_nll_loss
#' @export
ag_poisson_nll_loss <- function(
  pred,
  target,
  log_input = TRUE,
  full = FALSE,
  eps = 1e-8,
  reduction = c("mean", "sum", "none")
) {
  operands <- list(pred = pred, target = matching(target, pred))
  eps <- check_nonnegative(eps, "eps")
  losses <- if (check_flag(log_input, "log_input")) {
    apply_op(ops$poisson_loss_of_log, operands)
  } else {
    apply_op(ops$poisson_loss, c(operands, eps = eps))
  }
  if (check_flag(full, "full")) {
    losses <- apply_op(ops$with_stirling, list(loss = losses, n = operands$target))
  }
  reduce_loss(losses, reduction)
}

formula_op(
  "poisson_loss_of_log",
  wide(exp(pred) - target * pred),
  pred = g * (exp(pred) - target),
  target = -g * pred
)

formula_op(
  "poisson_loss",
  wide(pred - target * log(pred + eps)),
  pred = g * (1 - target / (pred + eps)),
  target = -g * log(pred + eps)
)

formula_op(
  "with_stirling",
  loss + where(n > 1, (n + 0.5) * log(n) - n + 0.9189385332046728, 0),
  loss = g,
  n = where(n > 1, g * (log(maximum(n, 1)) + 0.5 / maximum(n, 1)), 0)
)

#' @rdname ag_gaussian_nll_loss
#' @export
ag_quantile_loss <- function(pred, target, quantile = 0.5, reduction = c("mean", "sum", "none")) {
  extents <- dim_of(pred, "pred")
  is_valid <- is_ag_tensor(quantile) ||
    (is.numeric(quantile) && !anyNA(quantile) && all(quantile >= 0 & quantile <= 1))
  if (!is_valid) {
    refuse(quantile, "quantile", "probabilities", is.numeric(quantile))
  }
  if (!length(quantile) %in% c(1L, extents[[1L]])) {
    abort(
      "shape",
      "There are %d quantiles, but `pred` is %s. It needs a row for each.",
      length(quantile),
      format_dim(extents)
    )
  }
  is_shared <- length(quantile) > 1L && prod(dim_of(target, "target")) == prod(extents[-1L])
  target <- matching(target, if (is_shared) prim_slice(as_tensor(pred), 1L, 1L, 1L) else pred)
  operands <- lapply(placed_together(list(pred = pred, target = target)), widened)
  reduce_loss(apply_op(ops$pinball, c(operands, list(level = as_column(quantile)))), reduction)
}

formula_op(
  "pinball",
  (target - pred) * (level - (target < pred)),
  pred = g * (0.5 - level + 0.5 * sign(pred - target)),
  target = g * (level - 0.5 + 0.5 * sign(target - pred))
)

#' @rdname ag_gaussian_nll_loss
#' @export
ag_kl_div_loss <- function(
  log_pred,
  target,
  log_target = FALSE,
  reduction = c("mean", "sum", "none", "batchmean")
) {
  reduction <- check_choice(reduction, "reduction", c(loss_reductions, "batchmean"))
  losses <- apply_op(
    if (check_flag(log_target, "log_target")) ops$divergence_of_logs else ops$divergence,
    list(log_pred = log_pred, target = matching(target, log_pred, "log_pred"))
  )
  if (reduction != "batchmean") {
    return(reduce_loss(losses, reduction))
  }
  divided_sum(losses, NULL, utils::tail(dim_of(losses), 1L))
}

formula_op(
  "divergence",
  wide(where(target == 0, 0, target * (log(target) - log_pred))),
  log_pred = -g * target,
  target = g * where(target == 0, 0, log(target + (target == 0)) + 1 - log_pred)
)

formula_op(
  "divergence_of_logs",
  wide(where(exp(target) == 0, 0, exp(target) * (target - log_pred))),
  log_pred = -g * exp(target),
  target = g * exp(target) * where(exp(target) == 0, 0, target + 1 - log_pred)
)

# An operand that may be smaller than `pred`, but never larger.
stretching <- function(x, pred, name) {
  extents <- padded_dim(dim_of(pred, "pred"))
  given <- padded_dim(dim_of(x, name))
  if (is_plain_vector(x) && extents[[1L]] == 1L && given[[1L]] == prod(extents)) {
    return(in_shape(x, dim_of(pred)))
  }
  if (any(given != 1L & given != extents)) {
    abort(
      "shape",
      "`%s` is %s, which does not broadcast to the model's output, %s.",
      name,
      format_dim(dim_of(x)),
      format_dim(dim_of(pred))
    )
  }
  x
}
