# ONNX's operators that work along axes, and its losses; see R/onnx-run.R.

# `fn(x, along)` keeps the rank. `empty` is its result for no elements, where ours has none.
reducing_operator <- function(fn, empty = NULL) {
  force(fn)
  force(empty)
  function(X, axes = NULL, keepdims = 1, noop_with_empty_axes = 0) {
    if (length(axes) == 0L && noop_with_empty_axes == 0) {
      axes <- seq_along(X$shape) - 1
    }
    positions <- position_in(X, axes)
    shape <- if (keepdims == 1) replace(X$shape, positions, 1) else without(X$shape, positions)
    out <- if (length(positions) == 0L) {
      fn(reshape(X$x, c(1L, length(X$x))), 1L)
    } else if (!is.null(empty) && prod(X$shape[positions]) == 0) {
      filled_like(X$x, if (X$type == "BOOL") as.double(empty > 0) else empty, reversed_dim(shape))
    } else {
      fn(X$x, along_of(X, positions))
    }
    onnx_value(if (is_float_value(X)) out else trunc(out), shape, X$type)
  }
}

without <- function(shape, positions) shape[!seq_along(shape) %in% positions]

reversed_value <- function(X, position) at_places(X, position, rev(seq_len(X$shape[[position]])))

# `sign` is 1 for the largest and -1 for the smallest.
best_place_operator <- function(sign) {
  force(sign)
  function(X, axis = 0, keepdims = 1, select_last_index = 0) {
    position <- position_in(X, axis)
    x <- (if (select_last_index == 1) reversed_value(X, position) else X)$x
    shape <- if (keepdims == 1) replace(X$shape, position, 1) else X$shape[-position]
    found <- prim_argmax(if (sign < 0) -x else x, along_of(X, position), 0L)
    out <- onnx_value(found, shape, "I64")
    if (select_last_index == 1) alike(out, X$shape[[position]] - 1 - out$x) else out
  }
}

# Before opset 13, a line was all the axes from `axis` on.
line_operator <- function(fn) {
  force(fn)
  function(X, axis = if (.opset < 13) 1 else -1, .opset) {
    position <- position_in(X, axis)
    if (.opset >= 13 || position == length(X$shape)) {
      return(alike(X, fn(X$x, along_of(X, position))))
    }
    onnx_value(fn(as_lines(X, position)$x, 1L), X$shape, X$type)
  }
}

as_lines <- function(X, position) {
  is_within <- seq_along(X$shape) >= position
  reshaped(X, c(prod(X$shape[!is_within]), prod(X$shape[is_within])))
}

running_operator <- function(fn, start) {
  force(fn)
  force(start)
  function(X, axis, exclusive = 0, reverse = 0) {
    position <- position_in(X, axis)
    facing <- function(X) if (reverse == 1) reversed_value(X, position) else X
    X <- facing(X)
    if (exclusive == 1) {
      X <- padded_value(X, position, c(1, -1), "constant", start)
    }
    facing(alike(X, fn(X$x, along_of(X, position))))
  }
}

# `Logs` is [samples, classes, ...].
class_loss <- function(Logs, Target, Weights, ignored, reduction) {
  Target <- reshaped(Target, append(Target$shape, 1, 1L))
  counted <- Target$x != (ignored %||% Inf)
  classes <- ids_of(alike(Target, Target$x * counted), Logs, 2L)
  weights <- convert_like(counted, Logs$x)
  if (!is.null(Weights)) {
    weights <- weights * reshape(gather(Weights$x, 1L, classes), dim_of(counted))
  }
  losses <- ag_where(weights == 0, 0, -pick_along(Logs$x, classes, along_of(Logs, 2L)) * weights)
  switch(
    reduction[[1L]],
    none = onnx_value(losses, Target$shape[-2L], Logs$type),
    sum = onnx_value(ag_sum(losses), numeric(), Logs$type),
    mean = onnx_value(ag_sum(losses) / ag_sum(weights), numeric(), Logs$type)
  )
}

onnx_reductions <- list(
  ReduceSum = reducing_operator(function(x, along) summed(x, along)),
  ReduceMean = reducing_operator(function(x, along) ag_mean(x, along = along)),
  ReduceMax = reducing_operator(function(x, along) ag_max(x, along = along), -Inf),
  ReduceMin = reducing_operator(function(x, along) ag_min(x, along = along), Inf),
  ReduceProd = reducing_operator(function(x, along) ag_prod(x, along = along)),
  ReduceL1 = reducing_operator(function(x, along) summed(abs(x), along)),
  ReduceL2 = reducing_operator(function(x, along) sqrt(summed(widened(x)^2, along))),
  ReduceSumSquare = reducing_operator(function(x, along) summed(x^2, along)),
  ReduceLogSum = reducing_operator(function(x, along) log(summed(x, along))),
  ReduceLogSumExp = reducing_operator(function(x, along) ag_logsumexp(x, along = along), -Inf),
  ArgMax = best_place_operator(1),
  ArgMin = best_place_operator(-1),
  Softmax = line_operator(function(x, along) softmax_shares(x, along)),
  LogSoftmax = line_operator(function(x, along) log_shares(x, along)),
  Hardmax = line_operator(function(x, along) {
    places <- array(seq_len(dim_of(x)[[along]]), replace(rep(1L, 6L), along, dim_of(x)[[along]]))
    reshape(prim_convert(prim_argmax(x, along, 1L), NULL, "f32") == places, dim_of(x))
  }),
  CumSum = running_operator(function(x, along) ag_cumsum(x, along), 0),
  CumProd = running_operator(function(x, along) ag_cumprod(x, along), 1),
  TopK = function(X, k, axis = -1, largest = 1, sorted = 1, .outputs) {
    found <- ag_topk(X$x, k, along_of(X, position_in(X, axis)), largest == 1)
    places <- ranked(found$indices, length(X$shape), "I64")
    list(alike(X, found$values), alike(places, places$x - 1))
  },
  NegativeLogLikelihoodLoss = function(
    Logs,
    Target,
    Class_weights = NULL,
    ignore_index = NULL,
    reduction = c("mean", "sum", "none")
  ) {
    class_loss(Logs, Target, Class_weights, ignore_index, reduction)
  },
  SoftmaxCrossEntropyLoss = function(
    Scores,
    Target,
    Class_weights = NULL,
    ignore_index = NULL,
    reduction = c("mean", "sum", "none"),
    .outputs
  ) {
    Logs <- alike(Scores, log_shares(Scores$x, along_of(Scores, 2L)))
    list(class_loss(Logs, Target, Class_weights, ignore_index, reduction), Logs)
  }
)
