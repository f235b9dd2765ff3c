#' Cross-entropy losses
#'
#' Classes lie along dimension 1, and every other position is a sample.
#' `ag_softmax_cross_entropy_loss()` takes raw scores, and is the one to prefer: it is exact for
#' scores of any size. `ag_cross_entropy_loss()` takes probabilities, and clamps them to between
#' `1e-7` and `1 - 1e-7`. `ag_nll_loss()` takes their logarithms, as [ag_log_softmax()] gives them.
#'
#' @param logits,pred,log_pred Scores, probabilities or their logarithms, `[classes, ...]`.
#' @param target One-hot or soft targets of that shape. Except with `pred`, it may also be a factor,
#'   or one id for each position.
#' @param base The id of the first class: 0 or 1. A factor is right with either.
#' @param weights A weight for each class. With ids, the mean divides by the total weight of the
#'   samples; with soft targets, by their number. If the samples weigh nothing in all, as when
#'   every one is ignored, the mean is `NaN` and its gradient is zero.
#' @param ignore An id, counted from `base`, or a factor's level. Its positions add nothing, and the
#'   mean leaves them out.
#' @param reduction The mean over the samples, their sum, or each one's own loss.
#' @param label_smoothing The share of each target that is spread evenly over all the classes.
#' @return A 1 x 1 tensor, or with `reduction = "none"` a `[1, ...]` one.
#' @examples
#' logits <- ag_tensor(matrix(c(2, 0, -1, 0, 3, 1), 3))
#' ag_softmax_cross_entropy_loss(logits, c(0, 1))
#' ag_softmax_cross_entropy_loss(logits, factor(c("a", "b"), levels = c("a", "b", "c")))
#' ag_cross_entropy_loss(ag_softmax(logits), diag(3)[, 1:2])
#' ag_nll_loss(ag_log_softmax(logits), c(0, 1))
#' ag_softmax_cross_entropy_loss(logits, c(0, 1), label_smoothing = 0.1)
#' @export
ag_softmax_cross_entropy_loss <- function(
  logits,
  target,
  base = 0,
  weights = NULL,
  ignore = NULL,
  reduction = c("mean", "sum", "none"),
  label_smoothing = 0
) {
  classes <- class_targets(logits, target, base, weights, ignore)
  is_smoothed <- !missing(label_smoothing) &&
    check_number(label_smoothing, "label_smoothing", 0, 1) > 0
  weights <- classes$weights
  if (is.null(classes$ids)) {
    if (is_smoothed) {
      target <- widened(as_operand(target, widened(logits), "target"))
      target <- ag_add(ag_mul(target, 1 - label_smoothing), label_smoothing / dim_of(logits)[[1L]])
    }
    if (!is.null(weights)) {
      target <- ag_mul(as_operand(target, logits, "target"), weights)
    }
    return(reduce_loss(entropy_of_weights(logits, target), reduction))
  }
  losses <- entropy_of_ids(logits, classes$ids, classes$first, classes$ignore, !is.null(weights))
  if (!is_smoothed) {
    return(reduce_class_loss(losses, classes, reduction))
  }
  even <- ag_mul(entropy_of_all(logits, classes, losses), label_smoothing)
  reduce_class_loss(ag_mul(losses, 1 - label_smoothing), classes, reduction, even)
}

#' @rdname ag_softmax_cross_entropy_loss
#' @export
ag_nll_loss <- function(
  log_pred,
  target,
  base = 0,
  weights = NULL,
  ignore = NULL,
  reduction = c("mean", "sum", "none")
) {
  classes <- class_targets(log_pred, target, base, weights, ignore, "log_pred")
  costs <- -widened(as_float_tensor(as_operand(log_pred, target, "log_pred")))
  if (is.null(classes$ids)) {
    return(reduce_loss(expected_cost(costs, target, classes$weights), reduction))
  }
  extents <- dim_of(costs)
  ids <- placed_like(prim_reshape(classes$ids, c(1L, extents[-1L])), costs, "target")
  is_target <- ids == matrix(seq_len(extents[[1L]]) - 1 + classes$first)
  reduce_class_loss(summed(ag_where(is_target, costs, 0), 1L), classes, reduction)
}

# The checked `weights`. Unless the target is soft, also its `ids`, their `first` and `ignore`.
class_targets <- function(logits, target, base, weights, ignore, name = "logits") {
  extents <- dim_of(logits, name)
  given <- dim_of(target, "target")
  if (extents[[1]] == 0L) {
    abort("shape", "`%s` is %s, so it has no classes.", name, format_dim(extents))
  }
  if (!is.null(weights)) {
    weights <- class_weights(weights, extents[[1]])
  }
  if (same_extents(given, extents) && is.null(levels_of(target))) {
    if (!is.null(ignore)) {
      abort("value", "`ignore` needs `target` to be ids or a factor, not one-hot.")
    }
    return(list(weights = weights))
  }
  check_id_shape(given, extents, name)
  first <- id_base(target, check_base(base))
  ignore <- ignored_id(ignore, target, first - base)
  ids <- checked_ids(target, logits, first, extents[[1]], "target", ignore)
  list(weights = weights, ids = ids, first = first, ignore = ignore)
}

# `extra` is added to the losses once they are weighted.
reduce_class_loss <- function(losses, classes, reduction, extra = NULL) {
  shares <- NULL
  if (!is.null(classes$weights) || !is.na(classes$ignore)) {
    shares <- position_weights(losses, classes$ids, classes$first, classes$weights, classes$ignore)
    losses <- apply_op(ops$weighted, list(loss = losses, share = shares))
  }
  if (!is.null(extra)) {
    losses <- ag_add(losses, extra)
  }
  if (is.null(shares) || check_reduction(reduction) != "mean") {
    return(reduce_loss(losses, reduction))
  }
  sums <- list(total = ag_sum(losses), weight = ag_sum(shares))
  as_weighted_mean(apply_op(ops$weighted_mean, sums), sums$weight)
}

# The loss against an even target, placed like `losses`. An ignored position may hold anything.
entropy_of_all <- function(logits, classes, losses) {
  logits <- placed_with(logits, losses)
  counted <- if (!is.na(classes$ignore)) {
    position_weights(losses, classes$ids, classes$first, NULL, classes$ignore)
  }
  logs <- ag_log_softmax(if (is.null(counted)) logits else ag_where(counted, logits, 0))
  if (!is.null(classes$weights)) {
    logs <- ag_mul(logs, classes$weights)
  }
  even <- divided_sum(logs, 1L, -dim_of(logits)[[1L]])
  if (is.null(counted)) even else ag_mul(even, counted)
}

# Each class's cost, weighted by a soft target.
expected_cost <- function(costs, target, weights) {
  if (!is.null(weights)) {
    target <- ag_mul(as_operand(target, costs, "target"), weights)
  }
  summed(apply_op(ops$weighted, list(loss = costs, share = target)), 1L)
}

#' @rdname ag_softmax_cross_entropy_loss
#' @export
ag_cross_entropy_loss <- function(pred, target, reduction = c("mean", "sum", "none")) {
  surprises <- apply_op(ops$surprise, list(pred = pred, target = matching(target, pred)))
  reduce_loss(ag_sum(surprises, along = 1L), reduction)
}

# The clamp only guards the logarithm: a hopeless prediction still gets a gradient.
formula_op(
  "surprise",
  wide(-target * log(minimum(maximum(pred, 1e-7), 0.9999999))),
  pred = -g * target / minimum(maximum(pred, 1e-7), 0.9999999),
  target = -g * log(minimum(maximum(pred, 1e-7), 0.9999999))
)

# A position of no weight adds nothing, even if its loss or the gradient of that is infinite.
formula_op(
  "weighted",
  where(share == 0, 0, loss * share),
  loss = where(share == 0, 0, g * share),
  share = where((g == 0) * (loss - loss != 0), 0, g * loss)
)

formula_op(
  "weighted_mean",
  total / weight,
  total = where(weight == 0, 0, g / weight),
  weight = where(weight == 0, 0, -g * y / weight)
)

class_weights <- function(weights, classes) {
  if (prod(dim_of(weights, "weights")) != classes) {
    abort(
      "shape",
      "`weights` is %s, but there are %d classes.",
      format_dim(dim_of(weights)),
      classes
    )
  }
  in_shape(weights, c(classes, 1L))
}

check_id_shape <- function(given, extents, name = "logits") {
  positions <- extents[-1L]
  is_flat <- sum(given != 1L) <= 1L && prod(given) == prod(positions)
  if (is_flat || identical(given[given != 1L], positions[positions != 1L])) {
    return()
  }
  abort(
    "shape",
    "`%s` is %s, but `target` is %s. Give it that shape, or one id for each of %s positions.",
    name,
    format_dim(extents),
    format_dim(given),
    format_dim(positions)
  )
}

ignored_id <- function(ignore, target, shift) {
  if (is.null(ignore)) {
    return(NA)
  }
  if (is.character(ignore) && !is.null(levels_of(target))) {
    return(match(check_choice(ignore, "ignore", levels_of(target)), levels_of(target)))
  }
  check_whole(ignore, "ignore", min = -2^24, max = 2^24) + shift
}

position_weights <- function(losses, ids, base, weights, ignore) {
  ids <- reshape(ids, dim_of(losses))
  shares <- if (is.null(weights)) {
    filled_like(losses, 1)
  } else {
    reshape(gather(as_operand(weights, losses, "weights"), 1L, ids, base), dim_of(losses))
  }
  if (is.na(ignore)) {
    return(shares)
  }
  ag_where(ag_sub(placed_like(ids, losses, "target"), ignore), shares, 0)
}

entropy_of_ids <- define_op(
  "entropy_of_ids",
  function(logits, ids, base, ignore, is_weighted) {
    both <- prim_cross_entropy(logits, ids, base, ignore)
    both[[1L]]
  },
  inputs = list(logits),
  saves = list(
    slope = both[[2L]],
    logits = logits,
    ids = if (!is.na(ignore)) ids,
    ignore = ignore,
    is_weighted = is_weighted
  ),
  rule = function(g, saved, needs) {
    # The slope is the softmax less a constant, except where the kernel has put zeros.
    probabilities <- softmax_shares(widened(saved$logits), 1L)
    slope <- ag_add(saved$slope, ag_sub(probabilities, prim_convert(probabilities)))
    idle <- prim_map(quote((g == 0) * (slope - slope != 0)), list(g = g, slope = saved$slope))
    if (!is.null(saved$ids)) {
      idle <- idle | placed_like(prim_reshape(saved$ids, dim_of(g)), g, "target") == saved$ignore
    }
    list(ag_mul(ag_where(idle, 0, slope), g))
  },
  # The kernel gives zeros for an ignored position, but does not know which ones have no weight.
  fused = function(g, saved, needs) {
    formula <- if (saved$is_weighted) quote(where(g == 0, 0, slope * g)) else quote(slope * g)
    list(prim_map_gradient(formula, saved, g))
  },
  frees = both[[2L]]
)

entropy_rule <- function(g, saved, needs) {
  list(
    if (needs[[1L]]) ag_mul(saved$slope, g),
    if (length(needs) > 1L && needs[[2L]]) -ag_mul(ag_log_softmax(saved$logits), g)
  )
}

entropy_of_weights <- define_op(
  "entropy_of_weights",
  function(logits, target) {
    both <- prim_cross_entropy(logits, target)
    both[[1L]]
  },
  inputs = list(logits, target),
  saves = list(slope = both[[2L]], logits = logits, target = target),
  rule = function(g, saved, needs) {
    saved$logits <- placed_with(as_operand(saved$logits, g, "logits"), g)
    target <- placed_with(as_operand(saved$target, g, "target"), g)
    saved$slope <- ag_sub(ag_mul(softmax_shares(saved$logits, 1L), summed(target, 1L)), target)
    entropy_rule(g, saved, needs)
  },
  fused = entropy_rule,
  frees = both[[2L]]
)
